//! What the archive holds. The JSON of these types is stored, so a field may be added but never changed.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use evalmill_answers::Question;
use evalmill_shared::ids::{CallKey, CellId, ContentHash, MemberId, SweepId};
use evalmill_shared::job::Content;
use evalmill_shared::ledger::{Account, Purpose};
use evalmill_shared::member::Wait;
use evalmill_shared::money::{Price, Usage, Usd};
use evalmill_strategies::{Counter, Notes, Role, Scope, Solution, Step};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Sweep {
    pub id: SweepId,
    pub name: String,
    /// Its models are `sim/` ones, or a provider answered one of its cells as the simulator does.
    pub simulated: bool,
    /// It takes nothing from other sweeps' calls.
    pub fresh: bool,
    /// A sweep whose `run` was killed reads as interrupted.
    pub state: State,
    /// Why it is paused or interrupted.
    pub reason: Option<String>,
    pub budget: Option<Usd>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub manifest: Manifest,
    /// Only while it runs.
    pub live: Option<Live>,
    /// Grows whenever its results or its books change.
    pub revision: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Finished,
    Paused,
    Interrupted,
}

/// What is needed to repeat a sweep, beside the settings and prompt hashes of its cells.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub version: String,
    pub seed: u64,
    pub runs: u32,
    /// Each model's resolved settings and price, by label.
    pub models: BTreeMap<String, Value>,
    /// Each benchmark's entry and the hashes of its files, by label.
    pub benchmarks: BTreeMap<String, Value>,
    pub stopping: Option<Value>,
    pub simulator: Option<Value>,
}

/// A running sweep, as its coordinator last saw it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Live {
    pub cluster: bool,
    pub instances_in_flight: usize,
    pub reserved: Usd,
    /// What the whole sweep is likely to spend.
    pub projected: Option<Usd>,
    pub seconds_left: Option<f64>,
    pub workers: Vec<LiveWorker>,
    pub lanes: Vec<LiveLane>,
    /// Messages that the broker gave up on, since this `run` began.
    pub dead_letters: u64,
    pub batches: Vec<LiveBatch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveWorker {
    pub id: MemberId,
    pub providers: Vec<String>,
    /// Of this sweep.
    pub instances: usize,
    pub calls: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LiveLane {
    /// A model's id, or `programs`.
    pub model: String,
    pub workers: usize,
    pub instances_queued: u32,
    pub calls_queued: u32,
    pub calls_in_flight: usize,
    pub waits: Vec<Wait>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveBatch {
    pub model: String,
    /// The provider's id for it, once it is known.
    pub id: Option<String>,
    pub calls: usize,
    pub reserved: Usd,
    pub submitted_at: Timestamp,
}

/// A cell's row in the archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CellRow(pub i64);

#[derive(Clone, Debug, PartialEq)]
pub struct Cell {
    pub row: CellRow,
    pub id: CellId,
    pub info: CellInfo,
    /// Why it stopped early, if it did.
    pub stop: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CellInfo {
    /// The model's id, such as `lab/my-model`.
    pub model: String,
    pub model_label: Option<String>,
    pub strategy: String,
    pub strategy_label: Option<String>,
    /// The parameters that the user set, the judge among them.
    pub params: BTreeMap<String, Value>,
    /// Every parameter, defaults included.
    pub settings: BTreeMap<String, Value>,
    pub prompt_hashes: BTreeMap<String, String>,
    /// The benchmark's label, which is its name unless the user set one.
    pub benchmark: String,
    pub items: usize,
    pub runs: u32,
    pub max_tokens: u32,
    /// False where the model refuses a temperature, so that the method's own was left out.
    pub temperature_sent: bool,
    /// The prices behind `cost`, by model id. With any `None` the cell's cost is unknown.
    pub prices: BTreeMap<String, Option<Price>>,
    /// Some of its calls were paid for at other prices.
    pub repriced: bool,
}

impl CellInfo {
    pub fn planned(&self) -> u64 {
        self.items as u64 * u64::from(self.runs)
    }

    pub fn priced(&self) -> bool {
        self.prices.values().all(Option::is_some)
    }

    pub fn model_name(&self) -> &str {
        self.model_label.as_deref().unwrap_or(&self.model)
    }

    /// The label or name, with the parameters that were set: `arca directions=4`.
    pub fn strategy_name(&self) -> String {
        let shown = |(key, value): (&String, &Value)| match value {
            Value::String(text) => Some(format!(" {key}={text}")),
            Value::Array(_) | Value::Object(_) => None,
            _ => Some(format!(" {key}={value}")),
        };
        match &self.strategy_label {
            Some(label) => label.clone(),
            None => self.strategy.clone() + &self.params.iter().filter_map(shown).collect::<String>(),
        }
    }
}

/// How an instance ended. The six do not overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Correct,
    Wrong,
    NoAnswer,
    /// The reply was cut off before any answer.
    Truncated,
    Refused,
    /// A call could not be made. It is left out of accuracy.
    Failed,
}

/// Calls that a method asked for, cached or not, at list price.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effort {
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost: Usd,
}

impl AddAssign for Effort {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
        self.cost += other.cost;
    }
}

