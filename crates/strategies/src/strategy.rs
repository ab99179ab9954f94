use async_trait::async_trait;

use crate::{Context, Needs, Solution, Task};

#[async_trait]
pub trait Method: Send + Sync {
    /// Runs again from the top after an interruption; finished calls come from the store.
    async fn solve(&self, ctx: &Context, task: &Task) -> Result<Solution, Fault>;

    /// What a [`Task`] must hold besides the question.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// How many calls one instance takes, for `plan` and for pacing a sweep under a budget.
    fn estimate(&self) -> CallEstimate;
}

/// The size of one instance. A call that is asked again because its reply did not parse counts in `most` only.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CallEstimate {
    pub fewest: u32,
    pub typical: u32,
    pub most: u32,
    /// How many of the typical calls go to the judge, and are answered in a word.
    pub typical_judged: u32,
    /// Waves of calls, one after another, in a typical instance.
    pub typical_waves: u32,
    pub most_waves: u32,
    /// Calls that a whole task shares, on top of these.
    pub per_task: u32,
}

impl CallEstimate {
    pub const ONE_CALL: Self = Self::in_a_row(1, 1, 1);

    /// Estimates calls that are made one after another, none of them to the judge.
    pub const fn in_a_row(fewest: u32, typical: u32, most: u32) -> Self {
        Self {
            fewest,
            typical,
            most,
            typical_judged: 0,
            typical_waves: typical,
            most_waves: most,
            per_task: 0,
        }
    }
}

/// A method could not go on for a reason of its own, such as a user's template that does not render.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);
