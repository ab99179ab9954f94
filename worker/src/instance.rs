//! Runs one instance: a method on a question, wave by wave.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use evalmill_core::ids::{CellId, ContentHash};
use evalmill_core::job::{
    Block, BlockKind, CallRef, CellPlan, Halt, InstanceJob, InstanceReport, Parking, ReplyRef,
};
use evalmill_core::locks::lock;
use evalmill_shared::member::RunDescriptor;
use evalmill_strategies::{Execution, Method, Notes, Solution, method_hash};
use futures::FutureExt;

use crate::allowance::EpisodeAllowance;
use crate::environment::EnvironmentRunner;
use crate::python::PythonRunner;
use crate::scheduler::LocalState;
use crate::{CallScheduler, Caller};

/// Runs the instances of one sweep.
pub struct Instances {
    pub descriptor: Arc<RunDescriptor>,
    pub caller: Arc<Caller>,
    pub strategies: Mutex<HashMap<CellId, Arc<dyn Method>>>,
    /// Held by the one episode that may spend more than its allowance.
    pub overdraft: tokio::sync::Mutex<()>,
}

impl Instances {
    /// Runs an instance to its report. The runners are those of the lane which carried the job.
    pub async fn run(
        &self,
        job: InstanceJob,
        python: Option<&PythonRunner>,
        environment: Option<&EnvironmentRunner>,
    ) -> InstanceReport {
        let (started, mut calls, mut notes) = (Instant::now(), Vec::new(), Notes::default());
        let solved = AssertUnwindSafe(self.solve(&job, python, environment, &mut calls, &mut notes))
            .catch_unwind()
            .await;
        let outcome = solved
            .unwrap_or_else(|_| Err(Halt::Failed("the method crashed, which is a bug in evalmill".into())));
        let solution_reply = outcome.as_ref().ok().and_then(|&(_, reply)| reply);
        let outcome = outcome.map(|(solution, _)| solution);
        InstanceReport {
            id: job.id,
            outcome,
            solution_reply,
            notes,
            calls,
            seconds: started.elapsed().as_secs_f64(),
        }
    }

    /// Gives the solution and, where its text is left out, the reply that it is.
    async fn solve(
        &self,
        job: &InstanceJob,
        python: Option<&PythonRunner>,
        environment: Option<&EnvironmentRunner>,
        trace: &mut Vec<CallRef>,
        notes: &mut Notes,
    ) -> Result<(Solution, Option<ReplyRef>), Halt> {
        // From the question and not its id, which changes when a row is added above it.
        let seed = ContentHash::of(&(job.draw.seed, job.draw.run, &job.task.question.text));
        let seed =
            job.task.conversation.episode.as_ref().map_or(seed, |setup| ContentHash::of(&(seed, setup)));
        let seed = u64::from_le_bytes(*seed.bytes());
        let execution = Execution::solve(self.strategy(&job.cell)?, job.task.clone(), seed);
        let scheduler = CallScheduler {
            caller: &self.caller,
            descriptor: &self.descriptor,
            cell: job.cell.id,
            instance: job.id,
            draw: job.draw,
            solver: job.cell.solver,
            row: job.row.clone(),
            judge: job.cell.judge,
            is_grading: false,
        };
        let mut local = LocalState {
            python: python.map(PythonRunner::session),
            allowance: environment.map(|_| EpisodeAllowance::new(job.allowance, &self.overdraft)),
            ..LocalState::default()
        };
        if let Some(runner) = environment {
            local.environments = Some(Box::pin(runner.open(job, seed)).await?);
        }
        let solved = scheduler.finish_with_notes(execution, &mut local, trace, notes).await;
        if let Some(environments) = &mut local.environments {
            environments.close().await;
            environments.add_to(notes);
        }
        let mut solution = solved?.map_err(|fault| Halt::Failed(fault.0))?;
        let reply = local.earlier.leave_out(&mut solution.text);
        Ok((solution, reply))
    }

    fn strategy(&self, cell: &CellPlan) -> Result<Arc<dyn Method>, Halt> {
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
