//! Runs the methods and scorers of a user's Python file.
//!
//! One warm interpreter holds all the instances of a file's methods, and takes them a step at a time. Its scorers
//! have others, since they see gold. An interpreter that is lost costs no call: a new one replays each instance
//! over the answers that it has had.

mod launch;
mod process;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use evalmill_core::job::{Block, BlockKind, Halt, Parking};
use evalmill_core::locks::lock;
use evalmill_core::problem::Problem;
use evalmill_core::python::{PythonFile, PythonStep};
use evalmill_strategies::ProgramOutcome;
use futures::future::select_all;
use tokio::sync::MutexGuard;

pub use self::launch::{Launcher, Machine};
pub(crate) use self::process::last_words;
use self::process::{Lost, Process};
use crate::lease_client::LeaseClient;

const STEPS_PER_SCORER: usize = 16;

/// Runs the functions of one file, for one run of a sweep.
pub struct PythonRunner {
    lease_client: Arc<LeaseClient>,
    launcher: Launcher,
    file: Arc<PythonFile>,
    methods: Interpreter,
    scorers: Vec<Interpreter>,
    sessions: AtomicU64,
    /// Why the file cannot be loaded here, once that is known.
    unloadable: OnceLock<Problem>,
}

/// A place for an interpreter, which is started when it is first needed.
#[derive(Default)]
struct Interpreter {
    process: tokio::sync::Mutex<Option<Process>>,
    ended_sessions: Mutex<Vec<u64>>,
}

/// The steps of one instance. The interpreter forgets it when this is dropped.
pub struct InterpreterSession<'a> {
    runner: &'a PythonRunner,
    interpreter: &'a Interpreter,
    number: u64,
}

/// Proves that a file's top level runs on this machine, with all that it imports.
pub async fn check(launcher: &Launcher, file: &PythonFile) -> Result<(), Problem> {
    Process::start(launcher, file).await.map(drop)
}

impl PythonRunner {
    pub fn new(lease_client: Arc<LeaseClient>, launcher: Launcher, file: Arc<PythonFile>) -> Self {
        let (methods, sessions, unloadable) = Default::default();
        let scorers = (0..launcher.max_scorers()).map(|_| Interpreter::default()).collect();
        Self { lease_client, launcher, file, methods, scorers, sessions, unloadable }
    }

    /// Opens a session for a method or an environment.
    pub fn session(&self) -> InterpreterSession<'_> {
        self.session_in(&self.methods)
    }

    /// Runs a scorer's step in the first interpreter that is free, so another is started only when all are busy.
    pub async fn score(&self, step: &PythonStep) -> Result<ProgramOutcome, Halt> {
        let (place, index, _) = select_all(self.scorers.iter().map(|it| Box::pin(it.process.lock()))).await;
        self.session_in(&self.scorers[index]).step_in(place, step).await
    }

    /// Gives how many scorers' steps to take at once. A worker that took more would only keep them from others.
    pub fn scorer_slots(&self) -> u16 {
        u16::try_from(self.scorers.len() * STEPS_PER_SCORER).unwrap_or(u16::MAX)
    }

    fn session_in<'a>(&'a self, interpreter: &'a Interpreter) -> InterpreterSession<'a> {
        let number = self.sessions.fetch_add(1, Ordering::Relaxed);
        InterpreterSession { runner: self, interpreter, number }
    }

    /// A file that does not load is no fault of an instance's, so it pauses the cells that need it.
    async fn start(&self, step: &PythonStep) -> Result<Process, Halt> {
        let Problem { cause, remedy } = match self.unloadable.get() {
            Some(problem) => problem,
            None => match Process::start(&self.launcher, &self.file).await {
                Ok(process) => return Ok(process),
                Err(problem) => self.unloadable.get_or_init(|| problem),
            },
        };
        let (reason, remedy) = (format!("on worker {}, {cause}", self.lease_client.me), remedy.clone());
        Err(Halt::Parked(Parking::Blocked(Block { lane: step.lane, kind: BlockKind::Setup, reason, remedy })))
    }
}

impl InterpreterSession<'_> {
    /// Runs a function until it waits or ends. The answer of the outcome is the interpreter's report.
    pub async fn step(&self, step: &PythonStep) -> Result<ProgramOutcome, Halt> {
        self.step_in(self.interpreter.process.lock().await, step).await
    }

    async fn step_in(
        &self,
        mut place: MutexGuard<'_, Option<Process>>,
        step: &PythonStep,
    ) -> Result<ProgramOutcome, Halt> {
        loop {
            // It is out of its place meanwhile, so that a step that is dropped half done takes it along.
            let (is_new, mut process) = match place.take() {
                Some(process) => (false, process),
                None => (true, self.runner.start(step).await?),
            };
            let ended = std::mem::take(&mut *lock(&self.interpreter.ended_sessions));
            match process.step(self.number, step, ended, self.runner.lease_client.files()).await {
                Ok(report) => {
                    *place = Some(process);
                    return Ok(ProgramOutcome::Answer(report));
                }
                // It may have died of what went before, so only a new one's end is laid to this instance.
                Err(Lost::Ended(_)) if !is_new => {}
                Err(Lost::Ended(reason) | Lost::CutOff(reason)) => {
                    let (file, function) = (&self.runner.file.main, &step.call.function);
                    return Ok(ProgramOutcome::Failed(format!("{file}: `{function}` {reason}")));
                }
            }
        }
    }
}

impl Drop for InterpreterSession<'_> {
    fn drop(&mut self) {
        lock(&self.interpreter.ended_sessions).push(self.number);
    }
}
