//! A worker: it finds the sweeps that it can serve, serves them, and says that it lives.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use evalmill_core::encoding::{decode_current, encode};
use evalmill_core::ids::MemberId;
use evalmill_core::locks::lock;
use evalmill_core::money::Service;
use evalmill_core::provider::{DEFAULT_SLOTS, Limits};
use evalmill_shared::member::{HEARTBEAT, LIFETIME, Lane, RunDescriptor, WorkerStatus};
use evalmill_shared::service::{Unavailable, retry_until_available, warn_now_and_then};
use evalmill_shared::store::MemberKind;
use evalmill_shared::wakeups::Topic;
use tokio::sync::OnceCell;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::batches::{Batcher, WatchedTags};
use crate::caller::Caller;
use crate::environment::EnvironmentRunner;
use crate::executor::Executor;
use crate::instance::Instances;
use crate::lane::{JobRunner, LaneServer};
use crate::lease_client::LeaseClient;
use crate::limiter::Limiter;
use crate::metrics::Metrics;
use crate::overload::OverloadMonitor;
use crate::python::{Launcher, Machine, PythonRunner};
use crate::sandbox::{Sandbox, cores};
use crate::services::{Providers, Services};
use crate::standby::Standby;

/// An instance that waits for its calls takes little memory in an interpreter.
const PYTHON_SLOTS: u16 = 10_000;
const PROGRAM_SLOTS_PER_CORE: usize = 4;
const HEARTBEAT_LATE_AFTER: Duration = Duration::from_secs(3);

pub struct Worker {
    pub caller: Arc<Caller>,
    id: MemberId,
    services: Services,
    providers: Arc<dyn Providers>,
    slots: Option<u16>,
    limiter: Limiter,
    metrics: Metrics,
    overload: Arc<OverloadMonitor>,
    watched_batches: WatchedTags,
    sandbox: OnceCell<Option<Arc<Sandbox>>>,
    machine: OnceLock<Machine>,
    runs: Mutex<HashMap<MemberId, Serving>>,
    leaving: CancellationToken,
    left: CancellationToken,
    tasks: TaskTracker,
}

struct Serving {
    name: String,
    lanes: Vec<Arc<LaneServer>>,
    closing: CancellationToken,
    ended: CancellationToken,
}

impl Worker {
    /// `slots` caps the calls, and the instances, that it takes at once for each model of each sweep.
    pub async fn start(
        id: MemberId,
        services: Services,
        providers: Arc<dyn Providers>,
        slots: Option<u16>,
    ) -> Arc<Self> {
        let left = CancellationToken::new();
        let worker = Arc::new(Self {
            caller: Caller::start(id, services.clone(), left.clone()).await,
            limiter: Limiter::new(services.limits.clone()),
            metrics: Metrics::new(),
            overload: Arc::new(OverloadMonitor::new()),
            watched_batches: WatchedTags::default(),
            sandbox: OnceCell::new(),
            machine: OnceLock::new(),
            runs: Mutex::default(),
            leaving: CancellationToken::new(),
            left,
            tasks: TaskTracker::new(),
            id,
            services,
            providers,
            slots,
        });
        worker.start_beating();
        worker
    }

    /// Says that it serves only the sweep of the user who started it, who may then switch off the sandbox for Python.
    pub fn serve_owner_only(&self) {
        self.machine.get_or_init(|| Machine::Own);
    }

    pub fn registry(&self) -> prometheus::Registry {
        self.metrics.registry.clone()
    }

    /// Serves whichever sweeps are registered in the store, for ever.
    pub async fn follow_runs(&self) {
        let mut runs = self.services.store.watch(Topic::Runs);
        loop {
            let cards = retry_until_available(|| self.services.store.members(MemberKind::Run)).await;
            let readable = |card: &Vec<u8>| {
                let unreadable =
                    |error| Unavailable { service: "a sweep that can be read", reason: format!("{error}") };
                decode_current(card).map_err(unreadable).inspect_err(warn_now_and_then).ok()
            };
            let descriptors: Vec<RunDescriptor> = cards.iter().filter_map(readable).collect();
            lock(&self.runs).retain(|run, serving| {
                let posted = descriptors.iter().any(|descriptor| descriptor.run == *run);
                if !posted {
                    tracing::info!("sweep `{}` is no longer running", serving.name);
                    serving.ended.cancel();
                }
                posted
            });
            for descriptor in descriptors {
                if let Some(lanes) = self.serve(&descriptor).await {
                    let served =
                        if lanes.is_empty() { "none of its providers".into() } else { lanes.join(", ") };
                    tracing::info!("sweep `{}` is running; this worker has {served}", descriptor.name);
                }
            }
            runs.changed().await;
        }
    }

