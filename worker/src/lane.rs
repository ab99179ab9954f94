//! Consumes the queues of one lane of one run.

use std::collections::HashMap;
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use evalmill_core::ids::{CallKey, InstanceId, MemberId};
use evalmill_core::job::{Answer, CallJob, Halt, InstanceJob, InstanceReport, Parking, Work};
use evalmill_core::locks::lock;
use evalmill_core::money::Service;
use evalmill_core::waits::Wait;
use evalmill_shared::member::LaneLoad;
use evalmill_shared::queue::{Delivery, MAX_MESSAGE_BYTES, Payload, Queue, QueueSpec, Receipt};
use evalmill_shared::service::retry_until_available;
use futures::{FutureExt, StreamExt};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::batches::Batcher;
use crate::environment::EnvironmentRunner;
use crate::executor::Executor;
use crate::instance::Instances;
use crate::lease_client::{JobOutcome, LeaseClient};
use crate::overload::OverloadMonitor;
use crate::programs::run_program;
use crate::python::PythonRunner;
use crate::sandbox::Sandbox;
use crate::withdrawal::Withdrawal;

pub enum JobRunner {
    Model(Arc<Executor>, Arc<Batcher>),
    Programs(Arc<Sandbox>),
    Python(Box<PythonRunner>),
    Environment(Box<EnvironmentRunner>),
}

/// The jobs that are being worked on here, each with the receipts of all its copies.
type Taken<K> = Mutex<HashMap<K, Vec<Box<dyn Receipt>>>>;

pub struct LaneServer {
    pub queue: Arc<dyn Queue>,
    pub reports: QueueSpec,
    pub lease_client: Arc<LeaseClient>,
    pub job_runner: JobRunner,
    pub instances: Arc<Instances>,
    pub slots: u16,
    /// The run is gone, or this worker is leaving. Instances are dropped, to be replayed; calls on the wire land.
    pub ended: CancellationToken,
    pub tasks: TaskTracker,
    /// An instance that outlasts the broker's patience is delivered again while it still runs here.
    pub running: Taken<InstanceId>,
    /// By key and asker. A call that is held back looks lost to its asker, who then publishes it again.
    pub calls: Taken<(CallKey, MemberId)>,
    pub overload: Arc<OverloadMonitor>,
    pub withdrawal: Withdrawal,
}

impl LaneServer {
    /// Begins to consume the lane's queues. Instances wait on calls, so the two have separate slots.
    pub fn start(self: &Arc<Self>) {
        let LeaseClient { descriptor, lane, .. } = &*self.lease_client;
        self.tasks.spawn(self.clone().serve_calls(descriptor.calls(*lane)));
        if !matches!(self.job_runner, JobRunner::Programs(_)) {
            self.tasks.spawn(self.clone().consume(
                descriptor.instances(*lane),
                self.slots,
                Self::take_instance,
            ));
        }
    }

    fn executor(&self) -> Option<&Executor> {
        if let JobRunner::Model(executor, _) = &self.job_runner { Some(executor) } else { None }
    }

    /// Consumes the queue of calls, except while this worker has withdrawn from the model.
    async fn serve_calls(self: Arc<Self>, queue: QueueSpec) {
        let since = tokio::time::Instant::now();
        while let Some(executor) = self.executor().filter(|_| !self.withdrawal.is_last()) {
            tokio::select! {
                () = self.clone().consume(queue.clone(), self.slots, Self::take_call) => return,
                () = executor.health.blocked() => {}
            }
            if self.ended.run_until_cancelled(self.withdrawal.wait_out(executor, since)).await.is_none() {
                return;
            }
        }
        let slots = self.python().map_or(self.slots, PythonRunner::scorer_slots);
        self.consume(queue, slots, Self::take_call).await;
    }

    fn python(&self) -> Option<&PythonRunner> {
        match &self.job_runner {
            JobRunner::Python(runner) => Some(runner),
            JobRunner::Environment(runner) => runner.method.as_ref(),
            _ => None,
        }
    }

    fn environment(&self) -> Option<&EnvironmentRunner> {
        if let JobRunner::Environment(runner) = &self.job_runner { Some(runner) } else { None }
    }

    /// Describes this lane for the worker's heartbeat.
    pub fn load(&self) -> LaneLoad {
        let withdrawn = self.executor().and_then(|executor| executor.health.block());
        let (mut waits, stuck) = match &self.job_runner {
            JobRunner::Model(executor, batcher) => (
                [executor.waits(), batcher.waits()].concat(),
                batcher.stalled().filter(|_| self.withdrawal.is_last()),
            ),
            JobRunner::Programs(_) | JobRunner::Python(_) | JobRunner::Environment(_) => (Vec::new(), None),
        };
        if let Some(block) = withdrawn.as_ref().filter(|_| !self.withdrawal.is_last()) {
            waits.push(Wait::plain(
                format!("worker {} has withdrawn: {}", self.lease_client.me, block.reason),
                0,
            ));
        }
        waits.extend(
            self.overload
                .is_overloaded()
                .then(|| Wait::plain("a worker is overloaded, and takes no more", 0)),
        );
        LaneLoad {
            run: self.lease_client.descriptor.run,
            lane: self.lease_client.lane,
            slots: self.slots,
            instances: lock(&self.running).len(),
            calls: lock(&self.calls).len(),
            waits,
            stuck,
            withdrawn,
            outage: self.executor().and_then(Executor::outage),
        }
    }