/// The calls that this very instance paid for; its others came from our cache.
/// `cost - spent - batch_saving` is what the provider's prefix cache saved, net of write premiums.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Paid {
    pub calls: u64,
    pub cost: Usd,
    pub spent: Usd,
    pub batch_saving: Usd,
}

/// A result's row in the archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ResultRow(pub i64);

#[derive(Clone, Debug, PartialEq)]
pub struct InstanceResult {
    pub cell: CellRow,
    /// The item's place in its benchmark's shuffled order: the same in every cell of a sweep.
    pub position: usize,
    /// From 0.
    pub run: u32,
    pub item: String,
    pub task: Option<String>,
    pub question_hash: ContentHash,
    pub scorer: String,
    pub target: String,
    pub outcome: Outcome,
    pub answer: Option<String>,
    pub rule: Option<String>,
    pub error: Option<String>,
    pub effort: Effort,
    /// Calls that all results of this cell, task and run share. They count once for that group.
    pub task_effort: Option<Effort>,
    pub paid: Paid,
    pub grading_cost: Usd,
    pub seconds: f64,
    pub counters: BTreeMap<Counter, u32>,
}

/// An instance's reasoning, call by call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub question: Question,
    pub solution: Solution,
    #[serde(default)]
    pub notes: Notes,
    pub calls: Vec<TracedCall>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grading: Vec<TracedCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TracedCall {
    pub step: Step,
    /// Calls of one wave went out together.
    pub wave: u32,
    pub role: Role,
    pub scope: Scope,
    pub key: CallKey,
    /// `None` for a program.
    pub model: Option<String>,
    pub content: Content,
    /// At list price.
    pub cost: Option<Usd>,
    /// Who made the call. Unlike the rest, this differs from one run of a sweep to another.
    pub worker: MemberId,
}

/// What was paid under one account.
#[derive(Clone, Debug, PartialEq)]
pub struct Spend {
    pub account: Account,
    pub calls_paid: u64,
    pub spent: Usd,
    pub calls_unconfirmed: u64,
    pub unconfirmed: Usd,
    pub usage: Usage,
}

impl Spend {
    pub fn calls_unpriced(books: &[Self]) -> u64 {
        books.iter().filter(|line| !line.account.priced).map(|line| line.calls_paid).sum()
    }
}

/// An enum that is stored and shown as one word.
pub trait Word: Copy + PartialEq + 'static {
    const WORDS: &'static [(Self, &'static str)];

    fn word(self) -> &'static str {
        Self::WORDS.iter().find(|(value, _)| *value == self).map_or("", |(_, word)| word)
    }

    fn from_word(word: &str) -> Option<Self> {
        Self::WORDS.iter().find(|(_, known)| *known == word).map(|(value, _)| *value)
    }
}

impl Word for State {
    const WORDS: &'static [(Self, &'static str)] = &[
        (Self::Running, "running"),
        (Self::Finished, "finished"),
        (Self::Paused, "paused"),
        (Self::Interrupted, "interrupted"),
    ];
}

impl Word for Outcome {
    const WORDS: &'static [(Self, &'static str)] = &[
        (Self::Correct, "correct"),
        (Self::Wrong, "wrong"),
        (Self::NoAnswer, "no_answer"),
        (Self::Truncated, "truncated"),
        (Self::Refused, "refused"),
        (Self::Failed, "failed"),
    ];
}

impl Word for Purpose {
    const WORDS: &'static [(Self, &'static str)] =
        &[(Self::Method, "method"), (Self::Comparison, "comparison"), (Self::Grading, "grading")];
}
