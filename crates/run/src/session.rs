//! One run of a sweep: the run loop, with the tasks that serve it and the queues that it owns.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use evalmill_archive::{Archive, CellRow, ResultRow, Sweep};
use evalmill_core::call::Draw;
use evalmill_shared::member::RunDescriptor;
use evalmill_shared::service::retry_until_available;
use evalmill_shared::store::{Ledger, SqliteStore};
use evalmill_sweep::Plan;
use evalmill_worker::{Caller, Services};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::books::{self, Balance, Bookkeeper};
use crate::connections::{Connections, OwnWorker};
use crate::files::FileSupplier;
use crate::run_loop::{Event, RunLoop};
use crate::{Ending, InstanceIndex, Progress, assess, driver, reuse, served};

const BOOK_EVERY: Duration = Duration::from_millis(200);
const BOOK_EVERY_WHILE_CLOSING: Duration = Duration::from_millis(25);
/// Queues that could not be deleted in this time are deleted by the next run, or expire.
const TIDYING: Duration = Duration::from_secs(10);
/// Workers look for sweeps several times in this long.
const WORKERS_NOTICE: Duration = Duration::from_secs(1);

/// One `run` of a sweep.
pub struct Session<'a> {
    pub plan: &'a Plan,
    pub archive: &'a Archive,
    pub sweep: &'a Sweep,
    pub descriptor: &'a RunDescriptor,
    pub services: &'a Services,
    /// In embedded mode.
    pub own_worker: Option<OwnWorker>,
    pub cluster: bool,
    pub allowance: Option<&'a dyn books::Allowance>,
}

impl Session<'_> {
    /// Runs the run loop to its end. Returns how it ended, and the books before and after.
    pub async fn drive(
        &self,
        rows: Vec<CellRow>,
        solutions: HashMap<InstanceIndex, ResultRow>,
        progress: Progress,
        caller: Arc<Caller>,
        interrupted: CancellationToken,
    ) -> Result<(Ending, Balance, Balance)> {
        let &Self { plan, archive, sweep, descriptor, services, ref own_worker, cluster, allowance } = self;
        let unpinned = books::write(archive, || reuse::unpinned_lanes(archive, plan, sweep)).await?;
        let descriptor = &RunDescriptor { unpinned, ..descriptor.clone() };
        let mut keeper = Bookkeeper::start(archive, &*services.store, descriptor, plan.budget).await?;
        keeper.allowance = allowance;
        let opening = keeper.update(false).await?;
        let ((events, inbox), (outbox, outgoing)) = (mpsc::channel(2), mpsc::unbounded_channel());
        let closing = CancellationToken::new();
        let connections = Connections {
            services: services.clone(),
            descriptor: descriptor.clone(),
            own_worker: own_worker.clone(),
            events: events.clone(),
            closing: closing.clone(),
        };
        retry_until_available(|| connections.declare()).await;
        // On the runtime's own thread, where scoring and the archive cannot delay its heartbeats.
        let connections = AbortOnDropHandle::new(tokio::spawn(connections.run(outgoing)));
        let draw = Draw { seed: plan.seed, fresh: sweep.fresh.then_some(sweep.id), ..Draw::default() };
        let run_loop = RunLoop::new(plan, descriptor, progress, opening.clone(), Instant::now());
        let driver = driver::Driver {
            run_loop: if cluster { run_loop } else { run_loop.with_own_worker() },
            calls: assess::Calls {
                plan,
                descriptor,
                caller,
                store: services.store.clone(),
                draw,
                reuse: std::rc::Rc::new(reuse::ReuseWatch::new(sweep)),
            },
            cluster,
            closing: closing.clone(),
            served: served::ServedWatch::load(archive, plan, &rows)?,
            scorer: Default::default(),
            unsampled: Default::default(),
            archive,
            rows,
            solutions,
            queue: &*services.queue,
            outbox,
        };
        let keep_books = async {
            loop {
                match closing.is_cancelled() {
                    true => tokio::time::sleep(BOOK_EVERY_WHILE_CLOSING).await,
                    false => drop(closing.run_until_cancelled(tokio::time::sleep(BOOK_EVERY)).await),
                }
                match keeper.update(closing.is_cancelled()).await {
                    Ok(balance) => drop(events.send(vec![Event::Balance(balance)]).await),
                    Err(error) => return error,
                }
            }
        };
        let mut files = FileSupplier::new(archive, &*services.store, sweep.id);
        let ending = tokio::select! {
            ending = driver.run(inbox, interrupted) => ending,
            error = keep_books => Err(error),
            Err(error) = files.run(plan) => Err(error),
            Err(crash) = connections => Err(crash.into()),
        };
        files.close().await;
        if ending.is_err() {
            // Nobody will be watching the spend.
            let _ = services.store.close_ledger(sweep.id).await;
        }
        Ok((ending?, opening, keeper.close().await?))
    }

    /// Clears what a run that was killed left behind, in either mode.
    pub async fn clear_leftovers(&self, state_dir: &Path) -> Result<()> {
        let (sweep, mut queues) = (self.sweep.id, self.archive.queues(self.sweep.id)?);
        if !self.cluster {
            if !queues.is_empty() {
                tracing::warn!(
                    "its last run on a cluster was cut off: charges still in Redis are booked when it next runs there"
                );
            }
            return Ok(());
        }
        if SqliteStore::path(state_dir).exists() {
            let embedded = SqliteStore::open(state_dir)?;
            if retry_until_available(|| embedded.statement(sweep, None)).await.is_some() {
                Bookkeeper::start(self.archive, &embedded, self.descriptor, None).await?.close().await?;
                retry_until_available(|| embedded.forget_sweep(sweep)).await;
            }
        }
        if !queues.is_empty() {
            // Workers must see that the killed run is over before its queues go, or they wait for the broker.
            retry_until_available(|| self.services.store.start_ledger(sweep, self.descriptor.run)).await;
            tokio::time::sleep(WORKERS_NOTICE).await;
        }
        if self.delete_queues(&queues).await {
            queues.clear();
        }
        queues.extend(self.descriptor.queues().into_iter().map(|queue| queue.name));
        self.archive.set_queues(sweep, &queues)
    }

    /// Leaves the fleet and deletes the queues, where the run has no worker of its own.
    pub async fn tidy(&self) -> Result<()> {
        // If the store is away, the descriptor's lifetime runs out instead.
        let _ = self.services.store.leave(self.descriptor.run).await;
        if !self.cluster {
            let queues: Vec<_> = self.descriptor.queues().into_iter().map(|queue| queue.name).collect();
            self.delete_queues(&queues).await;
        } else if self.delete_queues(&self.archive.queues(self.sweep.id)?).await {
            books::write(self.archive, || self.archive.set_queues(self.sweep.id, &[])).await?;
        }
        Ok(())
    }

    async fn delete_queues(&self, names: &[String]) -> bool {
        let delete = async {
            for name in names.iter().rev() {
                retry_until_available(|| self.services.queue.delete(name)).await;
            }
        };
        tokio::time::timeout(TIDYING, delete).await.is_ok()
    }
}
