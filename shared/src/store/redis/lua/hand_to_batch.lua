-- After the sweep and whether to restore come three values for each lease: holder, id and the lease.
local sweep, restore = ARGV[1], ARGV[2] == '1'
local ledger, batched = of(sweep, 'ledger'), of(sweep, 'leases:' .. BATCH_HOLDER)
if call('EXISTS', ledger) == 0 then return 0 end
for i = 3, #ARGV, 3 do
  local known = call('HEXISTS', of(sweep, 'leases:' .. ARGV[i]), ARGV[i + 1]) + call('HEXISTS', batched, ARGV[i + 1])
  if known == 0 and not restore then return 0 end
end
for i = 3, #ARGV, 3 do
  local holder, id, lease = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  local _, key, reservation = read_lease(lease)
  if call('SISMEMBER', of(sweep, 'settled'), id) == 0 and call('HSETNX', batched, id, lease) == 1 then
    if holder == BATCH_HOLDER or call('HDEL', of(sweep, 'leases:' .. holder), id) == 0 then
      call('HINCRBY', ledger, 'reserved', reservation)
    end
    call('HINCRBY', ledger, 'batched', reservation)
    release(sweep, key, holder, id)
    call('SADD', in_batches(key), sweep .. ' ' .. id)
  end
end
call('SADD', of(sweep, 'holders'), BATCH_HOLDER)
wake_next_claim(sweep)
return 1
