//! Remembers an instance's calls, so that a later one shares their messages and reserves by their real input, and
//! its report need not repeat a reply.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use evalmill_core::call::{CountedInput, Prompt, PromptPrefix};
use evalmill_core::history::MessageTable;
use evalmill_core::ids::{CallKey, ContentHash, MessageId};
use evalmill_core::job::{LaneId, ReplyRef};
use evalmill_core::long_text::MIN_LONG_STRING_BYTES;
use evalmill_core::method::TurnKind;
use evalmill_core::reply::Reply;

#[derive(Default)]
pub struct EarlierCalls {
    messages: MessageTable,
    systems: HashSet<Arc<str>>,
    /// By the model with all that it was sent beside the messages, and by a beginning of those.
    sent: HashMap<(ContentHash, MessageId), SentBeginning>,
    /// The long replies of the latest wave, one of which is usually the solution.
    latest: Vec<(CallKey, String)>,
}

struct SentBeginning {
    /// The input of the call that it began, if that was counted.
    tokens: Option<u64>,
    /// How many calls in a row, up to this one, each held all of the one before. It is 0 for part of a call.
    chain: u32,
}

/// A loop that has gone on from this many calls is likely to go on again, which repays a write to a provider's cache.
const MIN_CHAIN_OF_A_LOOP: u32 = 2;

impl EarlierCalls {
    /// Tells a prompt what earlier calls show about it, and gives its prefix in a form that shares their text.
    pub fn relate(&mut self, lane: LaneId, prompt: &mut Prompt) -> Option<PromptPrefix> {
        let prefix = prompt.prefix()?;
        let setting = setting(lane, prompt);
        prompt.continuity.counted = prefix.history.prefixes().find_map(|beginning| {
            let tokens = self.sent.get(&(setting, beginning.head()?))?.tokens?;
            Some(CountedInput { messages: beginning.len(), bytes: beginning.bytes(), tokens })
        });
        if prompt.continuity.turn == TurnKind::Alone
            && self.chain_before(setting, prompt) >= MIN_CHAIN_OF_A_LOOP
        {
            prompt.continuity.turn = TurnKind::Continued;
        }
        let system = prefix.system.map(|system| self.systems.get(&system).cloned().unwrap_or(system));
        self.systems.extend(system.clone());
        Some(PromptPrefix { system, history: self.messages.share(&prefix.history), ..prefix })
    }

    pub fn begin_wave(&mut self) {
        self.latest.clear();
    }

    /// Empties a text that is a long reply of the latest wave, and names that reply.
    pub fn leave_out(&self, text: &mut String) -> Option<ReplyRef> {
        let &(key, _) = self.latest.iter().find(|(_, reply)| reply == text)?;
        Some(ReplyRef { key, bytes: std::mem::take(text).len() })
    }

    pub fn answered(&mut self, lane: LaneId, key: CallKey, prompt: &Prompt, reply: &Reply) {
        let text = reply.text();
        self.latest.extend((text.len() >= MIN_LONG_STRING_BYTES).then(|| (key, text.into())));
        let setting = setting(lane, prompt);
        let tokens = reply.usage.map(|usage| usage.input()).filter(|&tokens| tokens > 0);
        let chain = self.chain_before(setting, prompt) + 1;
        // A method may reword the last message, so that only the history recurs.
        if let Some(head) = prompt.history().head() {
            self.sent.entry((setting, head)).or_insert(SentBeginning { tokens, chain: 0 });
        }
        self.sent
            .extend(prompt.messages.head().map(|head| ((setting, head), SentBeginning { tokens, chain })));
    }

    fn chain_before(&self, setting: ContentHash, prompt: &Prompt) -> u32 {
        let chains =
            prompt.history().prefixes().filter_map(|beginning| self.sent.get(&(setting, beginning.head()?)));
        chains.map(|sent| sent.chain).find(|&chain| chain > 0).unwrap_or(0)
    }
}

fn setting(lane: LaneId, prompt: &Prompt) -> ContentHash {
    ContentHash::of(&(lane, &prompt.system, &prompt.tools, &prompt.output_schema))
}

#[cfg(test)]
mod tests {
    use evalmill_core::message::Message;
    use evalmill_core::money::Usage;

    use super::*;

    /// Adds a reply and a question of 1,000 bytes each.
    fn next_turn(prompt: &Prompt) -> Prompt {
        let messages = prompt
            .messages
            .then(Message::assistant("a".repeat(1_000)))
            .then(Message::user("u".repeat(1_000)));
        Prompt { messages, ..Prompt::default() }
    }

    #[test]
    fn a_later_turn_reserves_the_real_input_of_the_last_and_its_own_new_bytes() {
        let (mut calls, first) = (EarlierCalls::default(), Prompt::of_user("q".repeat(40_000)));
        let usage = Usage { fresh_input: 4_000, cache_read: 6_000, output: 250, ..Usage::default() };
        calls.answered(LaneId(0), CallKey::of(&0), &first, &Reply { usage: Some(usage), ..Reply::default() });
        let mut most_input = |lane, mut prompt: Prompt| {
            calls.relate(LaneId(lane), &mut prompt);
            prompt.max_input_tokens(Default::default())
        };
        assert!((12_000..12_500).contains(&most_input(0, next_turn(&first))));
        assert!(most_input(1, next_turn(&first)) > 42_000, "another model counts in its own way");
        assert!(most_input(0, Prompt { system: Some("New.".into()), ..next_turn(&first) }) > 42_000);
        assert!(most_input(0, next_turn(&Prompt::of_user("r".repeat(40_000)))) > 42_000);
    }

    #[test]
    fn a_loop_is_known_from_its_third_call() {
        let (mut calls, mut prompt, mut turns) = (EarlierCalls::default(), Prompt::of_user("q"), Vec::new());
        for _ in 0..4 {
            calls.relate(LaneId(0), &mut prompt);
            calls.answered(LaneId(0), CallKey::of(&0), &prompt, &Reply::default());
            turns.push((prompt.continuity.turn, prompt.continuity.counted));
            prompt = next_turn(&prompt);
        }
        let [alone, looped] = [TurnKind::Alone, TurnKind::Continued].map(|turn| (turn, None));
        assert_eq!(turns, [alone, alone, looped, looped]);
    }
}
