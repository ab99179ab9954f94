use async_trait::async_trait;
use evalmill_answers::Question;
use serde::{Deserialize, Serialize};

use crate::{Context, Finish};

#[async_trait]
pub trait Strategy: Send + Sync {
    /// Runs again from the top after an interruption; finished calls come from the store.
    async fn solve(&self, ctx: &Context, task: &Task) -> Result<Solution, Fault>;

    /// What a [`Task`] must hold besides the question.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// How many calls one instance takes, for `plan` and for pacing a sweep under a budget.
    fn estimate(&self) -> CallEstimate;
}

/// A question, with the other material that its method asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub question: Question,
    /// Solved examples from a training set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worked: Vec<WorkedExample>,
    /// Other questions of the same task, without answers, drawn anew for each question.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<String>,
    /// Questions of the same task, without answers: the same ones for every question of that task.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub task_sample: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkedExample {
    pub question: String,
    /// The reasoning, without a closing statement of the answer.
    pub solution: String,
    pub answer: String,
}

/// The most that each list of a [`Task`] should hold, and whether the method runs programs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    pub worked: usize,
    pub others: usize,
    pub task_sample: usize,
    pub programs: bool,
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

/// What a method hands in. The scorer extracts the answer from `text`, so that it can be scored again later.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Solution {
    /// The reply that holds the method's answer. Where it has none, nothing can be extracted from this.
    pub text: String,
    /// How that reply ended or, with no answer, how the last attempt at one ended.
    pub finish: Finish,
}

/// A method could not go on for a reason of its own, such as a user's template that does not render.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);
