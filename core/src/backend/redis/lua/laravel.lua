-- Takes jobs from a queue of Laravel's, as one of its own workers would. The keys are its list, and
-- the same name with `:delayed`, `:reserved` and `:notify`. Its sorted sets are scored in seconds.
-- One more key, with `:jobwick`, says until when a worker is taking the delayed jobs.

local operations = {}
local list, delayed, reserved, notify, taking = unpack(KEYS)

--- Returns each job's payload, and when it is due. A job that is ready is reserved, and a delayed
--- one stays where it is, until it is removed. Returns nil while another worker is taking some.
function operations.take()
  local most = common.number()
  local bytes_left = common.number()
  local now = math.floor(common.now / 1000)
  local reserved_until = now + math.ceil(common.number() / 1000)
  local arrivals = {}
  if (tonumber(redis.call("GET", taking)) or 0) > now then
    return false
  end

  ---@param payload string
  ---@param due integer?
  ---@return boolean has_room
  local function add(payload, due)
    if #arrivals == 0 then
      redis.call("SET", taking, reserved_until)
    end
    table.insert(arrivals, { payload, due and due * 1000 or false })
    bytes_left = bytes_left - #payload
    return #arrivals < most and bytes_left >= 0
  end

  -- Those whose worker has died come first, whether it was Laravel's or ours.
  for _, payload in ipairs(redis.call("ZRANGEBYSCORE", reserved, "-inf", now, "LIMIT", 0, most)) do
    redis.call("ZADD", reserved, reserved_until, payload)
    if not add(payload) then
      return arrivals
    end
  end
  while redis.call("LLEN", list) > 0 do
    local payload = redis.call("LPOP", list)
    redis.call("ZADD", reserved, reserved_until, payload)
    redis.call("LPOP", notify)
    if not add(payload) then
      return arrivals
    end
  end
  local waiting = redis.call("ZRANGE", delayed, 0, most - #arrivals - 1, "WITHSCORES")
  for place = 1, #waiting, 2 do
    if not add(waiting[place], tonumber(waiting[place + 1])) then
      break
    end
  end
  return arrivals
end

function operations.remove()
  redis.call("ZREM", reserved, unpack(ARGV, 3))
  redis.call("ZREM", delayed, unpack(ARGV, 3))
  redis.call("DEL", taking)
end

function operations.count()
  return redis.call("LLEN", list) + redis.call("ZCARD", delayed) + redis.call("ZCARD", reserved)
end

return operations[ARGV[1]]()
