-- One page of the scan. A reply starts with the second at which it was stored, in 12 digits.
local cursor, age, remove = ARGV[1], tonumber(ARGV[2]), ARGV[3] == '1'
local page, latest = call('SCAN', cursor, 'MATCH', reply('*'), 'COUNT', 2000), call('TIME')[1] - age
local replies, bytes = 0, 0
for _, key in ipairs(page[2]) do
  if age == 0 or (tonumber(call('GETRANGE', key, 0, 11)) or 0) <= latest then
    replies, bytes = replies + 1, bytes + call('STRLEN', key)
    if remove then call('DEL', key) end
  end
end
return { page[1], replies, bytes }
