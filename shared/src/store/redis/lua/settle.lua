local has_no_waiters = {}

-- A step's arguments end before `record` if there is none. After `lost` come the pieces of its long text.
return each_step(function(from, last)
  local sweep, key, holder, id, reservation, epoch, billed, committed, entry = unpack(ARGV, from, from + 8)
  local record, seconds, at, channel, won, lost = unpack(ARGV, from + 9, math.min(from + 14, last))
  local first = record and call('SET', reply(key), record, 'NX', 'EX', seconds)
  if record then
    if first then
      note_use('reply:' .. key, #record, at)
      store_pieces(from + 15, last, seconds, at)
    end
    if channel ~= '' then call('PUBLISH', channel, first and won or lost) end
  end
  release(sweep, key, holder, id)

  local ledger = of(sweep, 'ledger')
  if call('HDEL', of(sweep, 'leases:' .. holder), id) == 1 then
    call('HINCRBY', ledger, 'reserved', minus(reservation))
    if holder == BATCH_HOLDER then call('HINCRBY', ledger, 'batched', minus(reservation)) end
    if billed == '1' then book(sweep, 'n' .. entry, committed) end
    -- A batch's lease may have been restored from an older epoch: a second settling must not count as new.
    if holder == BATCH_HOLDER then call('SADD', of(sweep, 'settled'), id) end
    if reservation ~= '0' and not has_no_waiters[sweep] then has_no_waiters[sweep] = not wake_next_claim(sweep) end
    return 1
  end

  local current = call('HGET', ledger, 'epoch')
  if not current then return billed == '1' and 0 or 1 end
  if call('SREM', of(sweep, 'lapsed'), id) == 1 then
    book(sweep, 'l' .. entry, whole(committed - reservation))
  elseif billed == '1' and (first or current ~= epoch) and call('SADD', of(sweep, 'settled'), id) == 1 then
    -- The lease was lost: with its ledger, or alone when a replica took over. A new reply shows that this is no repeat.
    book(sweep, 'n' .. entry, committed)
  end
  return 1
end)
