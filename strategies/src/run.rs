//! Drives a method in waves: run it until it waits, answer everything that it asked, run it again.
//!
//! The order of a trace therefore never depends on which reply came first, and between two waves nothing is
//! in flight, so an instance can park there.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Wake, Waker};

use futures::channel::oneshot;
use futures::future::BoxFuture;

use crate::{Ask, Context, Fault, Notes, ProgramOutcome, Reply, Solution, Step, Strategy, Task};

/// The answer to an [`Ask`].
#[derive(Clone, Debug, PartialEq)]
pub enum Given {
    Reply(Reply),
    Program(ProgramOutcome),
}

pub enum Progress {
    /// Answer all of these, in this order, with [`Run::give`].
    Wave(Vec<(Step, Ask)>),
    Done(Result<Solution, Fault>, Notes),
}

/// One instance of a method, part of the way through.
pub struct Run {
    context: Arc<Context>,
    method: BoxFuture<'static, Result<Solution, Fault>>,
    waiting: Vec<oneshot::Sender<Given>>,
}

impl Run {
    pub fn new(strategy: Arc<dyn Strategy>, task: Task, seed: u64) -> Self {
        let context = Arc::new(Context::new(seed));
        let own = context.clone();
        let method = Box::pin(async move { strategy.solve(&own, &task).await });
        Self { context, method, waiting: Vec::new() }
    }

    pub fn advance(&mut self) -> Progress {
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        let waker = Waker::from(woken.clone());
        // Large joins yield part of the way through; they wake themselves to go on.
        while woken.0.swap(false, Ordering::Relaxed) {
            if let Poll::Ready(solution) =
                self.method.as_mut().poll(&mut std::task::Context::from_waker(&waker))
            {
                return Progress::Done(solution, self.context.take_notes());
            }
        }
        let pending = self.context.take_pending();
        assert!(!pending.is_empty(), "a method waits only on its context");
        let wave = pending.into_iter().map(|(step, ask, sender)| {
            self.waiting.push(sender);
            (step, ask)
        });
        Progress::Wave(wave.collect())
    }

    pub fn give(&mut self, answers: Vec<Given>) {
        assert_eq!(answers.len(), self.waiting.len(), "a wave is answered whole");
        for (sender, answer) in self.waiting.drain(..).zip(answers) {
            // A method may have stopped waiting for this one.
            let _ = sender.send(answer);
        }
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}
