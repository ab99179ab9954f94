-- Moves one page of format 1's replies, ledgers and batches to their new names, and returns the next cursor.
-- Every process of format 1 writes its clock, so that key says that there is something to move, and goes last.
local OLD, cursor = 'evalmill:1:', ARGV[1]
if cursor == '0' and call('EXISTS', OLD .. 'clock') == 0 then return '0' end
local seconds = call('TIME')[1]
for _, run in ipairs(call('HKEYS', OLD .. 'runs')) do
  if (tonumber(call('HGET', OLD .. 'alive', run)) or 0) > seconds * 1000 then return 'in use' end
end

local page = call('SCAN', cursor, 'MATCH', OLD .. '*', 'COUNT', 1000)
for _, key in ipairs(page[2]) do
  local name = string.sub(key, #OLD + 1)
  local kind = call('EXISTS', key) == 1 and string.match(name, '^%l+')
  if kind == 'sweep' or kind == 'batched' then
    call('RENAMENX', key, PREFIX .. name)
  elseif kind == 'reply' and call('RENAMENX', key, PREFIX .. name) == 1 then
    local stored_at = tonumber(call('GETRANGE', PREFIX .. name, 0, 11)) or 0
    note_use(name, call('STRLEN', PREFIX .. name), whole(stored_at * 1000))
  elseif kind == 'reply' or kind == 'held' then
    call('DEL', key)
  end
end
if page[1] == '0' then call('DEL', OLD .. 'alive', OLD .. 'workers', OLD .. 'runs', OLD .. 'clock') end
return page[1]