    async fn consume<J: Clone + DeserializeOwned + 'static>(
        self: Arc<Self>,
        queue: QueueSpec,
        slots: u16,
        take: fn(&Arc<Self>, J, Box<dyn Receipt>),
    ) {
        let serve = async {
            loop {
                // The coordinator makes the queue, and makes it again if the broker loses it.
                if let Ok(mut deliveries) = self.queue.consume(&queue.name, slots).await {
                    while let Some(Delivery { message, receipt }) = deliveries.next().await {
                        self.overload.wait_for_room().await;
                        match message.read() {
                            Ok(job) => take(&self, job, receipt),
                            Err(error) => {
                                tracing::warn!(
                                    "set aside a message from {} that cannot be read: {error}",
                                    queue.name
                                );
                                self.tasks.spawn(receipt.reject());
                            }
                        }
                    }
                    // The queue may have been made anew, without the calls that were in it.
                    self.instances.caller.suspect_losses();
                }
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        };
        self.ended.run_until_cancelled(serve).await;
    }

    fn take_call(self: &Arc<Self>, job: CallJob, receipt: Box<dyn Receipt>) {
        let (lane, id) = (self.clone(), (job.key, job.reply_to));
        if !is_first_copy(&self.calls, id, receipt) {
            return;
        }
        // Spawning copies a future several times, so the large ones are boxed.
        self.tasks.spawn(Box::pin(async move {
            let made = AssertUnwindSafe(lane.make(&job)).catch_unwind().await.unwrap_or_else(|_| {
                Some(JobOutcome::Halted(Halt::Failed("the call crashed, which is a bug in evalmill".into())))
            });
            // Before its asker hears, who may ask again at once.
            let receipts = lock(&lane.calls).remove(&id).unwrap_or_default();
            match made {
                None => {
                    for receipt in receipts {
                        receipt.reject().await;
                    }
                    return;
                }
                // Only this worker is leaving: the job goes back to the queue, for another.
                Some(JobOutcome::Halted(Halt::Parked(Parking::Closed))) if lane.ended.is_cancelled() => {
                    return;
                }
                Some(JobOutcome::Halted(Halt::Parked(Parking::Blocked(_))))
                    if lane.may_leave_calls_to_others() =>
                {
                    return;
                }
                Some(outcome) => lane.lease_client.announce(&job, outcome).await,
            }
            for receipt in receipts {
                receipt.acknowledge().await;
            }
        }));
    }

    /// Does a job's work, or gives `None` if this lane does none of that kind.
    async fn make(&self, job: &CallJob) -> Option<JobOutcome> {
        Some(match (&self.job_runner, &job.work) {
            (JobRunner::Model(executor, batcher), Work::Model(prompt)) => match executor.model.service {
                Service::Live => executor.call(job, prompt).await,
                Service::Batch => Box::pin(batcher.add(job, prompt.clone())).await,
            },
            (JobRunner::Programs(sandbox), Work::Program(source)) => {
                Box::pin(run_program(&self.lease_client, job, source.clone(), sandbox.run(source))).await
            }
            (JobRunner::Programs(sandbox), Work::Tests(test)) => {
                Box::pin(run_program(&self.lease_client, job, test.listing(), sandbox.test(test))).await
            }
            (JobRunner::Python(runner), Work::Python(step)) => {
                match self.ended.run_until_cancelled(Box::pin(runner.score(step))).await {
                    Some(outcome) => {
                        outcome.map(Answer::Program).map_or_else(JobOutcome::Halted, JobOutcome::Answered)
                    }
                    None => Parking::Closed.into(),
                }
            }
            _ => return None,
        })
    }

    fn may_leave_calls_to_others(&self) -> bool {
        !self.withdrawal.is_last()
            && self.executor().is_some_and(|executor| executor.health.block().is_some())
    }

    fn take_instance(self: &Arc<Self>, job: InstanceJob, receipt: Box<dyn Receipt>) {
        if !is_first_copy(&self.running, job.id, receipt) {
            return;
        }
        let (lane, id) = (self.clone(), job.id);
        self.tasks.spawn(async move {
            let solving = Box::pin(lane.instances.run(job, lane.python(), lane.environment()));
            let report = lane.ended.run_until_cancelled(solving).await;
            // Before the report goes: a parked instance can be sent again at once, and must then run again.
            let receipts = lock(&lane.running).remove(&id).unwrap_or_default();
            let Some(message) = report.map(|report| [fitted(&*lane.queue, report)]) else { return };
            let publish = retry_until_available(|| lane.queue.publish(&lane.reports.name, &message));
            let reported = lane.ended.run_until_cancelled(publish).await.is_some();
            for receipt in receipts.into_iter().filter(|_| reported) {
                receipt.acknowledge().await;
            }
        });
    }
}

/// Keeps a job's receipt, and tells whether the job is new here.
fn is_first_copy<K: Eq + Hash>(taken: &Taken<K>, id: K, receipt: Box<dyn Receipt>) -> bool {
    let mut taken = lock(taken);
    let receipts = taken.entry(id).or_default();
    receipts.push(receipt);
    receipts.len() == 1
}

/// Packs a report as a message that the queue takes. The candidates in its notes are also in its calls, so they go first.
fn fitted(queue: &dyn Queue, mut report: InstanceReport) -> Payload {
    if let Some(message) = queue.pack(&Payload::new(report.clone())) {
        return message;
    }
    report.notes.selections.clear();
    queue.pack(&Payload::new(report.clone())).unwrap_or_else(|| {
        let reason = format!("its result is above the limit of {} MiB", MAX_MESSAGE_BYTES >> 20);
        Payload::new(InstanceReport {
            outcome: Err(Halt::Failed(reason)),
            calls: Vec::new(),
            solution_reply: None,
            ..report
        })
    })
}
