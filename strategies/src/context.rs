//! How a method reaches the world. The cache, limits, retries and spend all sit behind it.

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::channel::oneshot;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::{Given, Notes};

/// Names a call in a trace, such as `step 2/duel 5`. It is no part of the call's key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Step(String);

impl Step {
    pub fn named(name: &str) -> Self {
        Self(name.into())
    }

    /// `index` counts from 0 and is shown from 1.
    pub fn nth(name: &str, index: usize) -> Self {
        Self(format!("{name} {}", index + 1))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn then(&self, name: &str) -> Self {
        Self(format!("{self}/{name}"))
    }

    pub fn then_nth(&self, name: &str, index: usize) -> Self {
        Self(format!("{self}/{name} {}", index + 1))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Which of a cell's models answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Solver,
    /// One pairwise comparison. It goes to the cell's `judge` model where it has one.
    Comparison,
    /// Any other call that picks among candidates, also for the `judge` model.
    Judge,
}

/// Whose cost a call is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    Instance,
    /// Every question of a task asks this same call, so it is counted once and spread over them.
    Task,
}

/// One model call, as a method asks for it. The user message is `shared` followed by `prompt`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub system: Option<String>,
    /// The start of the user message, which other calls repeat: a provider may cache it.
    pub shared: String,
    pub prompt: String,
    pub temperature: f64,
    pub top_p: Option<f64>,
    /// Tells deliberate repeats apart (samples, asking again), at any temperature.
    pub sample: u32,
    /// Tells repeated duels apart, unless temperature 0 is really sent and honoured.
    pub repeat: u32,
    pub role: Role,
    pub scope: Scope,
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    #[default]
    Complete,
    Truncated,
    Refused,
}

/// A model's reply, without its reasoning text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    pub text: String,
    pub finish: Finish,
}

impl Reply {
    /// Whether there is anything here to build on, even if it was cut off.
    pub(crate) fn is_usable(&self) -> bool {
        self.finish != Finish::Refused && !self.text.trim().is_empty()
    }
}

/// What came of running a model-written Python program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProgramOutcome {
    /// The text of the variable `ans`.
    Answer(String),
    /// An exception, a limit that was hit, or no `ans`.
    Failed(String),
}

/// Something that a method waits for.
#[derive(Clone, Debug, PartialEq)]
pub enum Ask {
    Model(Request),
    Program(String),
}

pub(crate) type Pending = (Step, Ask, oneshot::Sender<Given>);

/// A method's only way to a model, a program, randomness or its notes.
pub struct Context {
    seed: u64,
    pending: Mutex<Vec<Pending>>,
    notes: Mutex<Notes>,
}

impl Context {
    pub(crate) fn new(seed: u64) -> Self {
        Self { seed, pending: Mutex::default(), notes: Mutex::default() }
    }

    /// Calls that are awaited together go out together. If one cannot be made the method is dropped, and
    /// later run again from the top, so there is no error to handle here.
    pub async fn complete(&self, step: Step, request: Request) -> Reply {
        match self.ask(step, Ask::Model(request)).await {
            Given::Reply(reply) => reply,
            Given::Program(_) => unreachable!("a model call is answered with a reply"),
        }
    }

    pub async fn run_program(&self, step: Step, source: String) -> ProgramOutcome {
        match self.ask(step, Ask::Program(source)).await {
            Given::Program(outcome) => outcome,
            Given::Reply(_) => unreachable!("a program is answered with its outcome"),
        }
    }

    /// Randomness that depends only on the sweep's seed, the run, the question and this step.
    pub fn rng(&self, step: &Step) -> ChaCha8Rng {
        let digest =
            blake3::Hasher::new().update(&self.seed.to_le_bytes()).update(step.0.as_bytes()).finalize();
        ChaCha8Rng::from_seed(digest.into())
    }

    pub fn note(&self, write: impl FnOnce(&mut Notes)) {
        write(&mut lock(&self.notes));
    }

    async fn ask(&self, step: Step, ask: Ask) -> Given {
        let (sender, receiver) = oneshot::channel();
        lock(&self.pending).push((step, ask, sender));
        receiver.await.expect("a run answers a whole wave before it goes on")
    }

    pub(crate) fn take_pending(&self) -> Vec<Pending> {
        std::mem::take(&mut lock(&self.pending))
    }

    pub(crate) fn take_notes(&self) -> Notes {
        std::mem::take(&mut lock(&self.notes))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
