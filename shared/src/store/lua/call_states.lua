local standings = {}
for i, key in ipairs(ARGV) do
  standings[i] = call('EXISTS', reply(key)) == 1 and 2 or holder_of(key) and 1 or 0
end
return standings
