//! The messages between a coordinator and its workers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::call::{Draw, Prompt, PromptPrefix};
use crate::ids::{CallKey, CellId, ContentHash, InstanceId, MemberId, SweepId};
use crate::ledger::Purpose;
use crate::method::{CallRole, MethodSpec, ProgramOutcome, Scope, Solution, Step, Task};
use crate::money::{Service, Usd};
use crate::notes::Notes;
use crate::reply::Reply;

/// A model's place in a sweep's list of lanes. Each lane has its own queues, so none holds up another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LaneId(pub usize);

/// All that a worker needs to run a cell's method.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CellPlan {
    pub id: CellId,
    pub strategy: MethodSpec,
    pub benchmark_kind: Option<String>,
    /// The hash of the method's settings and templates, which a worker of another release would not match.
    pub method: ContentHash,
    pub solver: LaneId,
    pub judge: LaneId,
}

impl CellPlan {
    /// Names the lane whose queue carries its instances: its model's, unless it needs an environment or Python.
    pub fn instance_lane(&self) -> LaneId {
        let python = self.strategy.python.as_ref().map(|function| function.lane);
        self.strategy.episode.as_ref().map(|plan| plan.lane).or(python).unwrap_or(self.solver)
    }
}

/// One question for one cell. It never holds the gold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstanceJob {
    pub id: InstanceId,
    pub cell: Arc<CellPlan>,
    pub task: Task,
    /// The columns of the item's row that its model is sent, where that is an application.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<Arc<serde_json::Value>>,
    /// The seed, run and freshness of its calls.
    pub draw: Draw,
    /// Under a budget, what an episode may spend before it waits for others that have spent more than theirs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowance: Option<Usd>,
}

/// Something whose result is stored under its key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Model(Prompt),
    Program(String),
    /// Its outcome is stored as a program's is.
    Tests(crate::code_test::CodeTest),
    /// A step of a Python scorer. Its result may depend on a worker's packages, so it is announced and never stored.
    Python(crate::python::PythonStep),
}

/// One model call, pairwise comparison or program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallJob {
    pub key: CallKey,
    pub work: Work,
    pub cell: CellId,
    pub instance: InstanceId,
    pub purpose: Purpose,
    pub reply_to: MemberId,
    /// It looked lost and was published again, so another worker may have used up its retries.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_copy: bool,
}

/// What a store keeps under a call's key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub content: Content,
    /// The instance whose job made the call, and what that was billed.
    pub asked_by: InstanceId,
    pub billed: Usd,
    pub service: Service,
    pub worker: MemberId,
    #[serde(default)]
    pub origin: Origin,
}

/// Where and when a stored reply was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The sweep that paid for it. Format 1 did not record that.
    pub sweep: Option<SweepId>,
    /// From sending the request that was answered to the end of its reply. Batches and earlier formats have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency_micros: Option<u64>,
    /// To the second. The store keeps this beside the record, and fills it in when the record is read.
    #[serde(skip)]
    pub stored_at: Option<jiff::Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "nearly every record is a model's")]
pub enum Content {
    /// `prompt` is as it was sent: without a temperature, where the model turned out to refuse one.
    Model {
        prompt: Prompt,
        reply: Reply,
    },
    Program {
        source: String,
        outcome: ProgramOutcome,
    },
}

/// Why an instance stopped short of a solution.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    /// A call could not be made. This is the instance's result.
    Failed(String),
    /// It gives up its slot, and is run again from the top later.
    Parked(Parking),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parking {
    /// The sweep is stopping.
    Closed,
    /// A call of this worst case does not fit, and nothing is left to settle.
    Budget(Usd),
    /// Its calls are in a batch that has not ended.
    Batch(LaneId),
    Blocked(Block),
}

/// A provider will take no more calls until the user acts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub lane: LaneId,
    pub kind: BlockKind,
    pub reason: String,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlockKind {
    /// A spent quota or a rejected key, which holds for all the provider's models.
    Account,
    /// The provider cannot be reached, or refuses this model or its settings.
    Setup,
    /// The provider answers with nothing but errors.
    Outage,
    /// The server answers, but not with what the sweep needs.
    Unsupported,
}

/// Tells a waiting worker what became of a call. It may be lost; only `Stored` can be found out otherwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Announcement {
    /// The `run` whose job it was.
    pub run: MemberId,
    pub key: CallKey,
    pub outcome: Result<Answer, Halt>,
}

