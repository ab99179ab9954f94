local sweep, epoch, open, allowance = unpack(ARGV)
local ledger = of(sweep, 'ledger')
local current = call('HGET', ledger, 'epoch')
if current and (epoch == '' or epoch == current) then call('HSET', ledger, 'open', open, 'allowance', allowance) end
wake_next_claim(sweep)
return 1
