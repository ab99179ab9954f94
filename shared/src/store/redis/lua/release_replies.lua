-- After the sweep come the instances that need their replies no more. An empty one stands for all.
-- Says whether any marks are left.
local PAGE, sweep, left = 1000, ARGV[1], 0
local asked = of(sweep, 'asked')
if ARGV[2] == '' then call('DEL', asked) else call('HDEL', asked, unpack(ARGV, 2)) end
if call('EXISTS', asked) == 0 then call('SREM', ASKING, sweep) end
if call('EXISTS', NEEDED) == 0 then return 0 end

for at = 2, #ARGV do
  local owner = sweep .. ARGV[at]
  local marks = call('ZRANGE', NEEDED, '[s' .. owner, '(s' .. owner .. 'g', 'BYLEX', 'LIMIT', 0, PAGE)
  local count = #marks
  for i = 1, count do marks[count + i] = 'k' .. string.sub(marks[i], 66) .. string.sub(marks[i], 2, 65) end
  if count > 0 then call('ZREM', NEEDED, unpack(marks)) end
  if count == PAGE then left = 1 end
end
return left
