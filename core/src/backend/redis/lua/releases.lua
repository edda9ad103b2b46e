-- Released plugins. Their keys start with `{NAME}.releases:`, which is in the hash slot of the other
-- keys and outside the pattern `{NAME}:*` that lets a worker or a producer write.

local key = common.prefix:sub(1, -2) .. ".releases:" .. common.text()
local operations = {}

function operations.read()
  return redis.call("GET", key)
end

function operations.write()
  redis.call("SET", key, common.text())
end

function operations.delete()
  redis.call("DEL", key)
end

return operations[ARGV[1]]()
