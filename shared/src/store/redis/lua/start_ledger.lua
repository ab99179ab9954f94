local sweep, run, new_epoch = unpack(ARGV)
local ledger = of(sweep, 'ledger')
if call('HSETNX', ledger, 'epoch', new_epoch) == 1 then
  call('HSET', ledger, 'committed', 0, 'reserved', 0, 'batched', 0, 'first', 0)
end
local earlier = call('HGET', ledger, 'run')
if earlier and earlier ~= run and call('HDEL', ALIVE, earlier) == 1 then wake('all', 'runs') end
call('HSET', ledger, 'run', run, 'open', 'starting')
return call('HGET', ledger, 'epoch')