/// The part of a record that a method reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Reply(Box<Reply>),
    Program(ProgramOutcome),
    /// Another reply was stored first: read that one.
    InStore,
    /// The model refuses the call's sampling settings. Ask again without them, under the key of what is then sent.
    SamplingRefused(crate::call::RefusedSampling),
}

impl Content {
    /// Says whether other calls may hold its long text too. A reply to a short prompt is new text.
    pub fn may_repeat_text(&self) -> bool {
        match self {
            Self::Model { prompt, .. } => prompt.bytes() >= crate::long_text::MIN_LONG_STRING_BYTES,
            Self::Program { .. } => true,
        }
    }

    /// Makes what a trace holds: the whole prompt, without the hints that only its sending needed.
    pub fn with_prefix(mut self, prefix: Option<PromptPrefix>) -> Self {
        if let Self::Model { prompt, .. } = &mut self {
            prompt.continuity = Default::default();
            prefix.into_iter().for_each(|prefix| prompt.set_prefix(prefix));
        }
        self
    }

    pub fn reply_mut(&mut self) -> Option<&mut Reply> {
        if let Self::Model { reply, .. } = self { Some(reply) } else { None }
    }

    pub fn answer(&self) -> Answer {
        match self {
            Self::Model { reply, .. } => Answer::Reply(reply.clone().into()),
            Self::Program { outcome, .. } => Answer::Program(outcome.clone()),
        }
    }
}

/// A call in a result. It is named by its key, since a whole trace can pass the broker's limit on a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallRef {
    pub step: Step,
    pub key: CallKey,
    pub wave: u32,
    pub role: CallRole,
    pub scope: Scope,
    /// The model that answered, or the lane of programs.
    pub lane: LaneId,
    /// What its record leaves out of its prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<PromptPrefix>,
}

/// Names the text of a stored reply.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplyRef {
    pub key: CallKey,
    /// Shows up another reply, which a store that has lost its data may hold under the same key.
    pub bytes: usize,
}

/// What a worker tells the coordinator of an instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstanceReport {
    pub id: InstanceId,
    pub outcome: Result<Solution, Halt>,
    /// The reply that is the solution's text, which is then left out, since the store has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub solution_reply: Option<ReplyRef>,
    pub notes: Notes,
    /// The calls that were answered, in the order in which the method asked.
    pub calls: Vec<CallRef>,
    pub seconds: f64,
}

impl InstanceReport {
    /// Reports on an instance that made no call.
    pub fn without_calls(id: InstanceId, outcome: Result<Solution, Halt>) -> Self {
        Self { id, outcome, solution_reply: None, notes: Notes::default(), calls: Vec::new(), seconds: 0.0 }
    }

    /// Reports on an instance that stopped before it made any call.
    pub fn halted(id: InstanceId, halt: Halt) -> Self {
        Self::without_calls(id, Err(halt))
    }

    /// Puts back a solution's text from the records of its calls. Gives `None` if they no longer hold that reply.
    pub fn restore_solution(&mut self, records: &[Record]) -> Option<()> {
        if let (Some(ReplyRef { key, bytes }), Ok(solution)) = (self.solution_reply.take(), &mut self.outcome)
        {
            let (_, record) = self.calls.iter().zip(records).find(|(call, _)| call.key == key)?;
            let Content::Model { reply, .. } = &record.content else { return None };
            solution.text = Some(reply.text()).filter(|text| text.len() == bytes)?.into();
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reply::Finish;

    #[test]
    fn a_solution_is_restored_only_from_the_reply_that_it_was() {
        let (id, key) = (InstanceId::of(&1), CallKey::of(&2));
        let (step, role, scope) = (Step::named("solve"), CallRole::Solver, Scope::Instance);
        let report = InstanceReport {
            solution_reply: Some(ReplyRef { key, bytes: 5 }),
            calls: vec![CallRef { step, key, wave: 0, role, scope, lane: LaneId(0), prefix: None }],
            ..InstanceReport::without_calls(id, Ok(Solution::default()))
        };
        let restored_from = |stored: &str| {
            let content =
                Content::Model { prompt: Prompt::of_user("?"), reply: Reply::new(stored, Finish::Complete) };
            let (worker, origin) = (MemberId::random(), Origin::default());
            let record =
                Record { content, asked_by: id, billed: Usd::ZERO, service: Service::Live, worker, origin };
            let mut report = report.clone();
            report.restore_solution(&[record]).map(|()| report.outcome.unwrap().text)
        };
        assert_eq!(restored_from("first").as_deref(), Some("first"));
        assert_eq!(restored_from("second"), None);
    }
}
