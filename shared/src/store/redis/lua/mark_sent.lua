local sweep, key, holder, id = unpack(ARGV)
local leases = of(sweep, 'leases:' .. holder)
local lease = call('HGET', leases, id)
if not lease or not is_held_by(call('GET', held(key)), holder, id) or call('HGET', of(sweep, 'ledger'), 'open') ~= 'open' then
  return 0
end
call('HSET', leases, id, '1' .. string.sub(lease, 2))
return 1
