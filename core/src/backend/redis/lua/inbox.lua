-- How workers read the stream `inbox`. One sorts it at a time, so that FIFO groups keep their order.
-- An entry that cannot be a job is copied to the hash `refused`.

local operations = {}
local inbox, sorting = common.prefix .. "inbox", common.prefix .. "inbox-taken-until"

--- Reads entries from one end: each one's id, and its body unless it cannot be a job. The arguments
--- are the most entries, the most bytes in all, and the most in one.
---@param command string
---@param start string
---@param stop string
---@param refuses boolean Whether to copy what cannot be a job
---@return table[]
local function read(command, start, stop, refuses)
  local most = common.number()
  local bytes_left = common.number()
  local largest = common.number()
  local arrivals = {}
  while #arrivals < most do
    -- A few at a time, since each may be large.
    local entries = redis.call(command, inbox, start, stop, "COUNT", math.min(most - #arrivals, 50))
    if #entries == 0 then
      break
    end
    for _, entry in ipairs(entries) do
      local id, fields = entry[1], entry[2]
      local body = #fields == 2 and #fields[2] <= largest and fields[2]
      if refuses and not body then
        redis.call("HSET", common.prefix .. "refused", id, #fields == 2 and fields[2] or cjson.encode(fields))
      end
      table.insert(arrivals, { id, body })
      bytes_left, start = bytes_left - #fields[2], "(" .. id
      if bytes_left < 0 then
        return arrivals
      end
    end
  end
  return arrivals
end

--- Returns nil while another worker sorts.
function operations.take()
  local lease = common.number()
  if redis.call("XLEN", inbox) == 0 then
    return {}
  elseif (tonumber(redis.call("GET", sorting)) or 0) > common.now then
    return false
  end
  redis.call("SET", sorting, common.digits(common.now + lease))
  return read("XRANGE", "-", "+", true)
end

function operations.newest()
  return read("XREVRANGE", "+", "-", false)
end

function operations.count()
  return redis.call("XLEN", inbox)
end

return operations[ARGV[1]]()
