-- After the sweep come the names of its batches' parts.
local sweep = ARGV[1]
for _, holder in ipairs(call('SMEMBERS', of(sweep, 'holders'))) do
  local leases = call('HGETALL', of(sweep, 'leases:' .. holder))
  for i = 1, #leases, 2 do
    local _, key = read_lease(leases[i + 1])
    release(sweep, key, holder, leases[i])
  end
  call('DEL', of(sweep, 'leases:' .. holder))
end
for _, part in ipairs({ 'ledger', 'charges', 'holders', 'lapsed', 'settled', 'waiting', unpack(ARGV, 2) }) do
  call('DEL', of(sweep, part))
end
return 1
