-- One visit to the limits of a model. local.rs does the same in memory. Times are in microseconds.
-- KEYS: the model's record, its marks, the member's serial, then each pool, then each meter.

---@class Pool
---@field held integer
---@field within integer The limit under which one more place is wanted, or 0.

---@class Visit
---@field member string
---@field serial integer
---@field sent integer
---@field refused integer
---@field pools Pool[]
---@field wants_turn boolean
---@field costs integer[]
---@field revision string[] Empty, or the lesson as it was read and as it should be.
---@field look_back integer
---@field place_lease integer
---@field claim_lease integer
---@field memory integer
---@field mark_interval integer
---@field most_marks integer

---@type Visit
local visit = cjson.decode(ARGV[1])
local record_key, marks_key, serial_key = KEYS[1], KEYS[2], KEYS[3]
local clock = redis.call("TIME")
local now = clock[1] * 1000000 + clock[2]

local record = redis.call("HMGET", record_key, "sent", "refused", "lesson", "marked")
local sent, refused, lesson = tonumber(record[1]) or 0, tonumber(record[2]) or 0, record[3] or ""

---@param microseconds number
---@return integer
local function milliseconds(microseconds)
  return math.ceil(microseconds / 1000)
end

local function note()
  if visit.sent > 0 and now >= (tonumber(record[4]) or 0) + visit.mark_interval then
    redis.call("LPUSH", marks_key, struct.pack("ddd", now, sent, refused))
    redis.call("LTRIM", marks_key, 0, visit.most_marks - 1)
    redis.call("PEXPIRE", marks_key, milliseconds(visit.mark_interval * visit.most_marks))
    redis.call("HSET", record_key, "marked", now)
  end
  sent, refused = sent + visit.sent, refused + visit.refused
  if visit.revision[1] == lesson then
    lesson = visit.revision[2]
  end
  redis.call("HSET", record_key, "sent", sent, "refused", refused, "lesson", lesson)
  redis.call("PEXPIRE", record_key, milliseconds(visit.memory))
end

---@param entry string|false
---@return integer held, integer seen, integer? claimed_since, integer renewed
local function holder(entry)
  if not entry then
    return 0, 0, nil, 0
  end
  local held, seen, since, renewed = struct.unpack("dddd", entry)
  return held, seen, now < renewed + visit.claim_lease and since or nil, renewed
end

---@param key string
---@param pool Pool
---@param own_claim integer?
---@return boolean
local function has_room(key, pool, own_claim)
  local spoken_for = pool.held
  local entries = redis.call("HGETALL", key)
  for index = 1, #entries, 2 do
    local held, seen, since = holder(entries[index + 1])
    if now >= seen + visit.place_lease then
      redis.call("HDEL", key, entries[index])
    elseif entries[index] ~= visit.member then
      local comes_first = since and (held < pool.held or (held == 0 and since < (own_claim or math.huge)))
      spoken_for = spoken_for + held + (comes_first and 1 or 0)
    end
  end
  return spoken_for < pool.within
end

---@return boolean granted
local function take_places()
  local granted, claims = visit.wants_turn, {}
  for index, pool in ipairs(visit.pools) do
    local key = KEYS[3 + index]
    local _, _, since, renewed = holder(redis.call("HGET", key, visit.member))
    if not visit.wants_turn then
      claims[index] = { since or 0, renewed }
    elseif pool.within == 0 or has_room(key, pool, since) then
      claims[index] = { 0, 0 }
    else
      granted, claims[index] = false, { since or now, now }
    end
  end
  for index, pool in ipairs(visit.pools) do
    local key = KEYS[3 + index]
    local held = pool.held + (granted and pool.within > 0 and 1 or 0)
    redis.call("HSET", key, visit.member, struct.pack("dddd", held, now, claims[index][1], claims[index][2]))
    redis.call("PEXPIRE", key, milliseconds(visit.place_lease))
  end
  return granted
end

-- A meter holds the time at which its rate will have made up for all that was charged to it.
---@return integer wait
local function charge_meters()
  local wait = 0
  for index, cost in ipairs(visit.costs) do
    local key = KEYS[3 + #visit.pools + index]
    local start = math.max(tonumber(redis.call("GET", key)) or now, now)
    redis.call("SET", key, start + cost, "PX", milliseconds(start + cost - now) + 1)
    wait = math.max(wait, start - now)
  end
  return wait
end

---@return integer at, integer sent, integer refused
local function look_back()
  local at, sent_then, refused_then = now, sent, refused
  if visit.look_back > 0 then
    for _, mark in ipairs(redis.call("LRANGE", marks_key, 0, math.ceil(visit.look_back / visit.mark_interval))) do
      if struct.unpack("d", mark) + visit.look_back >= now then
        at, sent_then, refused_then = struct.unpack("ddd", mark)
      end
    end
  end
  return at, sent_then, refused_then
end

local turn = false ---@type integer|false
if visit.serial > (tonumber(redis.call("GET", serial_key)) or -1) then
  redis.call("SET", serial_key, visit.serial, "PX", milliseconds(4 * visit.place_lease))
  note()
  turn = take_places() and charge_meters()
end
return { { now, sent, refused }, { look_back() }, turn, lesson }
