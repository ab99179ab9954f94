local member = ARGV[1]
call('HDEL', ALIVE, member)
call('HDEL', PREFIX .. 'workers', member)
if call('HDEL', PREFIX .. 'runs', member) == 1 then wake('all', 'runs') end
return 1
