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

local live = 0
for _, holder in ipairs(call('SMEMBERS', of(sweep, 'holders'))) do
  local leases = of(sweep, 'leases:' .. holder)
  if not lives(holder) then
    local lapsed = call('HGETALL', leases)
    for i = 1, #lapsed, 2 do lapse(sweep, holder, lapsed[i], lapsed[i + 1]) end
    call('DEL', leases)
    call('SREM', of(sweep, 'holders'), holder)
  elseif holder ~= BATCH_HOLDER then
    live = live + call('HLEN', leases)
  end
end
return { books[1], books[3] == 'open' and 1 or 0, call('HGET', ledger, 'reserved'), live, first, call('LRANGE', charges, 0, most - 1) }