    /// Begins to serve a run, and names the lanes that it took; or takes note that a known run is closing.
    pub async fn serve(&self, descriptor: &RunDescriptor) -> Option<Vec<String>> {
        if let Some(serving) = lock(&self.runs).get(&descriptor.run) {
            if descriptor.closing {
                serving.closing.cancel();
            }
            return None;
        }
        let descriptor = Arc::new(descriptor.clone());
        let ended = self.leaving.child_token();
        let mut serving =
            Serving { name: descriptor.name.clone(), lanes: Vec::new(), closing: ended.child_token(), ended };
        let instances = Arc::new(Instances {
            descriptor: descriptor.clone(),
            caller: self.caller.clone(),
            strategies: Mutex::default(),
            overdraft: Default::default(),
        });
        let mut names = Vec::new();
        for (id, lane) in descriptor.lane_ids().zip(&descriptor.lanes) {
            let store = self.services.store.clone();
            let lease_client =
                Arc::new(LeaseClient::new(self.id, descriptor.clone(), id, store, serving.closing.clone()));
            let Some((job_runner, slots)) = self.job_runner(&lease_client, lane).await else { continue };
            let server = Arc::new(LaneServer {
                queue: self.services.queue.clone(),
                reports: descriptor.reports(),
                instances: instances.clone(),
                ended: serving.ended.clone(),
                tasks: self.tasks.clone(),
                running: Mutex::default(),
                calls: Mutex::default(),
                overload: self.overload.clone(),
                withdrawal: Default::default(),
                lease_client,
                job_runner,
                slots,
            });
            server.start();
            serving.lanes.push(server);
            names.push(lane.name());
        }
        lock(&self.runs).insert(descriptor.run, serving);
        // The coordinator sends work only for the slots that it has heard of.
        self.beat().await;
        Some(names)
    }

    /// Takes no more jobs, and returns when the calls on the wire have landed and are in the store.
    pub async fn leave(&self) {
        self.leaving.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.left.cancel();
        // If the store is away, this worker's lifetime runs out instead.
        let _ = self.services.store.leave(self.id).await;
    }

    async fn job_runner(&self, lease_client: &Arc<LeaseClient>, lane: &Lane) -> Option<(JobRunner, u16)> {
        let missing =
            |problem: &evalmill_core::problem::Problem| tracing::warn!("{problem}; {}", problem.remedy);
        let machine = self.machine.get().copied().unwrap_or_default();
        if let Lane::Environment(lane) = lane {
            let runner = EnvironmentRunner::new(lease_client.clone(), lane, &*self.providers, machine);
            let runner = Box::new(runner.await.inspect_err(missing).ok()?);
            let slots = self.slots.into_iter().chain(runner.max_sessions()).min().unwrap_or(PYTHON_SLOTS);
            return Some((JobRunner::Environment(runner), slots));
        }
        if let Lane::Python(file) = lane {
            let runner = PythonRunner::new(
                lease_client.clone(),
                Launcher::detect(machine).await.inspect_err(missing).ok()?,
                file.clone(),
            );
            return Some((JobRunner::Python(Box::new(runner)), self.slots.unwrap_or(PYTHON_SLOTS)));
        }
        let Lane::Model(model) = lane else {
            let detect = async || Sandbox::detect().await.inspect_err(missing).ok().map(Arc::new);
            return Some((
                JobRunner::Programs(self.sandbox.get_or_init(detect).await.clone()?),
                u16::try_from(PROGRAM_SLOTS_PER_CORE * cores()).unwrap_or(u16::MAX),
            ));
        };
        let endpoint = self.providers.endpoint(&lease_client.descriptor, model).await?;
        let slots = slots(self.slots, model.limits.tightest(model.provider_limits).tightest(endpoint.limits));
        let metrics = self.metrics.of(&model.id());
        let executor = Arc::new(Executor::new(lease_client.clone(), model, endpoint, &self.limiter, metrics));
        let watched = executor.clone();
        self.tasks.spawn(async move { watched.watch_for_silence().await });
        // A live lane watches batches too: the sweep may have left some before its file was edited.
        let batcher = Arc::new(Batcher::new(executor.clone()));
        self.tasks.spawn(batcher.clone().run(self.watched_batches.clone()));
        let slots = match model.service {
            Service::Live => slots,
            Service::Batch => self.slots.unwrap_or(DEFAULT_SLOTS),
        };
        Some((JobRunner::Model(executor, batcher), slots))
    }

    fn start_beating(self: &Arc<Self>) {
        let (worker, id, store) = (self.clone(), self.id, self.services.store.clone());
        let standby = Standby::start(HEARTBEAT_LATE_AFTER, async move |card: &[u8]| {
            if let Err(error) = store.standby_heartbeat(id, card, LIFETIME).await {
                warn_now_and_then(&error);
            }
        });
        tokio::spawn(self.left.clone().run_until_cancelled_owned(async move {
            let beating = async {
                loop {
                    standby.note_heartbeat(worker.overload.timed(worker.beat()).await);
                    sleep(HEARTBEAT).await;
                }
            };
            tokio::join!(beating, worker.overload.measure())
        }));
    }

    /// Sends a heartbeat, and gives the status that was in it.
    async fn beat(&self) -> Vec<u8> {
        let lanes: Vec<_> =
            lock(&self.runs).values().flat_map(|serving| &serving.lanes).map(|lane| lane.load()).collect();
        self.metrics.note_load(&lanes);
        let version = env!("CARGO_PKG_VERSION").into();
        let card = encode(&WorkerStatus { id: self.id, version, providers: self.providers.offered(), lanes });
        if let Err(error) = self.services.store.heartbeat(MemberKind::Worker, self.id, &card, LIFETIME).await
        {
            warn_now_and_then(&error);
        }
        card
    }
}

fn slots(own: Option<u16>, limits: Limits) -> u16 {
    let wanted =
        own.map(u32::from).into_iter().chain(limits.max_in_flight).min().unwrap_or(DEFAULT_SLOTS.into());
    // A job that waits for its turn holds a reservation, and uses up the broker's patience.
    let five_minutes = limits.requests_per_minute.map_or(u32::MAX, |rate| rate.saturating_mul(5));
    wanted.min(five_minutes).clamp(1, u16::MAX.into()) as u16
}
