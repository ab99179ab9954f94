//! How a method reaches the world. The cache, limits, retries and spend all sit behind it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::channel::oneshot;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::{Finish, Given, Notes, ProgramOutcome, Request, Step};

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
        let digest = blake3::Hasher::new()
            .update(&self.seed.to_le_bytes())
            .update(step.as_str().as_bytes())
            .finalize();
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
