local kind, member, status, lifetime = unpack(ARGV)
local is_news = kind == 'runs' and call('HGET', PREFIX .. kind, member) ~= status
call('HSET', ALIVE, member, whole(clock() + lifetime))
call('HSET', PREFIX .. kind, member, status)
if is_news then wake('all', 'runs') end
return 1
