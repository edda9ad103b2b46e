-- Sends, receives, hides and deletes.

local operations = {}

--- Reads the next argument, which is empty for nothing.
---@return string?
local function optional()
  local text = common.text()
  return text ~= "" and text or nil
end

---@param page Page
---@param id_hashes string Four bytes for each message
---@param bodies string
local function insert(page, id_hashes, bodies)
  local prefix = common.prefix
  local number = redis.call("INCR", prefix .. "last-page")
  page.id = pages.id(number)
  if page.group then
    page.blocked = redis.call("EXISTS", pages.group_key(page)) == 1
    redis.call("ZADD", pages.group_key(page), number, page.id)
  end
  redis.call("HSET", prefix .. "bodies", page.id, bodies)
  redis.call("ZADD", prefix .. "page-ids", number, page.id)
  if #page.visible == 1 then
    redis.call("ZADD", prefix .. "single-ids", (struct.unpack("<i4", id_hashes)), page.id)
  else
    redis.call("HSET", prefix .. "id-blocks", page.id, id_hashes)
  end
  pages.save(page)
end

--- The queue, how many pages it gets, and for each: stream, tenant, group, dedup id, delays, hashes
--- and bodies.
local function send_to_queue()
  local queue = common.text()
  for _ = 1, common.number() do
    local page = { queue = queue, sent = common.now, blocked = false, total = 0, hidden = 0, delayed = 0 }
    page.stream = common.number()
    page.tenant = optional()
    page.group = optional()
    local dedup = optional()
    page.receives, page.visible = {}, {}
    for slot, delay in ipairs(cjson.decode(common.text())) do
      page.receives[slot], page.visible[slot] = 0, common.now + delay
    end
    local id_hashes = common.text()
    local bodies = common.text()
    if not dedup or redis.call("SET", pages.key("dedup:" .. #queue, queue .. dedup), "", "NX", "EX", 300) then
      insert(page, id_hashes, bodies)
      redis.call("SADD", common.prefix .. "queues", queue)
    end
  end
  redis.call("XADD", common.prefix .. "hints", "MAXLEN", 1, "*", "queue", queue)
end

--- To any number of queues.
function operations.send()
  while common.has_more() do
    send_to_queue()
  end
end

--- Removes a number of the inbox's entries, by id, and sends their jobs in their place.
function operations.exchange()
  local inbox, ids = common.prefix .. "inbox", {}
  for place = 1, common.number() do
    ids[place] = common.text()
  end
  -- Entries go from the start, so the first is missing if any is.
  if #redis.call("XRANGE", inbox, ids[1], ids[1]) == 0 then
    return redis.error_reply("SORTED another worker has sorted these jobs")
  end
  operations.send()
  redis.call("XDEL", inbox, unpack(ids))
  redis.call("DEL", common.prefix .. "inbox-taken-until")
end

---@class Receive
---@field left integer How many more messages it may take
---@field bytes_left integer
---@field hidden_until integer
---@field replies table[]

--- Hides the first ready messages of a lane. Says whether it found all that were wanted.
---@param receive Receive
---@param lane string The lane's key
---@param wanted integer
---@return boolean
local function take_from_lane(receive, lane, wanted)
  while wanted > 0 and receive.bytes_left >= 0 do
    local id = common.first(lane)
    if not id then
      return false
    end
    local page, slots = assert(pages.load(id)), {}
    for slot, visible in ipairs(page.visible) do
      if visible and visible <= common.now and #slots < wanted then
        page.visible[slot], page.receives[slot] = receive.hidden_until, page.receives[slot] + 1
        slots[#slots + 1] = slot
      end
    end
    local reply = pages.reply(page, slots)
    pages.save(page)
    table.insert(receive.replies, reply)
    wanted, receive.left = wanted - #slots, receive.left - #slots
    receive.bytes_left = receive.bytes_left - #reply[6]
  end
  return true
end

--- Shares a receive out among the lanes, starting after the one that the worker last took from.
--- What a short lane leaves of its share goes to the others in the next pass.
function operations.receive()
  local queue = common.text()
  local last_lane = common.number()
  ---@type Receive
  local receive = {
    left = common.number(),
    bytes_left = common.number(),
    hidden_until = common.now + common.number(),
    replies = {},
  }
  pages.wake(queue)
  local owed = redis.call("ZRANGEBYSCORE", pages.key("lanes", queue), "(" .. last_lane, "+inf")
  for _, lane in ipairs(redis.call("ZRANGEBYSCORE", pages.key("lanes", queue), "-inf", last_lane)) do
    table.insert(owed, lane)
  end
  while #owed > 0 do
    local share, still_owed = math.ceil(receive.left / #owed), {}
    for _, lane in ipairs(owed) do
      if receive.left == 0 or receive.bytes_left < 0 then
        break
      end
      last_lane = tonumber(lane) --[[@as integer]]
      if take_from_lane(receive, pages.lane_key(queue, lane), math.min(share, receive.left)) then
        table.insert(still_owed, lane)
      end
    end
    owed = still_owed
  end
  return { receive.replies, last_lane }
end

--- The step, and then for each page: its id, when it was sent, and a JSON list with the slot, the
--- receives and the wait of each message. Returns the places of those that are not as last seen.
function operations.change()
  local step, missed, place = common.text(), {}, 0
  while common.has_more() do
    local page = pages.load(pages.id(common.text()))
    if common.number() ~= (page and page.sent) then
      page = nil
    end
    local numbers = cjson.decode(common.text())
    for start = 1, #numbers, 3 do
      local slot, receives, wait = numbers[start], numbers[start + 1], numbers[start + 2]
      place = place + 1
      if not (page and page.visible[slot] and page.receives[slot] == receives) then
        table.insert(missed, place)
      elseif step == "delete" then
        page.visible[slot] = false
      else
        page.visible[slot] = common.now + wait
        page.receives[slot] = step == "receive" and receives + 1 or receives
      end
    end
    if page then
      pages.save(page)
    end
  end
  return missed
end

return operations[ARGV[1]]()
