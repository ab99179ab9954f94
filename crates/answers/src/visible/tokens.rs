//! A chat template's special tokens, which some servers leave in a reply.

use std::borrow::Cow;

use super::mentions::Mentions;
use super::openings::openings;
use crate::prose::{after_any, has_content, head};

/// The tokens that are not written between bars, as `<|im_end|>` is.
const PLAIN_TOKENS: &[&str] = &[
    "</s>",
    "<s>",
    "<eos>",
    "<bos>",
    "<pad>",
    "<end_of_turn>",
    "<start_of_turn>",
    "<seed:eos>",
    "[/INST]",
    "[EOS]",
    "<EOS>",
    "<eot>",
    "<eop>",
    "<unk>",
    "<turn|>",
    "<end_of_utterance>",
    "[e~[",
];

/// The names, in letters alone, of the tokens that end the model's turn.
const TURN_ENDS: &[&str] = &[
    "s",
    "eos",
    "seedeos",
    "end",
    "imend",
    "eot",
    "eotid",
    "eomid",
    "endoftext",
    "endofturn",
    "endofturntoken",
    "endofsentence",
    "endofutterance",
    "turn",
    "plamoeos",
    "return",
    "user",
];

/// Returns the reply without special tokens, and without what a model went on to write after the end of its turn.
pub fn removed(reply: &str) -> Cow<'_, str> {
    let (mut kept, mut from, mentions) = (String::new(), 0, Mentions::new(reply));
    let (mut has_spoken, mut is_struck_out) = (false, false);
    for at in openings(reply) {
        let Some(token) = opening_token(&reply[at..]).filter(|_| at >= from) else { continue };
        if mentions.is_text(&(at..at + token.len())) && !token.contains("_of_box") {
            continue;
        }
        kept.push_str(&reply[from..at]);
        has_spoken = has_spoken || has_content(&reply[from..at]) || reply[from..at].contains([')', ']', '}']);
        let rest = &reply[at + token.len()..];
        from = reply.len() - rest.len();
        match name(token).as_str() {
            "beginofbox" => kept.push_str("\\boxed{"),
            "endofbox" => kept.push('}'),
            // One turn may hold several messages.
            "end" if rest.starts_with("<|start|>assistant") => kept.push('\n'),
            // HTML strikes text out with the same tags.
            "s" if (token == "<s>" && has_spoken) || is_struck_out => {
                is_struck_out = token == "<s>";
                kept.push_str(token);
            }
            name if TURN_ENDS.contains(&name) && has_spoken => return kept.into(),
            // A server may drop the token that ends a turn, and keep the one that starts the next.
            "imstart" | "startofturn" | "startheaderid" if has_spoken && rest.starts_with("user") => {
                return kept.into();
            }
            "imstart" | "start" | "startofturn" | "startheaderid" | "channel" => {
                from = reply.len() - after_any(rest, &["assistant", "model", "final"]).unwrap_or(rest).len();
            }
            _ => {}
        }
    }
    if from == 0 { reply.into() } else { (kept + &reply[from..]).into() }
}

fn name(token: &str) -> String {
    token.replace(|c: char| !c.is_ascii_alphabetic(), "").to_lowercase()
}

fn opening_token(text: &str) -> Option<&str> {
    let between_bars = |(open, close): (&str, &str)| {
        let (name, _) = head(text.strip_prefix(open)?, 60).split_once(close)?;
        // `<|x|>` may be mathematics.
        let is_name = name.len() > 2 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_▁/:".contains(c));
        // `[|abc|]` may be too.
        let is_name = is_name && (open != "[|" || ["endofturn", "assistant", "user"].contains(&name));
        is_name.then(|| &text[..open.len() + name.len() + close.len()])
    };
    let plain = PLAIN_TOKENS.iter().copied().find(|token| text.starts_with(token));
    plain.or_else(|| [("<|", "|>"), ("<｜", "｜>"), ("[|", "|]")].into_iter().find_map(between_bars))
}
