-- A full Redis refuses a script only at its first write, and a removal would let the whole group through.
call('INCRBY', CACHE_BYTES, 0)

local noted = {}
local function note_holder(sweep, holder)
  if noted[holder] == sweep then return end
  noted[holder] = sweep
  call('SADD', of(sweep, 'holders'), holder)
  -- A holder that was frozen, or that this Redis has forgotten, has just shown that it is alive.
  if not is_alive(holder) then call('HSET', ALIVE, holder, whole(clock() + LIFETIME_MS)) end
end

return each_step(function(first, last)
  local sweep, key, holder, id, reservation, lease, process = unpack(ARGV, first, last)
  local ledger, leases = of(sweep, 'ledger'), of(sweep, 'leases:' .. holder)
  local books = call('HMGET', ledger, 'epoch', 'open', 'allowance', 'committed', 'reserved', 'batched')
  local epoch, allowance = books[1], tonumber(reservation) > 0 and tonumber(books[3])
  local committed, reserved, batched = tonumber(books[4]), tonumber(books[5]), tonumber(books[6])

  local function lack_of_room()
    local live, fits = reserved - batched, committed + reserved + reservation <= allowance
    if live > 0 and not (fits and live + reservation <= allowance / IN_FLIGHT_DIVISOR) then return 'no room yet' end
    if not fits then return batched > 0 and 'in batch' or 'no room' end
  end

  local function refusal()
    if call('EXISTS', reply(key)) == 1 then return 'stored' end
    if not epoch or books[2] == 'starting' then return 'no ledger' end
    if books[2] ~= 'open' then return 'closed' end
    for _, row in ipairs(call('SMEMBERS', in_batches(key))) do
      local owner = string.match(row, '%S+')
      local state = call('HMGET', of(owner, 'ledger'), 'open', 'run')
      if owner == sweep or (state[1] == 'open' and is_alive(state[2])) then return 'in batch' end
    end
    local token = call('GET', held(key))
    if token and is_alive(string.sub(token, 1, 16)) then
      if not string.find(token, process, 49, true) then call('APPEND', held(key), process) end
      return 'held'
    end
    local lack = allowance and lack_of_room()
    if not lack then
      -- Those who waited for a dead holder now wait for this one.
      call('SET', held(key), holder .. id .. string.sub(token or '', 49), 'EX', 7 * 24 * 3600)
    end
    return lack
  end

  if call('HEXISTS', leases, id) == 1 then return epoch end
  local refused = refusal()
  if not refused then
    call('HSET', leases, id, lease)
    reserved = call('HINCRBY', ledger, 'reserved', reservation)
    note_holder(sweep, holder)
  end

  if refused == 'no room yet' then
    call('ZADD', of(sweep, 'waiting'), 'NX', whole(clock()), process .. id)
  elseif allowance then
    call('ZREM', of(sweep, 'waiting'), process .. id)
    -- Only one claim is woken at a time, so each passes the word on unless it took the last of the room.
    if refused or lack_of_room() ~= 'no room yet' then wake_next_claim(sweep) end
  end
  return refused or epoch
end)
