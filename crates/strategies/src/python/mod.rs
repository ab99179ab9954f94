//! Runs a user's Python function over a [`Context`], as a method or for a scorer.
//!
//! The function itself runs in a worker's interpreter. Each step of it is one more thing that is asked of the
//! context, and what the step asks for in turn becomes ordinary calls.

mod messages;
mod requests;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use evalmill_answers::Question;
use evalmill_core::conversation::Conversation;
use evalmill_core::episode::EpisodeEnding;
use evalmill_core::message::Message;
use evalmill_core::python::{FunctionKind, Input, PythonAnswer, PythonCall, PythonFunction, PythonStep};
use futures::future::join_all;
use rand::Rng;
use serde::Deserialize;
use serde_json::Value;

use self::messages::{Assembler, ChatMessage};
use self::requests::{Asker, PythonRequest};
use crate::episode::{Agent, Episode, Interruption};
use crate::setup::Setup;
use crate::{
    CallEstimate, Context, DefaultsSource, Fault, Finish, Method, MethodSpec, ProgramOutcome, Reply,
    Solution, SpecError, Step, Task,
};

/// The key of a strategy's entry that limits the requests of one instance.
pub const MAX_CALLS: &str = "max_calls";
const DEFAULT_MAX_CALLS: usize = 1_000;
/// Stands in for the calls of one instance, to pace a sweep until some have been measured.
const ASSUMED_CALLS: u32 = 3;

/// A Python function, with all that its requests need.
pub struct PythonCode {
    pub function: PythonFunction,
    /// Holds the templates of its selections.
    prompts: MethodSpec,
    max_calls: usize,
    /// For a call to the model under test that names no temperature.
    answer_temperature: f64,
}

/// What an interpreter reports of one step.
#[derive(Deserialize)]
struct StepReport {
    progress: StepProgress,
    printed: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum StepProgress {
    Wave(Vec<PythonRequest>),
    Returned(Value),
    Failed(String),
}

/// What a function returned, and the answers that it had been given.
pub struct Returned {
    pub value: Value,
    waves: Vec<Arc<[PythonAnswer]>>,
}

impl PythonCode {
    pub fn of_scorer(function: PythonFunction, defaults: DefaultsSource) -> Self {
        let prompts = MethodSpec { defaults, ..MethodSpec::default() };
        Self { function, prompts, max_calls: DEFAULT_MAX_CALLS, answer_temperature: 0.0 }
    }

    /// Calls the function, and answers what it asks for until it returns.
    pub async fn call(
        &self,
        ctx: &Context,
        kind: FunctionKind,
        (question, conversation): (&Question, &Conversation),
        arguments: BTreeMap<String, Value>,
    ) -> Result<Returned, Fault> {
        self.call_within(None, ctx, kind, (question, conversation), arguments).await.map_err(|interruption| {
            match interruption {
                Interruption::Fault(fault) => fault,
                Interruption::Ended(_) => unreachable!("only an episode ends"),
            }
        })
    }

