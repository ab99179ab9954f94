local sweep, epoch, open, allowance = unpack(ARGV)
local ledger = of(sweep, 'ledger')
local current = call('HGET', ledger, 'epoch')
if current and (epoch == '' or epoch == current) then call('HSET', ledger, 'open', open, 'allowance', allowance) end
return 1
