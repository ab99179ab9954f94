//! What a method records about its own working, for reports and traces.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<Counter, u32>,
    /// ARCA's plan.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub phases: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub selections: Vec<Selection>,
}

impl Notes {
    pub fn count(&mut self, counter: Counter) {
        *self.counters.entry(counter).or_default() += 1;
    }
}

/// Summed over a cell, these give the health of its judge and of its parsing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Counter {
    /// Pairwise comparisons that the method asked for.
    Duels,
    /// Those with a readable verdict that the candidate shown first won.
    FirstPositionWins,
    /// Those whose verdict could not be read even when asked again, and fell to a coin.
    UnparsedVerdicts,
    /// Pairs that were judged, readably, in both orders.
    BothOrders,
    /// Those where both orders named the same winner.
    OrdersAgreed,
    Selections,
    /// Selections whose pruning hit the cap on rounds.
    CappedSelections,
    /// Replies that did not parse and were asked for once more.
    AskedAgain,
    /// Replies, other than verdicts, that never parsed, so that the method's fallback applied.
    Fallbacks,
    ClosingCalls,
    StructuredPlans,
    ValidJsonPlans,
    FailedPrograms,
}

/// One choice among candidates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// The start of the step names of its calls.
    pub step: String,
    /// An index into [`Notes::phases`].
    pub phase: Option<usize>,
    pub candidates: Vec<String>,
    pub duels: Vec<Duel>,
    /// Each candidate's last score, where the selector gave it one.
    pub scores: Vec<Option<f64>>,
    pub chosen: usize,
    pub capped: bool,
}

/// One comparison; `first`, `second` and `winner` index [`Selection::candidates`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Duel {
    pub round: u32,
    pub first: usize,
    pub second: usize,
    pub winner: usize,
    /// False where a coin decided.
    pub parsed: bool,
}
