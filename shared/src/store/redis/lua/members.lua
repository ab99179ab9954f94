local kind = ARGV[1]
local entries, members, statuses = call('HGETALL', PREFIX .. kind), {}, {}
for i = 1, #entries / 2 do members[i] = entries[2 * i - 1] end
for i, alive in ipairs(are_alive(members)) do
  if alive then
    statuses[#statuses + 1] = entries[2 * i]
  else
    call('HDEL', PREFIX .. kind, members[i])
    call('HDEL', ALIVE, members[i])
    -- The first worker to notice that a run has died tells the others.
    if kind == 'runs' then wake('all', 'runs') end
  end
end
return statuses
