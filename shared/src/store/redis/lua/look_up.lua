-- After the sweep come an instance and a call's key for each reply, which is read and marked as needed.
local sweep, marks, names = ARGV[1], {}, {}
for i = 1, (#ARGV - 1) / 2 do
  local instance, key = ARGV[2 * i], ARGV[2 * i + 1]
  marks[4 * i - 3], marks[4 * i - 2] = '0', 'k' .. key .. sweep .. instance
  marks[4 * i - 1], marks[4 * i] = '0', 's' .. sweep .. instance .. key
  names[i] = reply(key)
end
call('ZADD', NEEDED, unpack(marks))
return call('MGET', unpack(names))
