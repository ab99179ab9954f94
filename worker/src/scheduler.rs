//! Answers what a method or a scorer asks for, wave by wave, with jobs.

use std::sync::Arc;

use evalmill_core::call::{Draw, Prompt};
use evalmill_core::ids::{CallKey, CellId, InstanceId};
use evalmill_core::inability::is_context_full;
use evalmill_core::job::{Answer, CallJob, CallRef, Halt, LaneId, Work};
use evalmill_core::ledger::Purpose;
use evalmill_core::notes::FailedCall;
use evalmill_core::provider::Model;
use evalmill_shared::member::{Lane, RunDescriptor};
use evalmill_strategies::{
    Ask, CallRole, Execution, ExecutionStep, Finish, Notes, ProgramOutcome, Reply, Response, Scope, Step,
};
use futures::future::join_all;

use crate::Caller;
use crate::allowance::EpisodeAllowance;
use crate::cache_scope::cache_scopes;
use crate::caller::CallResult;
use crate::caps::CutOffAttempt;
use crate::earlier_calls::EarlierCalls;
use crate::environment::Environments;
use crate::files::FileExchange;
use crate::python::InterpreterSession;
use crate::sampling::Resender;
use crate::sandbox::SOURCES_HASH;

/// Makes the calls of one instance.
pub struct CallScheduler<'a> {
    pub caller: &'a Caller,
    pub descriptor: &'a RunDescriptor,
    /// The cell that pays.
    pub cell: CellId,
    pub instance: InstanceId,
    /// Its `sample` is added to each request's, so that a second try gets new replies.
    pub draw: Draw,
    pub solver: LaneId,
    /// The columns of the item's row that the solver is sent, where it is an application.
    pub row: Option<Arc<serde_json::Value>>,
    pub judge: LaneId,
    /// Its calls are a scorer's, and so no part of the method's cost.
    pub is_grading: bool,
}

/// What the worker that runs an instance holds for it between two waves.
#[derive(Default)]
pub(crate) struct LocalState<'a> {
    /// With this, the steps of a Python method stay on this worker, whose interpreter keeps it waiting.
    pub python: Option<InterpreterSession<'a>>,
    pub environments: Option<Environments<'a>>,
    pub allowance: Option<EpisodeAllowance<'a>>,
    pub earlier: EarlierCalls,
}

/// One call of a wave.
struct WaveCall {
    /// What the trace will say of it. Its key is set once it is answered.
    traced: CallRef,
    job: CallJob,
    repeat: u32,
}

impl WaveCall {
    /// Describes it for the notes of the instance that it has failed.
    fn failed(&self) -> FailedCall {
        let sent = match &self.job.work {
            Work::Model(prompt) => prompt.last_text(),
            Work::Program(source) => source.into(),
            Work::Tests(test) => test.listing().into(),
            Work::Python(step) => step.call.function.as_str().into(),
        };
        FailedCall::new(self.traced.step.to_string(), &sent)
    }
}