    /// Does the same, with the tools and the limits of an episode if there is one.
    async fn call_within(
        &self,
        episode: Option<&Episode<'_>>,
        ctx: &Context,
        kind: FunctionKind,
        (question, conversation): (&Question, &Conversation),
        arguments: BTreeMap<String, Value>,
    ) -> Result<Returned, Interruption> {
        let name = &self.function.name;
        let call = Arc::new(PythonCall {
            function: name.clone(),
            kind,
            seed: ctx.rng(&ctx.traced(&Step::named("python"))).next_u64(),
            question: question.clone(),
            conversation: conversation.clone(),
            tools: episode.map_or(&conversation.tools, |episode| &episode.tools).clone(),
            context_parameter: self.function.parameter_for(Input::Ctx).cloned(),
            question_parameter: self.function.parameter_for(Input::Question).cloned(),
            arguments,
        });
        let asker = Asker { ctx, code: self, call: &call, episode };
        let (mut waves, mut asked, mut assembler) = (Vec::new(), 0, Assembler::new(&call));
        loop {
            let step = PythonStep { lane: self.function.lane, call: call.clone(), waves: waves.clone() };
            let requests = match read(ctx, ctx.run_python(step).await)? {
                StepProgress::Wave(requests) if !requests.is_empty() => requests,
                StepProgress::Wave(_) => {
                    return Err(Fault(format!("`{name}` waits, and has asked for nothing")).into());
                }
                StepProgress::Returned(value) => return Ok(Returned { value, waves }),
                StepProgress::Failed(reason) => return Err(Fault(reason).into()),
            };
            if asked + requests.len() > self.max_calls {
                let remedy = match kind {
                    FunctionKind::Method => format!(", or raise `{MAX_CALLS}` in its strategy's entry"),
                    FunctionKind::Scorer | FunctionKind::Environment => String::new(),
                };
                let most = self.max_calls;
                return Err(Fault(format!(
                    "`{name}` was cut off at {most} calls for one item; end its loop{remedy}"
                ))
                .into());
            }
            let mut pending = Vec::new();
            for mut request in requests {
                request.assemble(&mut assembler)?;
                pending.push(request.answer(&asker, asked));
                asked += 1;
            }
            let answers: Arc<[_]> = join_all(pending).await.into_iter().collect::<Result<_, _>>()?;
            assembler.remember(&answers);
            waves.push(answers);
        }
    }
}

/// Reads an interpreter's report, and notes what was printed.
fn read(ctx: &Context, outcome: ProgramOutcome) -> Result<StepProgress, Fault> {
    let report = match outcome {
        ProgramOutcome::Answer(report) => report,
        ProgramOutcome::Failed(reason) => return Err(Fault(reason)),
    };
    let StepReport { progress, printed } = serde_json::from_str(&report)
        .map_err(|error| Fault(format!("the interpreter's report cannot be read: {error}")))?;
    ctx.note(|notes| notes.print(&printed));
    Ok(progress)
}

pub(crate) struct PythonMethod {
    code: PythonCode,
    arguments: BTreeMap<String, Value>,
}

/// Builds the method of a spec, whose parameters have been checked against the function's signature.
pub(crate) fn build(
    setup: &mut Setup,
    spec: &MethodSpec,
    function: &PythonFunction,
) -> Result<Arc<PythonMethod>, SpecError> {
    let mut arguments = spec.params.clone();
    arguments.remove(MAX_CALLS);
    for (key, value) in function.defaults.iter().chain(&arguments) {
        setup.params.resolve(key, value.clone());
    }
    let max_calls = setup.params.count(MAX_CALLS, 1..=100_000, DEFAULT_MAX_CALLS)?;
    // Raising the limit must not start the cell anew.
    setup.params.resolve(MAX_CALLS, Value::Null);
    setup.judges = true;
    setup.depend_on(&spec.name, function.hash);
    // It may select, so these are checked now, and are part of its cell.
    setup.template("duel.jinja")?;
    setup.template("listwise.jinja")?;
    // No parameter of a Python function can have this name.
    let answer_temperature =
        setup.params.optional("ask.temperature", setup.answer_temperature(), |params, key, default| {
            params.number(key, 0.0..=2.0, default)
        })?;
    let code =
        PythonCode { function: function.clone(), prompts: spec.clone(), max_calls, answer_temperature };
    Ok(Arc::new(PythonMethod { code, arguments }))
}

impl PythonMethod {
    /// Reads what the function returned as the reply that it hands on.
    fn reply_from(&self, Returned { value, waves }: Returned) -> Result<Reply, Fault> {
        let message = ChatMessage::deserialize(value)
            .map_err(|_| Fault(format!("`{}` returned no text", self.code.function.name)))?
            .into_message();
        // A reply that is handed on keeps its ending, so that a token cap that is too low shows in the report.
        let same = waves.iter().flat_map(|wave| wave.iter()).rev().find_map(|answer| match answer {
            PythonAnswer::Reply(reply) if is_handed_on(reply, &message) => Some(reply.finish),
            _ => None,
        });
        Ok(Reply { message, ..Reply::new("", same.unwrap_or(Finish::Complete)) })
    }
}

fn is_handed_on(reply: &Reply, returned: &Message) -> bool {
    let (own, theirs) = (reply.tool_calls(), returned.tool_calls());
    reply.text().trim() == returned.text().trim()
        && own.map(|call| &call.arguments).eq(theirs.map(|call| &call.arguments))
}

/// In an episode, the function is called for each message of the user's.
#[async_trait]
impl Agent for PythonMethod {
    async fn reply(&self, episode: &Episode<'_>) -> Result<Reply, Interruption> {
        let (messages, Task { question, conversation, .. }) = (episode.messages(), episode.task);
        let text = messages.last().map(|last| last.text().into()).unwrap_or_default();
        let (system, history) = (conversation.system.clone(), messages.before_last().clone());
        let item = (
            &Question { text, ..question.clone() },
            &Conversation { system, history, ..Conversation::default() },
        );
        episode.enter_turn();
        let arguments = self.arguments.clone();
        let reply = self.reply_from(
            self.code.call_within(Some(episode), episode.ctx, FunctionKind::Method, item, arguments).await?,
        )?;
        if reply.finish == Finish::ContextFull {
            return Err(EpisodeEnding::ContextFull.into());
        }
        // Calls that it did not run have no results, and so cannot stay in the conversation.
        Ok(Reply::new(reply.text(), reply.finish))
    }

    fn turn_estimate(&self) -> CallEstimate {
        CallEstimate::ONE_CALL
    }
}

#[async_trait]
impl Method for PythonMethod {
    async fn solve(&self, ctx: &Context, task: &Task) -> Result<Solution, Fault> {
        let item = (&task.question, &task.conversation);
        let reply =
            self.reply_from(self.code.call(ctx, FunctionKind::Method, item, self.arguments.clone()).await?)?;
        Ok(Solution::of_message(&reply.message, reply.finish))
    }

    fn estimate(&self) -> CallEstimate {
        let most = self.code.max_calls as u32;
        let typical = ASSUMED_CALLS.min(most);
        CallEstimate::in_a_row(0, typical, most)
    }
}
