-- Counts and finds messages.

local operations = {}

--- Also says whether more pages are due to wake, which makes the counts out of date.
function operations.count()
  local queue = common.text()
  local is_stale = pages.wake(queue)
  local counts = redis.call("HMGET", pages.key("counts", queue), "total", "hidden", "delayed")
  local oldest
  for _, lane in ipairs(redis.call("ZRANGE", pages.key("lanes", queue), 0, -1)) do
    local id = assert(common.first(pages.lane_key(queue, lane)))
    local since = assert(assert(pages.load(id)).since)
    oldest = math.min(oldest or since, since)
  end
  return { counts[1] or 0, counts[2] or 0, counts[3] or 0, oldest or false, is_stale and 1 or 0 }
end

function operations.queues_in_use()
  return redis.call("SMEMBERS", common.prefix .. "queues")
end

---@param page Page
---@return table
local function with_all_messages(page)
  local slots = {}
  for slot, visible in ipairs(page.visible) do
    slots[#slots + 1] = visible and slot or nil
  end
  return pages.reply(page, slots)
end

function operations.pages_up_to()
  local last = common.text()
  local most = common.number()
  local bytes_left, replies = common.number(), {}
  for _, id in ipairs(redis.call("ZREVRANGEBYSCORE", common.prefix .. "page-ids", last, 0, "LIMIT", 0, most)) do
    local reply = with_all_messages(assert(pages.load(id)))
    table.insert(replies, reply)
    bytes_left = bytes_left - #reply[6]
    if bytes_left < 0 then
      break
    end
  end
  return replies
end

function operations.read_pages()
  local replies = {}
  while common.has_more() do
    local page = pages.load(pages.id(common.text()))
    replies[#replies + 1] = page and with_all_messages(page)
  end
  return replies
end

--- Searching for a few is quicker than looking at each hash of the block.
---@param block string
---@param hashes string[]
---@param is_wanted table<string, boolean>
---@return boolean
local function has_any(block, hashes, is_wanted)
  if #hashes <= 16 then
    for _, hash in ipairs(hashes) do
      if string.find(block, hash, 1, true) then
        return true
      end
    end
    return false
  end
  for hash in string.gmatch(block, "....") do
    if is_wanted[hash] then
      return true
    end
  end
  return false
end

--- An index entry for each job would cost more than the rest of its sending, so only a page with
--- one message has one. The others are searched, some in each call, from a cursor.
function operations.pages_with()
  local cursor = common.text()
  local hashes, is_wanted, found = {}, {}, {}
  for hash in string.gmatch(common.text(), "....") do
    hashes[#hashes + 1], is_wanted[hash] = hash, true
    if cursor == "0" then
      local score = struct.unpack("<i4", hash)
      for _, id in ipairs(redis.call("ZRANGEBYSCORE", common.prefix .. "single-ids", score, score)) do
        found[#found + 1] = tonumber(id)
      end
    end
  end
  local scanned = redis.call("HSCAN", common.prefix .. "id-blocks", cursor, "COUNT", 1000)
  local blocks = scanned[2]
  for place = 1, #blocks, 2 do
    if has_any(blocks[place + 1], hashes, is_wanted) then
      found[#found + 1] = tonumber(blocks[place])
    end
  end
  return { scanned[1], found }
end

--- The queues that have a message ready, and "" if the inbox has one.
function operations.look()
  local ready, wait = {}, 1001
  if redis.call("XLEN", common.prefix .. "inbox") > 0 then
    table.insert(ready, "")
  end
  for _, queue in ipairs(redis.call("SMEMBERS", common.prefix .. "queues")) do
    local _, wakes = common.first(pages.key("wakes", queue))
    if wakes and wakes <= common.now or redis.call("EXISTS", pages.key("lanes", queue)) == 1 then
      table.insert(ready, queue)
    elseif wakes then
      wait = math.min(wait, wakes - common.now)
    end
  end
  return { ready, wait <= 1000 and wait, common.server_time }
end

return operations[ARGV[1]]()
