-- Notes that an instance has asked for some calls, whose keys are run together, and reads their replies.
local sweep, instance, keys = unpack(ARGV)
local asked = of(sweep, 'asked')
local earlier = call('HGET', asked, instance)
if not earlier then call('SADD', ASKING, sweep) end
call('HSET', asked, instance, (earlier or '') .. keys)
local names = {}
for i = 1, #keys / 32 do names[i] = reply(string.sub(keys, 32 * i - 31, 32 * i)) end
return call('MGET', unpack(names))
