//! A user's Python class as an environment.
//!
//! It takes orders as a Python method takes replies, so an interpreter that is lost is replaced in the same way.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use evalmill_core::episode::Side;
use evalmill_core::ids::ContentHash;
use evalmill_core::job::{Halt, LaneId};
use evalmill_core::message::Tool;
use evalmill_core::notes::Notes;
use evalmill_core::python::{FunctionKind, PythonAnswer, PythonCall, PythonStep};
use evalmill_strategies::{AnswerFormat, ProgramOutcome, Question};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Environment, EpisodeStart, ToolOutput, with_files_kept};
use crate::lease_client::LeaseClient;
use crate::python::{InterpreterSession, PythonRunner};

pub struct PythonEnvironment<'a> {
    session: InterpreterSession<'a>,
    client: &'a LeaseClient,
    /// Holds every order so far.
    step: PythonStep,
    tools: Arc<[Tool]>,
    notes: Notes,
}

#[derive(Deserialize)]
struct OrderReport<T> {
    progress: OrderOutcome<T>,
    printed: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OrderOutcome<T> {
    Gave(T),
    Failed(String),
}

impl<'a> PythonEnvironment<'a> {
    pub(super) async fn open(
        runner: &'a PythonRunner,
        client: &'a LeaseClient,
        lane: LaneId,
        class: &str,
        start: &EpisodeStart<'_>,
    ) -> Result<Self, Halt> {
        let call = PythonCall {
            function: class.into(),
            kind: FunctionKind::Environment,
            seed: start.seed,
            question: Question::new("", AnswerFormat::Open),
            conversation: Default::default(),
            tools: Arc::default(),
            context_parameter: None,
            question_parameter: None,
            arguments: BTreeMap::from([("row".into(), start.row.clone())]),
        };
        let step = PythonStep { lane, call: call.into(), waves: Vec::new() };
        let mut opened =
            Self { session: runner.session(), client, step, tools: Arc::default(), notes: Notes::default() };
        opened.tools = opened.order(None).await?;
        Ok(opened)
    }

    /// Carries out an order. With none, it makes the object and lists its tools.
    async fn order<T: DeserializeOwned>(&mut self, order: Option<PythonAnswer>) -> Result<T, Halt> {
        self.step.waves.extend(order.map(|order| Arc::from([order])));
        let report = match self.session.step(&self.step).await? {
            ProgramOutcome::Answer(report) => serde_json::from_str(&report),
            ProgramOutcome::Failed(reason) => return Err(Halt::Failed(reason)),
        };
        let OrderReport { progress, printed } = report
            .map_err(|error| Halt::Failed(format!("the interpreter's report cannot be read: {error}")))?;
        self.notes.print(&printed);
        match progress {
            OrderOutcome::Gave(value) => Ok(value),
            OrderOutcome::Failed(reason) => Err(Halt::Failed(reason)),
        }
    }
}

#[async_trait]
impl Environment for PythonEnvironment<'_> {
    fn tools(&self, side: Side) -> Arc<[Tool]> {
        if side == Side::Agent { self.tools.clone() } else { Arc::default() }
    }

    async fn call(&mut self, _: Side, name: &str, arguments: Map<String, Value>) -> Result<ToolOutput, Halt> {
        let output = self.order(Some(PythonAnswer::RunTool { name: name.into(), arguments })).await?;
        with_files_kept(self.client, output).await
    }

    fn printed(&self) -> &str {
        &self.notes.printed
    }

    async fn fingerprint(&mut self) -> Result<Option<ContentHash>, Halt> {
        let digest: Option<String> = self.order(Some(PythonAnswer::GiveFingerprint)).await?;
        Ok(digest.map(|digest| ContentHash::of(&digest)))
    }

    async fn state(&mut self) -> Result<Option<Value>, Halt> {
        self.order(Some(PythonAnswer::GiveState)).await
    }
}
