//! The coordinator's dealings with the queue and the store. Each runs by itself and waits out a service that is
//! away, so that the others, and the display, go on.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use evalmill_core::encoding::encode;
use evalmill_core::episode::EnvironmentLane;
use evalmill_core::job::{InstanceJob, InstanceReport, LaneId};
use evalmill_shared::member::{HEARTBEAT, LIFETIME, Lane, RunDescriptor, WorkerStatus};
use evalmill_shared::queue::{Delivery, Payload, QueueSpec};
use evalmill_shared::service::{Unavailable, retry_until_available, warn_now_and_then};
use evalmill_shared::store::BatchPart;
use evalmill_shared::store::MemberKind;
use evalmill_worker::Services;
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::fleet::FleetStatus;
use super::run_loop::{DeadLetter, Event};

const REPORT_PREFETCH: u16 = 512;
/// Reports gather for this long, so that many share one write to the archive.
const GATHER: Duration = Duration::from_millis(50);
/// Bounds the traces that are in memory at once.
const MAX_CALLS_AT_ONCE: usize = 2_000;
/// A queue that should have a consumer, and has none at two checks this far apart, is made anew.
const CHECK_QUEUES_EVERY: Duration = Duration::from_secs(10);

pub type Outgoing = (LaneId, Vec<Payload>);

/// Has the worker inside this process serve a run, as it is described now.
pub type OwnWorker = Arc<dyn Fn(RunDescriptor) -> BoxFuture<'static, ()> + Send + Sync>;

pub struct Connections {
    pub services: Services,
    pub descriptor: RunDescriptor,
    pub own_worker: Option<OwnWorker>,
    pub events: mpsc::Sender<Vec<Event<'static>>>,
    pub closing: CancellationToken,
}

impl Connections {
    pub async fn run(self, outbox: mpsc::UnboundedReceiver<Outgoing>) -> Infallible {
        tokio::select! {
            never = self.keep_registered() => never,
            never = self.publish(outbox) => never,
            never = self.share_files() => never,
            never = self.take_reports() => never,
            never = self.take_dead_letters() => never,
            never = self.watch_fleet() => never,
            never = self.replace_dead_queues() => never,
        }
    }

    /// Makes any queue that is missing, and counts what is ready in each lane's.
    pub async fn declare(&self) -> Result<Vec<(u32, u32)>, Unavailable> {
        let mut depths = Vec::new();
        for queue in self.descriptor.queues() {
            depths.push(self.services.queue.declare(&queue).await?);
        }
        let lanes = &depths[depths.len() - 2 * self.descriptor.lanes.len()..];
        Ok(lanes.chunks(2).map(|pair| (pair[0], pair[1])).collect())
    }

    async fn keep_registered(&self) -> Infallible {
        loop {
            let descriptor =
                RunDescriptor { closing: self.closing.is_cancelled(), ..self.descriptor.clone() };
            if let Some(serve) = &self.own_worker {
                serve(descriptor.clone()).await;
            } else if let Err(error) = self
                .services
                .store
                .heartbeat(MemberKind::Run, descriptor.run, &encode(&descriptor), LIFETIME)
                .await
            {
                warn_now_and_then(&error);
            }
            match descriptor.closing {
                true => sleep(HEARTBEAT).await,
                false => drop(self.closing.run_until_cancelled(sleep(HEARTBEAT)).await),
            }
        }
    }

    /// Keeps in the store the files that a cluster's workers make environments from.
    async fn share_files(&self) -> Infallible {
        let lanes = self.descriptor.lanes.iter().filter_map(Lane::environment);
        let files: HashMap<_, _> = lanes
            .flat_map(EnvironmentLane::files)
            .filter_map(|file| Some((file.hash, file.text.as_ref()?)))
            .collect();
        if files.is_empty() || self.own_worker.is_some() {
            return std::future::pending().await;
        }
        let (store, sweep) = (&self.services.store, self.descriptor.sweep);
        loop {
            for (hash, text) in &files {
                // A short mark beside each file shows that the store still has it.
                let (name, mark) = (hash.to_string(), format!("{hash}-stored"));
                if retry_until_available(|| store.batch_part(sweep, BatchPart::Files, &mark)).await.is_none()
                {
                    for (name, body) in [(&name, text.as_bytes()), (&mark, name.as_bytes())] {
                        retry_until_available(|| {
                            store.set_batch_part(sweep, BatchPart::Files, name, Some(body))
                        })
                        .await;
                    }
                }
            }
            sleep(CHECK_QUEUES_EVERY).await;
        }
    }

    async fn publish(&self, mut outbox: mpsc::UnboundedReceiver<Outgoing>) -> Infallible {
        while let Some((lane, jobs)) = outbox.recv().await {
            let queue = self.descriptor.instances(lane);
            for jobs in jobs.chunks(1_000) {
                retry_until_available(|| self.services.queue.publish(&queue.name, jobs)).await;
            }
        }
        std::future::pending().await
    }

