//! Tells a limit that was run into from a refusal here and there.

use std::collections::BTreeSet;

/// Refusals in a row that show a limit. Faults that strike at random seldom do that.
const RUN_OF_REFUSALS: u64 = 5;

/// Short runs are expected of a pace that is a little too fast, and of a provider that refuses at random.
const REFUSALS_IF_EXPECTED: u64 = 12;
const CALLS_IF_EXPECTED: u64 = 16;

const REFUSALS_REMEMBERED: usize = 256;

/// Calls are taken in the order in which they were sent, since refusals overtake replies.
#[derive(Default)]
pub(super) struct Refusals {
    sent: u64,
    /// The numbers of the latest calls that were refused.
    refused: BTreeSet<u64>,
}

impl Refusals {
    pub(super) fn number_a_call(&mut self) -> u64 {
        self.sent += 1;
        self.sent
    }

    /// Notes a refusal, and tells whether the calls that were sent around this one were refused too.
    pub(super) fn shows_a_limit(&mut self, call: u64, are_expected: bool) -> bool {
        self.refused.insert(call);
        if self.refused.len() > REFUSALS_REMEMBERED {
            self.refused.pop_first();
        }
        let (needed, among) = if are_expected {
            (REFUSALS_IF_EXPECTED, CALLS_IF_EXPECTED)
        } else {
            (RUN_OF_REFUSALS, RUN_OF_REFUSALS)
        };
        (call.saturating_sub(among - 1)..=call)
            .any(|from| self.refused.range(from..from + among).count() as u64 >= needed)
    }
}
