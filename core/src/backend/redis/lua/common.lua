-- What every script starts with. KEYS[1] is the prefix of all keys, and so names their hash slot.
-- ARGV[1] names the operation, and ARGV[2] is empty except in Jobwick's tests, where it is the time.
-- Times are milliseconds since the Unix epoch.

---@class Common
local common = { prefix = KEYS[1] }

local time = redis.call("TIME")
common.microseconds = time[1] * 1000000 + time[2]
common.server_time = math.floor(common.microseconds / 1000)
common.now = tonumber(ARGV[2]) or common.server_time

local place = 2

--- Reads the next argument.
---@return string
function common.text()
  place = place + 1
  return ARGV[place]
end

--- Reads the next argument.
---@return integer
function common.number()
  return tonumber(common.text()) --[[@as integer]]
end

---@return boolean
function common.has_more()
  return place < #ARGV
end

--- Lua's own conversion keeps only 14 digits.
---@param number integer
---@return string
function common.digits(number)
  return string.format("%d", number)
end

--- The first member of a sorted set, and its score.
---@param key string
---@return string?, integer?
function common.first(key)
  local found = redis.call("ZRANGE", key, 0, 0, "WITHSCORES")
  return found[1], tonumber(found[2])
end
