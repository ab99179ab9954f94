//! Traces, compressed, with each sweep's long text kept once.
//!
//! A trace that has conversations starts with a line of their messages, and names each history by its head.

use std::borrow::Cow;

use anyhow::{Context, Result};
use evalmill_core::encoding::to_json;
use evalmill_core::history::{History, MessageTable, naming_heads};
use evalmill_core::ids::SweepId;
use evalmill_core::job::Content;
use evalmill_core::long_text::{Pieces, Split, join, piece_ids, split};
use evalmill_core::raw_text::{self, RawText};
use evalmill_core::reply::Reply;
use lz4_flex::{compress_prepend_size, decompress_size_prepended};
use rusqlite::params;
use serde_json::{Value, json};

use super::{Archive, ResultRow, Trace, TracedCall};

/// LZ4 is the faster, but finds a repeat only within this many bytes.
const MAX_LZ4_BYTES: usize = 64 << 10;
const ZSTD_LEVEL: i32 = 3;
/// As LZ4's leading size, these bytes would mean 4 GB.
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// An export lists a call's earlier messages in the call itself, up to this many.
const MAX_LISTED_MESSAGES: usize = 16;

fn packed(outline: &[u8]) -> Result<Vec<u8>> {
    Ok(match outline.len() {
        ..=MAX_LZ4_BYTES => compress_prepend_size(outline),
        _ => zstd::bulk::compress(outline, ZSTD_LEVEL)?,
    })
}

fn unpacked(body: &[u8]) -> Result<Vec<u8>> {
    Ok(if body.starts_with(&ZSTD_MAGIC) { zstd::decode_all(body)? } else { decompress_size_prepended(body)? })
}

fn reply_text(call: &TracedCall) -> Option<Cow<'_, str>> {
    match &call.content {
        Content::Model { reply, .. } => Some(reply.text()),
        Content::Program { .. } => None,
    }
}

fn replies(trace: &mut Trace) -> impl Iterator<Item = &mut Reply> {
    trace.calls.iter_mut().chain(&mut trace.grading).filter_map(|call| call.content.reply_mut())
}

fn may_repeat_text(trace: &Trace) -> bool {
    trace.calls.is_empty()
        || trace.calls.iter().chain(&trace.grading).any(|call| call.content.may_repeat_text())
}

impl Trace {
    /// Gives its JSON for an export, in which a call's long history is the id of a message in `messages`.
    pub fn exported(&self) -> Value {
        let is_long = |history: &History| history.len() > MAX_LISTED_MESSAGES;
        let (mut trace, messages) = naming_heads(is_long, || json!(self));
        if !messages.is_empty() {
            trace["messages"] = json!(messages);
        }
        if is_long(&self.conversation.history) {
            trace["conversation"] = json!(self.conversation);
        }
        trace
    }
}

impl Archive {
    pub fn trace(&self, result: ResultRow) -> Result<Trace> {
        let mut query =
            self.connection.prepare_cached("SELECT body, solution_call FROM traces WHERE result = ?")?;
        let (document, solution_call) = query.query_row([result.0], |row| {
            Ok((unpacked(row.get_ref(0)?.as_blob()?), row.get::<_, Option<u32>>(1)?))
        })?;
        let document = document?;
        let (outline, raw) = raw_text::parted(&document);
        let (mut pieces, mut sweep) = (Pieces::new(), None);
        for id in piece_ids(outline) {
            if pieces.contains_key(&id) {
                continue;
            }
            let sweep = *sweep.insert(sweep.map_or_else(|| self.sweep_of_result(result), Ok)?);
            let mut query =
                self.connection.prepare_cached("SELECT body FROM trace_pieces WHERE sweep = ? AND id = ?")?;
            let packed: Vec<u8> = query.query_row(params![sweep, id], |row| row.get(0))?;
            pieces.insert(id, decompress_size_prepended(&packed)?);
        }
        let json = join(outline, &pieces).context("a trace lacks some of its text")?;
        let (messages, trace) = match memchr::memchr(b'\n', &json) {
            Some(at) => (serde_json::from_slice(&json[..at])?, &json[at..]),
            None => (MessageTable::default(), &json[..]),
        };
        let mut trace: Trace = messages.resolving(|| serde_json::from_slice(trace))?;
        raw_text::restore(replies(&mut trace), raw).context("a trace lacks some of its replies")?;
        if let Some(call) = solution_call {
            let text =
                trace.calls.get(call as usize).and_then(reply_text).context("a trace lacks its solution")?;
            trace.solution.text = text.into_owned();
        }
        Ok(trace)
    }

    /// Stores the trace of a result that is in the archive, in place of any that it had.
    pub(crate) fn put_trace(&self, result: ResultRow, trace: &Trace) -> Result<()> {
        let is_solution = |call| reply_text(call).is_some_and(|text| text == trace.solution.text);
        let (solution_call, mut stored) = (trace.calls.iter().rposition(is_solution), trace.clone());
        if solution_call.is_some() {
            stored.solution.text.clear();
        }
        let may_repeat_text = may_repeat_text(trace);
        let raw = if may_repeat_text { RawText::default() } else { RawText::take(replies(&mut stored)) };
        let (json, messages) = naming_heads(|_| true, || to_json(&stored));
        let json = if messages.is_empty() { json } else { [to_json(&messages), json].join(&b'\n') };
        let Split { outline, pieces } =
            if may_repeat_text { split(json) } else { Split::whole(raw.behind(json)) };
        if !pieces.is_empty() {
            let sweep = self.sweep_of_result(result)?;
            let mut known =
                self.connection.prepare_cached("SELECT 1 FROM trace_pieces WHERE sweep = ? AND id = ?")?;
            let mut insert = self.connection.prepare_cached("INSERT INTO trace_pieces VALUES (?, ?, ?)")?;
            for (id, piece) in pieces {
                if !known.exists(params![sweep, id])? {
                    insert.execute(params![sweep, id, compress_prepend_size(&piece)])?;
                }
            }
        }
        // The prompts of one instance repeat each other, so a trace shrinks several times over.
        let values = params![result.0, packed(&outline)?, solution_call.map(|call| call as u32)];
        self.connection.prepare_cached("REPLACE INTO traces VALUES (?, ?, ?)")?.execute(values)?;
        Ok(())
    }

    /// Deletes up to this many pieces of a sweep that has no traces left, and counts them.
    pub(crate) fn delete_some_pieces(&self, sweep: SweepId, rows: usize) -> Result<usize> {
        let delete = "DELETE FROM trace_pieces WHERE rowid IN (SELECT rowid FROM trace_pieces WHERE sweep = ? LIMIT ?)";
        Ok(self.connection.execute(delete, params![sweep, rows as i64])?)
    }

    fn sweep_of_result(&self, result: ResultRow) -> Result<SweepId> {
        let query = "SELECT sweep FROM cells WHERE row = (SELECT cell FROM results WHERE row = ?)";
        Ok(self.connection.prepare_cached(query)?.query_row([result.0], |row| row.get(0))?)
    }
}
