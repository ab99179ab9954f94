-- Goes in front of every script, behind PREFIX, BATCH_HOLDER, OUTAGE_MS and LIFETIME_MS.
-- Amounts stay strings wherever they are written, since Lua would print a large number with an exponent.
local call = redis.call
local ALIVE, CLOCK = PREFIX .. 'alive', PREFIX .. 'clock'

local function whole(number) return string.format('%.0f', number) end
local function minus(amount) return amount == '0' and '0' or '-' .. amount end
local function of(sweep, part) return PREFIX .. 'sweep:' .. sweep .. ':' .. part end
local function held(key) return PREFIX .. 'held:' .. key end
local function in_batches(key) return PREFIX .. 'batched:' .. key end
local function reply(key) return PREFIX .. 'reply:' .. key end

local now, grace
local function clock()
  if not now then
    local time, seen = call('TIME'), call('HMGET', CLOCK, 'tick', 'grace')
    now, grace = time[1] * 1000 + math.floor(time[2] / 1000), tonumber(seen[2]) or 0
    local tick = tonumber(seen[1])
    if tick and now - tick > OUTAGE_MS then grace = now + LIFETIME_MS end
    if not tick or now - tick > 250 then call('HSET', CLOCK, 'tick', whole(now), 'grace', whole(grace)) end
  end
  return now
end

local function lives(member)
  if member == BATCH_HOLDER then return true end
  local deadline = tonumber(call('HGET', ALIVE, member))
  return deadline ~= nil and (deadline > clock() or grace > now)
end

-- A key is held as the holder's 16 digits followed by the lease's id.
local function holder_of(key)
  local token = call('GET', held(key))
  local holder = token and string.sub(token, 1, 16)
  return holder and lives(holder) and holder
end

-- A key may be in the batches of several sweeps, each kept as the sweep, a space and the lease's id.
local function release(sweep, key, holder, id)
  if holder == BATCH_HOLDER then
    call('SREM', in_batches(key), sweep .. ' ' .. id)
  elseif call('GET', held(key)) == holder .. id then
    call('DEL', held(key))
  end
end

-- A lease is kept as: sent (0 or 1), the call's key, the reservation, a space, and its entry if it should lapse.
local function read_lease(text)
  local space = string.find(text, ' ', 34, true)
  return string.sub(text, 1, 1) == '1', string.sub(text, 2, 33), string.sub(text, 34, space - 1), string.sub(text, space + 1)
end

local function book(sweep, entry, committed)
  call('RPUSH', of(sweep, 'charges'), entry)
  call('HINCRBY', of(sweep, 'ledger'), 'committed', committed)
end

local function lapse(sweep, holder, id, lease)
  local sent, key, reservation, entry = read_lease(lease)
  release(sweep, key, holder, id)
  call('HINCRBY', of(sweep, 'ledger'), 'reserved', minus(reservation))
  if sent then
    book(sweep, 'n' .. entry, reservation)
    call('SADD', of(sweep, 'lapsed'), id)
  end
end
