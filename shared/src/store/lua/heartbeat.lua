local kind, member, card, lifetime = unpack(ARGV)
call('HSET', ALIVE, member, whole(clock() + lifetime))
call('HSET', PREFIX .. kind, member, card)
return 1