    async fn consume(&self, queue: &QueueSpec) -> BoxStream<'static, Delivery> {
        let consume = || async {
            self.services.queue.declare(queue).await?;
            self.services.queue.consume(&queue.name, REPORT_PREFETCH).await
        };
        retry_until_available(consume).await
    }

    /// A report is acknowledged as soon as it is read: the queue dies with this run, and a resumed one replays.
    async fn take_reports(&self) -> Infallible {
        loop {
            let mut arrivals =
                self.consume(&self.descriptor.reports()).await.ready_chunks(REPORT_PREFETCH.into());
            // The runtime's budget for one poll would end a chunk early, and so hide that more are waiting.
            while let Some(deliveries) = tokio::task::coop::unconstrained(arrivals.next()).await {
                let busy = deliveries.len() >= usize::from(REPORT_PREFETCH / 4);
                let (mut reports, mut calls) = (Vec::new(), 0);
                for Delivery { message, receipt } in deliveries {
                    let Ok(report) = message.read::<InstanceReport>() else {
                        receipt.reject().await;
                        continue;
                    };
                    receipt.acknowledge().await;
                    calls += report.calls.len();
                    reports.push(report);
                    if calls >= MAX_CALLS_AT_ONCE {
                        self.pass_on(std::mem::take(&mut reports)).await;
                        calls = 0;
                    }
                }
                self.pass_on(reports).await;
                if !busy {
                    sleep(GATHER).await;
                }
            }
            sleep(GATHER).await;
        }
    }

    async fn pass_on(&self, mut reports: Vec<InstanceReport>) {
        for report in &mut reports {
            if matches!(report.outcome, Err(evalmill_core::job::Halt::Parked(_))) {
                report.calls.clear();
            }
        }
        let keys: Vec<_> = reports.iter().flat_map(|report| &report.calls).map(|call| call.key).collect();
        let mut records = retry_until_available(|| self.services.store.records(&keys)).await.into_iter();
        let with_records = |mut report: InstanceReport| {
            let own: Vec<_> = records.by_ref().take(report.calls.len()).collect();
            let own = own
                .into_iter()
                .collect::<Option<Vec<_>>>()
                .filter(|own| report.restore_solution(own).is_some());
            Event::Reported(report, own)
        };
        self.send(reports.into_iter().map(with_records).collect()).await;
    }

    async fn take_dead_letters(&self) -> Infallible {
        loop {
            let mut letters = self.consume(&self.descriptor.dead_letters()).await;
            while let Some(Delivery { message, receipt }) = letters.next().await {
                let letter = message
                    .read()
                    .map(|job: InstanceJob| DeadLetter::Instance(job.id))
                    .or_else(|_| message.read().map(DeadLetter::Call));
                self.send(vec![Event::DeadLetter(letter.unwrap_or(DeadLetter::Unreadable))]).await;
                receipt.acknowledge().await;
            }
            sleep(GATHER).await;
        }
    }

    async fn watch_fleet(&self) -> Infallible {
        // Workers are looked for more often at the start, when nothing can go out without them.
        let mut pause = Duration::from_millis(2);
        loop {
            let workers = self.workers().await;
            let (depths, outage) = match self.declare().await {
                Ok(depths) => (depths, self.services.queue.check_publishing().await.err()),
                Err(error) => (Vec::new(), Some(error)),
            };
            outage.iter().for_each(warn_now_and_then);
            self.send(vec![Event::FleetStatus(FleetStatus {
                workers,
                depths,
                outage,
                generation: self.services.queue.generation(),
            })])
            .await;
            sleep(pause).await;
            pause = pause.mul_f64(1.5).min(HEARTBEAT);
        }
    }

    async fn workers(&self) -> Vec<WorkerStatus> {
        let mut cards = retry_until_available(|| WorkerStatus::all(&*self.services.store)).await;
        cards.retain(|card| self.own_worker.is_none() || card.id == self.descriptor.run);
        cards
    }

    /// A broker that was killed can come back with a queue that it lists but does not serve. What that held is
    /// published again, like any lost message, once the survey has declared a new one.
    async fn replace_dead_queues(&self) -> Infallible {
        let mut suspects = HashSet::new();
        loop {
            sleep(CHECK_QUEUES_EVERY).await;
            let earlier = std::mem::take(&mut suspects);
            for name in self.queues_in_use().await {
                if self.services.queue.is_consumed(&name).await != Ok(false) {
                    continue;
                }
                if earlier.contains(&name) && self.services.queue.delete(&name).await.is_ok() {
                    tracing::warn!("nobody could read the queue {name}, so it is made anew");
                } else {
                    suspects.insert(name);
                }
            }
        }
    }

    async fn queues_in_use(&self) -> Vec<String> {
        let (descriptor, workers) = (&self.descriptor, self.workers().await);
        let mut queues = vec![descriptor.reports(), descriptor.dead_letters()];
        for lane in descriptor.lane_ids() {
            if workers.iter().any(|card| card.load(descriptor.run, lane).is_some()) {
                queues.push(descriptor.calls(lane));
                queues.extend((descriptor.programs() != Some(lane)).then(|| descriptor.instances(lane)));
            }
        }
        queues.into_iter().map(|queue| queue.name).collect()
    }

    async fn send(&self, events: Vec<Event<'static>>) {
        // The receiver goes only when the run is over.
        let _ = self.events.send(events).await;
    }
}
