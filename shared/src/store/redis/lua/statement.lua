local sweep, epoch, booked, most = unpack(ARGV)
local ledger, charges = of(sweep, 'ledger'), of(sweep, 'charges')
local books = call('HMGET', ledger, 'epoch', 'first', 'open')
if not books[1] then return false end

local first = tonumber(books[2])
if books[1] == epoch and tonumber(booked) > first then
  local count = math.min(booked - first, call('LLEN', charges))
  first = first + count
  call('LTRIM', charges, whole(count), -1)
  call('HSET', ledger, 'first', whole(first))
end

local holders, has_leases = call('SMEMBERS', of(sweep, 'holders')), false
for i, alive in ipairs(are_alive(holders)) do
  local holder = holders[i]
  if not alive then
    local leases = of(sweep, 'leases:' .. holder)
    local lapsed = call('HGETALL', leases)
    for j = 1, #lapsed, 2 do lapse(sweep, holder, lapsed[j], lapsed[j + 1]) end
    call('DEL', leases)
    call('SREM', of(sweep, 'holders'), holder)
  elseif holder ~= BATCH_HOLDER and not has_leases then
    has_leases = call('EXISTS', of(sweep, 'leases:' .. holder)) == 1
    -- Its next claim lists it again.
    if not has_leases then call('SREM', of(sweep, 'holders'), holder) end
  end
end
local reserved = call('HGET', ledger, 'reserved')
return { books[1], books[3] == 'open' and 1 or 0, reserved, has_leases and 1 or 0, first, call('LRANGE', charges, 0, most - 1) }
