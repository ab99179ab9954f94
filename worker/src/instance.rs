//! Runs one instance: a method on a question, wave by wave.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use evalmill_base::call::Prompt;
use evalmill_base::ids::{CallKey, CellId, ContentHash};
use evalmill_base::job::{
    Answer, Block, BlockKind, CallJob, CallRef, CellPlan, Halt, InstanceJob, InstanceReport, LaneId, Parking,
    Work,
};
use evalmill_base::ledger::Purpose;
use evalmill_base::locks::lock;
use evalmill_shared::member::{Lane, RunDescriptor};
use evalmill_strategies::method_hash;
use evalmill_strategies::{Ask, Given, Notes, Progress, Reply, Role, Run, Scope, Solution, Strategy};
use futures::FutureExt;

use crate::Caller;

/// Runs the instances of one sweep.
pub struct Instances {
    pub descriptor: Arc<RunDescriptor>,
    pub caller: Arc<Caller>,
    pub strategies: Mutex<HashMap<CellId, Arc<dyn Strategy>>>,
}

impl Instances {
    pub async fn run(&self, job: InstanceJob) -> InstanceReport {
        let (started, mut calls, mut notes) = (Instant::now(), Vec::new(), Notes::default());
        let solved = AssertUnwindSafe(self.solve(&job, &mut calls, &mut notes)).catch_unwind().await;
        let outcome = solved
            .unwrap_or_else(|_| Err(Halt::Failed("the method crashed, which is a bug in evalmill".into())));
        InstanceReport { id: job.id, outcome, notes, calls, seconds: started.elapsed().as_secs_f64() }
    }

    async fn solve(
        &self,
        job: &InstanceJob,
        trace: &mut Vec<CallRef>,
        notes: &mut Notes,
    ) -> Result<Solution, Halt> {
        // From the question and not its id, which changes when a row is added above it.
        let seed = ContentHash::of(&(job.draw.seed, job.draw.run, &job.task.question.text));
        let mut run =
            Run::new(self.strategy(&job.cell)?, job.task.clone(), u64::from_le_bytes(*seed.bytes()));
        for wave in 0.. {
            let asks = match run.advance() {
                Progress::Wave(asks) => asks,
                Progress::Done(solution, taken) => {
                    *notes = taken;
                    return solution.map_err(|fault| Halt::Failed(fault.0));
                }
            };
            let (mut named, mut calls) = (Vec::new(), Vec::new());
            for (step, ask) in asks {
                let (role, scope) = match &ask {
                    Ask::Model(request) => (request.role, request.scope),
                    Ask::Program(_) => (Role::Solver, Scope::Instance),
                };
                let (lane, call) = self.call(job, ask)?;
                named.push(CallRef { step, key: call.key, wave, role, scope });
                calls.push((lane, call));
            }
            let outcomes = self.caller.ask(&self.descriptor, calls).await;
            trace.extend(
                named.into_iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok()).map(|(call, _)| call),
            );
            // A failure would only come again, so it counts for more than a reason to park.
            if let Some(Err(failure)) =
                outcomes.iter().find(|outcome| matches!(outcome, Err(Halt::Failed(_))))
            {
                return Err(failure.clone());
            }
            run.give(outcomes.into_iter().map(|outcome| outcome.map(given)).collect::<Result<_, _>>()?);
        }
        unreachable!("a method ends long before its waves can be counted no more")
    }

    fn call(&self, job: &InstanceJob, ask: Ask) -> Result<(LaneId, CallJob), Halt> {
        let no_lane = || Halt::Failed("the job names a model that its sweep does not have".into());
        let (lane, key, work, purpose) = match ask {
            Ask::Model(request) => {
                let lane = if request.role == Role::Solver { job.cell.solver } else { job.cell.judge };
                let purpose =
                    if request.role == Role::Comparison { Purpose::Comparison } else { Purpose::Method };
                let model = self.descriptor.lane(lane).and_then(Lane::model).ok_or_else(no_lane)?;
                let prompt = Prompt::new(request, &model.settings, job.draw);
                (lane, prompt.key(&model.settings), Work::Model(prompt), purpose)
            }
            Ask::Program(source) => {
                let key = CallKey::of(&("program", &source, job.draw.fresh));
                (self.descriptor.programs().ok_or_else(no_lane)?, key, Work::Program(source), Purpose::Method)
            }
        };
        Ok((
            lane,
            CallJob { key, work, cell: job.cell.id, instance: job.id, purpose, reply_to: self.caller.me },
        ))
    }

    fn strategy(&self, cell: &CellPlan) -> Result<Arc<dyn Strategy>, Halt> {
        if let Some(strategy) = lock(&self.strategies).get(&cell.id) {
            return Ok(strategy.clone());
        }
        let built = evalmill_strategies::build(&cell.strategy, cell.benchmark_kind.as_deref()).ok();
        let Some(built) = built.filter(|built| method_hash(&cell.strategy.name, built) == cell.method) else {
            return Err(Halt::Parked(Parking::Blocked(Block {
                lane: cell.solver,
                kind: BlockKind::Setup,
                reason: format!(
                    "worker {} has other prompts or settings for `{}`",
                    self.caller.me, cell.strategy.name
                ),
                remedy: "run the same release of evalmill on every machine".into(),
            })));
        };
        lock(&self.strategies).insert(cell.id, built.strategy.clone());
        Ok(built.strategy)
    }
}

fn given(answer: Answer) -> Given {
    match answer {
        Answer::Reply { text, finish } => Given::Reply(Reply { text, finish }),
        Answer::Program(outcome) => Given::Program(outcome),
        Answer::InStore => unreachable!("the caller reads the store itself"),
    }
}