impl CallScheduler<'_> {
    /// Runs async code to its end. `calls` gains those that were answered, even if it halts.
    pub async fn finish<T>(
        &self,
        execution: Execution<'_, T>,
        calls: &mut Vec<CallRef>,
    ) -> Result<(T, Notes), Halt> {
        let mut notes = Notes::default();
        Ok((self.finish_with_notes(execution, &mut LocalState::default(), calls, &mut notes).await?, notes))
    }

    /// Runs async code to its end, as [`Self::finish`] does.
    ///
    /// `notes` becomes the code's own if it ends, and names the call if one fails.
    pub(crate) async fn finish_with_notes<T>(
        &self,
        mut execution: Execution<'_, T>,
        local: &mut LocalState<'_>,
        calls: &mut Vec<CallRef>,
        notes: &mut Notes,
    ) -> Result<T, Halt> {
        let mut wave = 0;
        loop {
            match execution.advance() {
                ExecutionStep::Wave(asks) => {
                    if let (Some(session), [(_, Ask::Python(step))]) = (&local.python, &asks[..]) {
                        let report = Box::pin(session.step(step)).await?;
                        execution.give(vec![Response::Program(Box::pin(self.with_files_kept(report)).await)]);
                        continue;
                    }
                    // Tools run here and in order. Their answers keep their places among those of the jobs.
                    let (mut answers, mut for_jobs) = (Vec::new(), Vec::new());
                    for (step, ask) in asks {
                        match (ask, &mut local.environments) {
                            (Ask::Environment(ask), Some(environments)) => {
                                answers.push(Some(Response::Environment(
                                    Box::pin(environments.answer(ask)).await?,
                                )));
                            }
                            (ask, _) => {
                                answers.push(None);
                                for_jobs.push((step, ask));
                            }
                        }
                    }
                    let mut of_jobs = Vec::new().into_iter();
                    if !for_jobs.is_empty() {
                        of_jobs = self.answer(wave, for_jobs, local, calls, notes).await?.into_iter();
                        wave += 1;
                    }
                    execution
                        .give(answers.into_iter().filter_map(|it| it.or_else(|| of_jobs.next())).collect());
                }
                ExecutionStep::Done(value, taken) => {
                    *notes = taken;
                    return Ok(value);
                }
            }
        }
    }

    /// Makes all the calls of one wave at once. Only an episode has an `allowance`.
    async fn answer(
        &self,
        wave: u32,
        asks: Vec<(Step, Ask)>,
        LocalState { allowance, earlier, .. }: &mut LocalState<'_>,
        calls: &mut Vec<CallRef>,
        notes: &mut Notes,
    ) -> Result<Vec<Response>, Halt> {
        if let Some(allowance) = allowance {
            allowance.wait_for_turn().await;
        }
        earlier.begin_wave();
        let mut wave_calls = Vec::with_capacity(asks.len());
        for (step, ask) in asks {
            let (role, scope, repeat) = match &ask {
                Ask::Model(request) => (request.role, request.scope, request.repeat),
                _ => (CallRole::Solver, Scope::Instance, 0),
            };
            let (lane, mut job) = self.job(ask)?;
            let prefix =
                if let Work::Model(prompt) = &mut job.work { earlier.relate(lane, prompt) } else { None };
            let traced = CallRef { step, key: job.key, wave, role, scope, lane, prefix };
            wave_calls.push(WaveCall { traced, job, repeat });
        }
        let mut outcomes = self.send(&mut wave_calls, calls).await;
        for (WaveCall { traced, job, .. }, outcome) in wave_calls.iter().zip(&mut outcomes) {
            match (&job.work, &mut *outcome) {
                (Work::Python(_), Ok(Answer::Program(report))) => {
                    *report = Box::pin(self.with_files_kept(report.clone())).await;
                }
                (work, Ok(answer)) => {
                    if let (Work::Model(prompt), Answer::Reply(reply)) = (work, answer) {
                        earlier.answered(traced.lane, job.key, prompt, reply);
                        if let (Some(allowance), Some(model)) = (allowance.as_mut(), self.model(traced.lane))
                        {
                            allowance.charge(model, reply);
                        }
                    }
                    calls.push(CallRef { key: job.key, ..traced.clone() });
                }
                // The episode ends there, and its state is scored.
                (_, Err(Halt::Failed(reason))) if allowance.is_some() && is_context_full(reason) => {
                    *outcome = Ok(Answer::Reply(Reply::new("", Finish::ContextFull).into()));
                }
                // With these words in front, it does not count against the agent.
                (_, Err(Halt::Failed(reason))) if job.purpose == Purpose::User => {
                    reason.insert_str(0, "the simulated user: ");
                }
                (_, Err(_)) => {}
            }
        }
        // A failure would only come again, so it counts for more than a reason to park.
        for (call, outcome) in wave_calls.iter().zip(&outcomes) {
            if let Err(failure @ Halt::Failed(_)) = outcome {
                notes.failed_call = Some(call.failed());
                return Err(failure.clone());
            }
        }
        outcomes.into_iter().map(|outcome| outcome.map(Response::from)).collect()
    }

    /// Sends a wave's jobs together, and then again each one whose settings are refused or whose reply is cut off.
    /// `calls` gains the attempts that were cut off.
    async fn send(&self, wave: &mut [WaveCall], calls: &mut Vec<CallRef>) -> Vec<CallResult> {
        fn jobs(wave: &[WaveCall]) -> Vec<(LaneId, &CallJob)> {
            wave.iter().map(|call| (call.traced.lane, &call.job)).collect()
        }
        let Self { caller, descriptor, .. } = *self;
        let scopes = match cache_scopes(caller, descriptor, &jobs(wave)).await {
            Ok(scopes) => scopes,
            Err(halt) => return vec![Err(halt); wave.len()],
        };
        wave.iter_mut().for_each(|call| call.job.key = call.job.key.within(scopes[&call.traced.lane]));
        let outcomes = caller.ask(descriptor, &jobs(wave)).await;
        let resent = wave.iter_mut().zip(outcomes).map(|(WaveCall { traced, job, repeat }, outcome)| {
            let (lane, cache_scope, repeat) = (traced.lane, scopes[&traced.lane], *repeat);
            async move {
                let Some(Model { settings: model, .. }) = self.model(lane) else {
                    return (outcome, Vec::new());
                };
                Resender { caller, descriptor, lane, model, cache_scope, repeat }
                    .until_whole(job, outcome)
                    .await
            }
        });
        let (outcomes, cut_off): (Vec<_>, Vec<_>) = join_all(resent).await.into_iter().unzip();
        for (WaveCall { traced, .. }, attempts) in wave.iter().zip(cut_off) {
            calls.extend(attempts.into_iter().map(|CutOffAttempt { key, cap }| CallRef {
                step: traced.step.then(&format!("cut off at {cap}")),
                key,
                ..traced.clone()
            }));
        }
        outcomes
    }

    fn model(&self, lane: LaneId) -> Option<&Model> {
        self.descriptor.lane(lane).and_then(Lane::model)
    }

    /// Hands in the files that a step of Python code has made, and gives its report with their marks.
    async fn with_files_kept(&self, report: ProgramOutcome) -> ProgramOutcome {
        let ProgramOutcome::Answer(report) = report else { return report };
        let files = FileExchange { store: &*self.caller.services.store, sweep: self.descriptor.sweep };
        match files.hand_in(report).await {
            Ok(report) => ProgramOutcome::Answer(report),
            Err(problem) => {
                ProgramOutcome::Failed(format!("a file that Python made {problem}; {}", problem.remedy))
            }
        }
    }

    fn job(&self, ask: Ask) -> Result<(LaneId, CallJob), Halt> {
        let no_lane = || Halt::Failed("the job names a model that its sweep does not have".into());
        let (lane, key, work, purpose) = match ask {
            Ask::Model(mut request) => {
                request.sample += self.draw.sample;
                let lane = request.model.unwrap_or(if request.role == CallRole::Solver {
                    self.solver
                } else {
                    self.judge
                });
                let purpose = match request.role {
                    CallRole::Comparison => Purpose::Comparison,
                    CallRole::User => Purpose::User,
                    CallRole::Solver | CallRole::Judge => Purpose::Method,
                };
                let model = self.model(lane).ok_or_else(no_lane)?;
                let mut prompt = Prompt::new(request, &model.settings, self.draw);
                prompt.row = self.row.clone().filter(|_| lane == self.solver);
                (lane, prompt.key(&model.settings), Work::Model(prompt), purpose)
            }
            Ask::Environment(_) => {
                return Err(Halt::Failed("the job calls a tool outside an episode".into()));
            }
            Ask::Python(step) => {
                (step.lane, CallKey::of(&("python", &step)), Work::Python(step), Purpose::Method)
            }
            Ask::Tests(test) => {
                let key = CallKey::of(&("tests", *SOURCES_HASH, &test, self.draw.fresh));
                (self.descriptor.programs().ok_or_else(no_lane)?, key, Work::Tests(test), Purpose::Method)
            }
            Ask::Program(source) => {
                let key = CallKey::of(&("program", &source, self.draw.fresh));
                (self.descriptor.programs().ok_or_else(no_lane)?, key, Work::Program(source), Purpose::Method)
            }
        };
        let purpose = if self.is_grading { Purpose::Grading } else { purpose };
        Ok((
            lane,
            CallJob {
                key,
                work,
                cell: self.cell,
                instance: self.instance,
                purpose,
                reply_to: self.caller.me,
                is_copy: false,
            },
        ))
    }
}
