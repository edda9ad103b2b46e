-- Keeps each page in its place: in a lane, waiting for a time, or behind another in its FIFO group.
--
--   pages, bodies     hashes by a page's id: its state in MessagePack, and its messages
--   page-ids          a sorted set of all ids, for browsing
--   lane:N:QUEUE      the pages that have a message ready, by turn; lanes:QUEUE has each such N
--   wakes:QUEUE       pages, by when their next delayed or hidden message is ready
--   group:N:QUEUEID   a FIFO group's pages in order, where N is the length of the queue's name
--   tenants:QUEUE     the last turn of each tenant that has messages ready
--   counts:QUEUE      the sums of the pages' counts; queues has each queue with a message
--   single-ids        the pages of one message, by the hash of the job's id
--   id-blocks         the hashes of each other page's ids, side by side

---@class Page
---@field id string Padded, so that ids sort as text
---@field queue string
---@field sent integer
---@field stream integer The job type's lane
---@field tenant string?
---@field group string?
---@field blocked boolean
---@field lane integer?
---@field turn integer?
---@field wakes integer?
---@field since integer? The earliest time at which one of its messages is visible
---@field receives integer[]
---@field visible (integer|false)[] False for a message that has been deleted
---@field total integer
---@field hidden integer
---@field delayed integer

---@class Pages
local pages = {}

-- A script that failed halfway would leave the rest in disorder.
local page_count = redis.call("ZCARD", common.prefix .. "page-ids")
for _, name in ipairs({ "pages", "bodies" }) do
  if redis.call("HLEN", common.prefix .. name) ~= page_count then
    return redis.error_reply("DAMAGED some of the queues' keys have been evicted or deleted")
  end
end

---@param name string
---@param queue string
---@return string
function pages.key(name, queue)
  return common.prefix .. name .. ":" .. queue
end

---@param queue string
---@param lane integer|string
---@return string
function pages.lane_key(queue, lane)
  return pages.key("lane:" .. lane, queue)
end

---@param page Page
---@return string
function pages.group_key(page)
  return pages.key("group:" .. #page.queue, page.queue .. page.group)
end

---@param number integer|string
---@return string
function pages.id(number)
  return string.format("%015d", number)
end

---@param id string
---@return Page?
function pages.load(id)
  local packed = redis.call("HGET", common.prefix .. "pages", id)
  return packed and cmsgpack.unpack(packed) or nil
end

--- A turn is the time. Where a job type has tenants, it is a round in which each tenant has one
--- message. A tenant's first message goes to a lane beside the rounds, and so waits for no backlog.
---@param page Page
local function join_lane(page)
  page.lane, page.turn = page.stream, common.microseconds
  if page.tenant then
    local tenants, tenant = pages.key("tenants", page.queue), page.stream .. ":" .. page.tenant
    local last = tonumber(redis.call("HGET", tenants, tenant))
    if last then
      local _, serving = common.first(pages.lane_key(page.queue, page.stream))
      page.turn = math.max(serving or 0, last) + 1
    else
      page.lane = page.stream + 4
    end
    redis.call("HSET", tenants, tenant, last and page.turn or 0)
  end
  redis.call("ZADD", pages.lane_key(page.queue, page.lane), common.digits(page.turn), page.id)
  redis.call("ZADD", pages.key("lanes", page.queue), page.lane, page.lane)
end

---@param page Page
local function leave_lane(page)
  local lane = pages.lane_key(page.queue, page.lane)
  redis.call("ZREM", lane, page.id)
  if redis.call("EXISTS", lane) == 0 then
    redis.call("ZREM", pages.key("lanes", page.queue), page.lane)
  end
  if page.tenant then
    local tenants, tenant = pages.key("tenants", page.queue), page.stream .. ":" .. page.tenant
    local round = page.lane == page.stream and page.turn or 0
    if (tonumber(redis.call("HGET", tenants, tenant)) or 0) <= round then
      redis.call("HDEL", tenants, tenant)
    end
  end
  page.lane, page.turn = nil, nil
end

--- Counts the page's messages again. Returns when the next one that is out of sight is ready.
---@param page Page
---@return integer?
local function recount(page)
  local total, hidden, delayed, now = 0, 0, 0, common.now
  local since, wakes = math.huge, math.huge
  for slot, visible in ipairs(page.visible) do
    if visible then
      total = total + 1
      since = visible < since and visible or since
      if visible > now and not page.blocked then
        wakes = visible < wakes and visible or wakes
        if page.receives[slot] > 0 then
          hidden = hidden + 1
        else
          delayed = delayed + 1
        end
      end
    end
  end
  page.since = total > 0 and since or nil
  for name, count in pairs({ total = total, hidden = hidden, delayed = delayed }) do
    if count ~= page[name] then
      redis.call("HINCRBY", pages.key("counts", page.queue), name, count - page[name])
      page[name] = count
    end
  end
  return wakes < math.huge and wakes or nil
end

---@param page Page
local function remove(page)
  local prefix = common.prefix
  redis.call("HDEL", prefix .. "pages", page.id)
  redis.call("HDEL", prefix .. "bodies", page.id)
  redis.call("ZREM", prefix .. "page-ids", page.id)
  if #page.visible == 1 then
    redis.call("ZREM", prefix .. "single-ids", page.id)
  else
    redis.call("HDEL", prefix .. "id-blocks", page.id)
  end
  if redis.call("HGET", pages.key("counts", page.queue), "total") == "0" then
    redis.call("DEL", pages.key("counts", page.queue))
    redis.call("SREM", prefix .. "queues", page.queue)
  end
  if page.group then
    redis.call("ZREM", pages.group_key(page), page.id)
    local head = not page.blocked and common.first(pages.group_key(page))
    if head then
      local behind = assert(pages.load(head))
      behind.blocked = false
      pages.save(behind)
    end
  end
end

--- Saves a page, and puts it where its slots call for.
---@param page Page
function pages.save(page)
  local wakes = recount(page)
  local is_ready = page.since ~= nil and page.since <= common.now and not page.blocked
  if is_ready and not page.turn then
    join_lane(page)
  elseif page.turn and not is_ready then
    leave_lane(page)
  end
  if wakes and wakes ~= page.wakes then
    redis.call("ZADD", pages.key("wakes", page.queue), common.digits(wakes), page.id)
  elseif page.wakes and not wakes then
    redis.call("ZREM", pages.key("wakes", page.queue), page.id)
  end
  page.wakes = wakes
  if page.total == 0 then
    remove(page)
  else
    redis.call("HSET", common.prefix .. "pages", page.id, cmsgpack.pack(page))
  end
end

--- Gives their turns to some of the pages whose time has come. Says whether there may be more.
---@param queue string
---@return boolean
function pages.wake(queue)
  local wakes = pages.key("wakes", queue)
  local due = redis.call("ZRANGEBYSCORE", wakes, "-inf", common.digits(common.now), "LIMIT", 0, 1000)
  for _, id in ipairs(due) do
    pages.save(assert(pages.load(id)))
  end
  return #due == 1000
end

--- What the worker is told of some of a page's messages.
---@param page Page
---@param slots integer[]
---@return table
function pages.reply(page, slots)
  local receives, visible = {}, {}
  for place, slot in ipairs(slots) do
    receives[place], visible[place] = page.receives[slot], page.visible[slot]
  end
  local bodies = redis.call("HGET", common.prefix .. "bodies", page.id)
  local is_blocked = page.blocked and 1 or 0
  return { tonumber(page.id), page.queue, page.sent, page.group or false, is_blocked, bodies, slots, receives, visible }
end
