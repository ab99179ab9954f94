local sweep, key, holder, id, reservation, lease = unpack(ARGV)
local ledger, leases = of(sweep, 'ledger'), of(sweep, 'leases:' .. holder)
local books = call('HMGET', ledger, 'epoch', 'open', 'allowance', 'committed', 'reserved', 'batched')
local epoch = books[1]

if call('HEXISTS', leases, id) == 1 then return epoch end
if call('EXISTS', reply(key)) == 1 then return 'stored' end
if not epoch or books[2] == 'starting' then return 'no ledger' end
if books[2] ~= 'open' then return 'closed' end
for _, row in ipairs(call('SMEMBERS', in_batches(key))) do
  local owner = string.match(row, '%S+')
  local state = call('HMGET', of(owner, 'ledger'), 'open', 'run')
  if owner == sweep or (state[1] == 'open' and lives(state[2])) then return 'in batch' end
end
if holder_of(key) then return 'held' end

local allowance, committed, reserved, batched = tonumber(books[3]), tonumber(books[4]), tonumber(books[5]), tonumber(books[6])
if allowance and tonumber(reservation) > 0 then
  local live, fits = reserved - batched, committed + reserved + reservation <= allowance
  if live > 0 and not (fits and live + reservation <= allowance / STAKE_DIVISOR) then return 'no room yet' end
  if not fits then return batched > 0 and 'in batch' or 'no room' end
end

call('HSET', leases, id, lease)
call('SET', held(key), holder .. id, 'EX', 7 * 24 * 3600)
call('SADD', of(sweep, 'holders'), holder)
call('HINCRBY', ledger, 'reserved', reservation)
-- A holder that was frozen, or that this Redis has forgotten, has just shown that it lives.
if not lives(holder) then call('HSET', ALIVE, holder, whole(clock() + LIFETIME_MS)) end
return epoch
