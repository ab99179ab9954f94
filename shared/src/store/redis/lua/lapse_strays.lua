-- After the sweep and the holder come the ids of leases that it disowns. Says whether the sweep has a ledger.
local sweep, holder = ARGV[1], ARGV[2]
local leases = of(sweep, 'leases:' .. holder)
for i = 3, #ARGV do
  local lease = call('HGET', leases, ARGV[i])
  if lease then
    -- The mark that it was sent may have been lost too.
    lapse(sweep, holder, ARGV[i], '1' .. string.sub(lease, 2))
    call('HDEL', leases, ARGV[i])
  end
end
return call('EXISTS', of(sweep, 'ledger'))
