-- The store. An expired record is absent, in reads and in conditions. No record has a time to live
-- of Redis's own, which a `volatile-` policy would take as leave to evict it.
--
--   records:PARTITION   a hash by sort key: the version and the expiry, 8 bytes each, and the value
--   sorts:PARTITION     the sort keys in order
--   expiring            the keys of records, by their expiry
--   expendable          the partitions whose records may be dropped to make room

local operations = {}
local EXPENDABLE = "history/"

---@param partition string
---@param sort string
---@return string
local function expiring_member(partition, sort)
  return struct.pack("<I2c0c0", #partition, partition, sort)
end

--- The version and the value, unless the record is absent.
---@param partition string
---@param sort string
---@return string?, string?
local function read(partition, sort)
  local stored = redis.call("HGET", common.prefix .. "records:" .. partition, sort)
  if stored and struct.unpack("<d", stored, 9) > common.now then
    return string.sub(stored, 1, 8), string.sub(stored, 17)
  end
end

---@param partition string
---@param sort string
local function delete(partition, sort)
  local sorts = common.prefix .. "sorts:" .. partition
  if redis.call("HDEL", common.prefix .. "records:" .. partition, sort) == 1 then
    redis.call("ZREM", sorts, sort)
  end
  redis.call("ZREM", common.prefix .. "expiring", expiring_member(partition, sort))
end

--- The sum of two counters, each a JSON object of whole numbers.
---@param old string?
---@param more string
---@return string
local function add_counts(old, more)
  local sums, fields = cjson.decode(old or "{}"), {}
  for name, count in pairs(cjson.decode(more)) do
    sums[name] = (sums[name] or 0) + count
  end
  for name, sum in pairs(sums) do
    table.insert(fields, cjson.encode(name) .. ":" .. common.digits(sum))
  end
  return "{" .. table.concat(fields, ",") .. "}"
end

---@class Write
---@field partition string
---@field sort string
---@field condition string "any", "absent" or "is"
---@field expected string
---@field operation string "put", "add" or "delete"
---@field value string
---@field expires integer?
---@field version string

---@param write Write
local function apply(write)
  local prefix, partition, sort, value = common.prefix, write.partition, write.sort, write.value
  if write.operation == "delete" then
    delete(partition, sort)
    return
  elseif write.operation == "add" then
    local _, old = read(partition, sort)
    value = add_counts(old, value)
  end
  local stored = write.version .. struct.pack("<d", write.expires or math.huge) .. value
  local is_new = redis.call("HSET", prefix .. "records:" .. partition, sort, stored) == 1
  if is_new then
    redis.call("ZADD", prefix .. "sorts:" .. partition, 0, sort)
  end
  if write.expires then
    redis.call("ZADD", prefix .. "expiring", common.digits(write.expires), expiring_member(partition, sort))
  elseif not is_new then
    redis.call("ZREM", prefix .. "expiring", expiring_member(partition, sort))
  end
  if string.sub(partition, 1, #EXPENDABLE) == EXPENDABLE then
    redis.call("SADD", prefix .. "expendable", partition)
  end
end

--- For each commit: how many writes it has, and then their fields. Each commit is made whole or not
--- at all. Returns the places of the conditions that did not hold.
function operations.write()
  local refused, place = {}, 0
  while common.has_more() do
    local writes, refused_before = {}, #refused
    for index = 1, common.number() do
      ---@type Write
      local write = {
        partition = common.text(),
        sort = common.text(),
        condition = common.text(),
        expected = common.text(),
        operation = common.text(),
        value = common.text(),
        expires = common.number(),
        version = common.text(),
      }
      writes[index], place = write, place + 1
      if write.condition ~= "any" and (read(write.partition, write.sort) or "") ~= write.expected then
        table.insert(refused, place)
      end
    end
    if #refused == refused_before then
      for _, write in ipairs(writes) do
        apply(write)
      end
    end
  end
  return refused
end

function operations.read()
  local found = {}
  while common.has_more() do
    local partition = common.text()
    local sort = common.text()
    local version, value = read(partition, sort)
    table.insert(found, version and { sort, version, value } or false)
  end
  return found
end

--- The partition, where to start and stop, whether to go backwards, and the most records and bytes.
function operations.scan()
  local partition = common.text()
  local start = "(" .. common.text()
  local stop = "(" .. common.text()
  local command = common.number() == 1 and "ZREVRANGEBYLEX" or "ZRANGEBYLEX"
  local most = common.number()
  local bytes_left, found = common.number(), {}
  while #found < most do
    local count = math.min(most - #found, 500)
    local sorts = redis.call(command, common.prefix .. "sorts:" .. partition, start, stop, "LIMIT", 0, count)
    for _, sort in ipairs(sorts) do
      local version, value = read(partition, sort)
      if value then
        table.insert(found, { sort, version, value })
        bytes_left = bytes_left - #value
      end
      if bytes_left < 0 then
        return found
      end
    end
    if #sorts < count then
      break
    end
    start = "(" .. sorts[#sorts]
  end
  return found
end

--- Frees some expired records, and says whether there may be more.
function operations.sweep()
  local expiring = common.prefix .. "expiring"
  local expired = redis.call("ZRANGEBYSCORE", expiring, "-inf", common.digits(common.now), "LIMIT", 0, 1000)
  for _, member in ipairs(expired) do
    local length = struct.unpack("<I2", member)
    delete(string.sub(member, 3, 2 + length), string.sub(member, 3 + length))
  end
  return #expired == 1000
end

--- Drops some of the oldest history, and says whether there was any.
function operations.shed()
  local candidates = {}
  for _, partition in ipairs(redis.call("SMEMBERS", common.prefix .. "expendable")) do
    for _, sort in ipairs(redis.call("ZRANGE", common.prefix .. "sorts:" .. partition, 0, 99)) do
      table.insert(candidates, { partition = partition, sort = sort })
    end
  end
  table.sort(candidates, function(a, b)
    return a.sort < b.sort
  end)
  for place = 1, math.min(#candidates, 100) do
    delete(candidates[place].partition, candidates[place].sort)
  end
  return #candidates > 0
end

return operations[ARGV[1]]()
