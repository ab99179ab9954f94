//! Thinking blocks, whose drafts are never the answer.

use std::borrow::Cow;
use std::ops::Range;

use super::mentions::Mentions;
use super::openings::openings;
use super::tokens;

/// The tags that open and close a block, in any case.
const TAGS: [[&str; 2]; 11] = [
    ["<think>", "</think>"],
    ["<thinking>", "</thinking>"],
    ["<thought>", "</thought>"],
    ["<scratchpad>", "</scratchpad>"],
    ["<seed:think>", "</seed:think>"],
    ["◁think▷", "◁/think▷"],
    ["[THINK]", "[/THINK]"],
    ["<|begin_of_thought|>", "<|end_of_thought|>"],
    ["<|START_THINKING|>", "<|END_THINKING|>"],
    ["<|channel>thought", "<channel|>"],
    ["<|channel|>analysis<|message|>", "<|channel|>final<|message|>"],
];

/// What is left of gpt-oss's two channels where a server strips the markers.
const BARE_CHANNELS: [&str; 2] = ["analysis", "assistantfinal"];

/// A thinking block.
pub(super) struct ThinkingBlock {
    /// With its tags.
    whole: Range<usize>,
    thought: Range<usize>,
}

struct Tag {
    at: Range<usize>,
    opens: bool,
}

/// Returns a reply without its thinking blocks.
pub fn removed(reply: &str) -> Cow<'_, str> {
    let (mut kept, mut from) = (String::new(), 0);
    for ThinkingBlock { whole, .. } in blocks(reply) {
        if !reply[from..whole.start].trim().is_empty() {
            kept.extend([&reply[from..whole.start], "\n"]);
        }
        from = whole.end;
    }
    if kept.is_empty() { reply[from..].into() } else { (kept + &reply[from..]).into() }
}

/// Returns the thinking that opens a reply, and the rest of the reply, or `None` if it opens with none. In a reply
/// that `is_whole`, a tag that never closes and has text behind it on its line is a stray one, and is left.
pub fn leading_thinking(reply: &str, is_whole: bool) -> Option<(String, &str)> {
    let (mut thoughts, mut from) = (Vec::new(), 0);
    for ThinkingBlock { whole, thought } in blocks(reply) {
        let is_stray = is_whole && thought.end == whole.end && !reply[thought.clone()].starts_with('\n');
        if is_stray || !tokens::removed(&reply[from..whole.start]).trim().is_empty() {
            break;
        }
        thoughts.push(reply[thought].trim().trim_end_matches("<|end|><|start|>assistant"));
        from = whole.end;
    }
    (from > 0).then(|| (thoughts.join("\n"), reply[from..].trim_start()))
}

/// Finds the thinking of a reply whose channels have lost their markers.
pub(super) fn in_bare_channels(reply: &str) -> Option<ThinkingBlock> {
    let inside = reply.trim_start().strip_prefix(BARE_CHANNELS[0])?;
    let (thought, answer) = inside.rsplit_once(BARE_CHANNELS[1])?;
    let start = reply.len() - inside.len();
    Some(ThinkingBlock { whole: 0..reply.len() - answer.len(), thought: start..start + thought.len() })
}

/// Finds the blocks in order. One that never closes runs to the end. One that never opens runs from the start,
/// because many chat templates put the opening tag in the prompt.
fn blocks(reply: &str) -> Vec<ThinkingBlock> {
    if let Some(block) = in_bare_channels(reply) {
        return vec![block];
    }
    let (mentions, tags) = (Mentions::new(reply), tags(reply));
    let closing = |is_closer: &dyn Fn(&Range<usize>) -> bool| -> Vec<_> {
        tags.iter().filter(|tag| !tag.opens && is_closer(&tag.at)).map(|tag| tag.at.clone()).collect()
    };
    let sure = closing(&|at| !mentions.is_quoted(at) && !mentions.is_in_sentence(at));
    // Thinking may leave a quotation open, so a block that has no sure end takes a less sure one.
    let possible = closing(&|at| !(mentions.is_quoted(at) && reply[..at.start].ends_with(['"', '\'', '`'])));
    let (mut blocks, mut from, mut speaks_of_tags) = (Vec::new(), 0, false);
    for Tag { at, opens } in &tags {
        if at.start < from {
            continue;
        }
        let (before, after) = mentions.around(at);
        let opens_line = from == at.start || tokens::removed(before).trim().is_empty();
        if !opens {
            let stands_alone = opens_line && after.trim().is_empty();
            if !mentions.is_text(at) && (stands_alone || !speaks_of_tags) {
                (blocks, from) = (vec![ThinkingBlock { whole: 0..at.end, thought: 0..at.start }], at.end);
            }
            continue;
        }
        let next =
            |closers: &[Range<usize>]| closers.get(closers.partition_point(|it| it.start < at.end)).cloned();
        let close = next(&sure).or_else(|| next(&possible));
        let follows_sentence =
            before.trim_end().ends_with(['.', '!', '?']) || before.ends_with(char::is_alphanumeric);
        // `[think]` is a placeholder as often as a tag.
        let may_be_placeholder =
            reply[at.clone()].starts_with('[') && reply[at.clone()].contains(char::is_lowercase);
        let counts =
            if close.is_some() { opens_line || follows_sentence } else { opens_line && !may_be_placeholder };
        if !counts || mentions.is_text(at) {
            speaks_of_tags = true;
            continue;
        }
        let close = close.unwrap_or(reply.len()..reply.len());
        blocks.push(ThinkingBlock { whole: at.start..close.end, thought: at.end..close.start });
        from = close.end;
    }
    blocks
}

fn tags(reply: &str) -> Vec<Tag> {
    let bytes = reply.as_bytes();
    let tag_at = |start: usize| {
        let is_here = |tag: &str| {
            bytes.get(start..start + tag.len()).is_some_and(|it| it.eq_ignore_ascii_case(tag.as_bytes()))
        };
        let (index, tag) = TAGS.as_flattened().iter().enumerate().find(|(_, tag)| is_here(tag))?;
        Some(Tag { at: start..start + tag.len(), opens: index % 2 == 0 })
    };
    openings(reply).filter_map(tag_at).collect()
}
