---@meta
-- What Redis gives a script, as far as Jobwick's scripts use it.

---@type string[]
KEYS = {}

---@type string[]
ARGV = {}

---@class Redis
---@field call fun(command: string, ...: string|number): any
---@field error_reply fun(message: string): table
redis = {}

---@class Cjson
---@field encode fun(value: any): string
---@field decode fun(text: string): any
cjson = {}

---@class Cmsgpack
---@field pack fun(value: any): string
---@field unpack fun(packed: string): any
cmsgpack = {}

---@class Struct
---@field pack fun(format: string, ...: string|number): string
---@field unpack fun(format: string, packed: string, start: integer?): any, integer
struct = {}

-- These two are locals of the files that scripts.rs puts first.

---@type Common
common = nil

---@type Pages
pages = nil
