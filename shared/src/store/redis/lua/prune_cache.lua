-- One page of the scan. A reply starts with the second at which it was stored, in 12 digits.
local cursor, age, remove = ARGV[1], tonumber(ARGV[2]), ARGV[3] == '1'
local page, latest = call('SCAN', cursor, 'MATCH', PREFIX .. '*', 'COUNT', 2000), call('TIME')[1] - age
local replies, bytes = 0, 0
for _, key in ipairs(page[2]) do
  local name = string.sub(key, #PREFIX + 1)
  local is_reply = string.find(name, '^reply:')
  if is_reply or string.find(name, '^text:') then
    local length, used = call('STRLEN', key), 0
    if age > 0 and is_reply then
      used = tonumber(call('GETRANGE', key, 0, 11)) or 0
    elseif age > 0 then
      used = math.floor((call('ZSCORE', CACHE, name .. ' ' .. length) or 0) / 1000)
    end
    if used <= latest then
      replies, bytes = replies + (is_reply and 1 or 0), bytes + length
      if remove then
        call('DEL', key)
        unlist(name, length)
      end
    end
  end
end
return { page[1], replies, bytes }
