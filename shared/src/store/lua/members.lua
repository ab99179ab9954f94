local roll, cards = PREFIX .. ARGV[1], {}
local entries = call('HGETALL', roll)
for i = 1, #entries, 2 do
  if lives(entries[i]) then
    cards[#cards + 1] = entries[i + 1]
  else
    call('HDEL', roll, entries[i])
    call('HDEL', ALIVE, entries[i])
  end
end
return cards
