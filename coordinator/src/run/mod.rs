//! Runs a sweep, or goes on with one.

mod assess;
mod books;
mod dispatch;
pub mod display;
mod driver;
mod hosted;
mod in_flight;
pub mod judging;
mod links;
mod live;
pub mod matches;
mod opening;
mod progress;
mod python;
pub mod resume;
mod reuse;
mod run_loop;
mod verdict;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::edits::{Edits, Standing};
use anyhow::Result;
pub use books::{ArchivedBatches, pending_batches};
use books::{Balance, Bookkeeper};
pub use dispatch::BATCH_LOOKAHEAD;
use evalmill_archive::Spend;
use evalmill_base::call::Draw;
use evalmill_base::ids::{MemberId, SweepId};
use evalmill_base::money::{Service, Usage, Usd};
use evalmill_base::problem::Problem;
use evalmill_base::provider::Model;
use evalmill_shared::member::{Lane, RunDescriptor};
use evalmill_shared::service::retry_until_available;
use evalmill_shared::store::{Ledger, SqliteStore};
use evalmill_worker::sandbox::Sandbox;
use evalmill_worker::{Caller, Services, Worker};
pub use hosted::{book_leftovers, run_hosted};
pub use in_flight::Place;
use links::Links;
use progress::Progress;
pub use python::{check_python, check_python_on};
use run_loop::{Event, RunLoop};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use verdict::{Ending, Verdict};

use crate::keyring::Keyring;
use crate::settings::Settings;
use crate::{backends, signals};
use evalmill_archive::{Archive, CellRow, Origin, ResultRow, State, Sweep};
use evalmill_sweep::Plan;

const BOOK_EVERY: Duration = Duration::from_millis(200);
const BOOK_EVERY_WHILE_CLOSING: Duration = Duration::from_millis(25);
/// Queues that could not be deleted in this time are deleted by the next run, or expire.
const TIDYING: Duration = Duration::from_secs(10);
/// Workers look for sweeps several times in this long.
const WORKERS_NOTICE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Options {
    pub fresh: bool,
    pub retry_failed: bool,
    pub listen: Option<String>,
    /// Run only this many instances of each cell.
    pub pilot: Option<usize>,
    /// Solve nothing, and score stored solutions only where that calls no model.
    pub only_scoring: bool,
    /// Set where a team's server runs the sweep.
    pub hosted: Option<hosted::Hosted>,
}

pub async fn run(plan: &Plan, options: &Options, settings: &Settings) -> Result<(Archive, Verdict)> {
    let hosted = options.hosted.as_ref().map(|hosted| &hosted.run);
    // A server's own worker serves its sweeps as a cluster's would.
    let cluster = match (&options.hosted, settings.is_cluster()?) {
        (Some(hosted), _) => Some(hosted.services.clone()),
        (None, true) => Some(backends::open(settings).await?),
        (None, false) => None,
    };
    let keyring = if cluster.is_some() { Ok(Keyring::default()) } else { own_keys(plan).await };
    let known = Archive::open(&settings.state_dir)?
        .map(|archive| archive.sweep_named(&plan.name))
        .transpose()?
        .flatten();
    // A finished sweep needs no key, but a new one should leave nothing behind for want of one.
    if let (Err(problem), true) = (&keyring, known.is_none() || options.fresh) {
        return Err(problem.clone().into());
    }
    let archive = Archive::create(&settings.state_dir)?;
    let _lock = hosted.is_none().then(|| archive.lock(&plan.name)).transpose()?;
    let missing_key = keyring.as_ref().err().filter(|_| !options.only_scoring).cloned();
    let interrupted = hosted.map_or_else(signals::watch, |hosted| Ok(hosted.stop.clone()))?;
    let (me, stop) = (MemberId::random(), CancellationToken::new());
    let _stop = stop.clone().drop_guard();
    let (services, worker) = match cluster {
        Some(services) => (services, None),
        None => {
            let services = backends::open(settings).await?;
            let worker =
                Worker::start(me, services.clone(), Arc::new(keyring.unwrap_or_default()), None).await;
            worker.serve_owner_only();
            (services, Some(worker))
        }
    };
    let registry = worker.as_ref().map(|worker| worker.registry());
    let site = evalmill_web::Site {
        state_dir: Some(settings.state_dir.clone()),
        token: settings.token.clone(),
        registry,
    };
    let server = match &options.listen {
        Some(address) => Some(evalmill_web::start_for_run(address, site).await?),
        None => None,
    };
    if let (Some(sweep), true) = (&known, settings.is_cluster()?) {
        opening::refuse_a_running_copy(&archive, &*services.store, sweep).await?;
    }

    let resumed = resume::resumed(&archive, plan, options)?;
    if let Some(sweep) = resumed.as_ref().filter(|_| options.fresh) {
        tracing::warn!(
            "`--fresh` is RESUMING `{}`, which began on {} and has work left. If the model has changed since, \
             the score will MIX TWO CHECKPOINTS: stop now, and name each checkpoint with `--revision` in place of `--fresh`",
            sweep.name,
            sweep.created_at.strftime("%F at %H:%M UTC")
        );
    }
    let mut progress = Progress::new(plan, options);
    let stored = resumed.as_ref().map(|sweep| (&archive, sweep));
    let edits = Edits::of(stored, plan, options.retry_failed, |place, result, standing| {
        if standing == Standing::Current {
            progress.record(place, result);
        }
    })?;
    let relabelled = judging::restore(stored, plan, options.retry_failed, &mut progress.arenas)?;
    progress.stop_settled_arenas();
    let needs_calls = progress.dispatcher.all_left() > edits.to_rescore() || progress.matches_left() > 0;
    if let Some(problem) = missing_key.filter(|_| needs_calls) {
        return Err(problem.into());
    }
    if worker.is_some() && progress.dispatcher.all_left() > edits.to_rescore() {
        check_python(plan).await?;
    }
    let notices =
        resumed.as_ref().map(|sweep| opening::notices(&archive, sweep, plan, &edits)).transpose()?;

    // Only now, so that a run that is refused leaves the archive as it was.
    let sweep = resumed.map_or_else(|| resume::add(&archive, plan, options.fresh), Ok)?;
    if !options.only_scoring {
        plan.warnings.iter().chain(notices.iter().flatten()).for_each(|warning| tracing::warn!("{warning}"));
    }
    let rows =
        resume::apply(&archive, sweep.id, plan, &edits, |place, result| progress.record(place, result))?;
    relabelled.apply(&archive, sweep.id, plan)?;
    let mut solutions = HashMap::new();
    for (index, cell) in edits.cells.into_iter().enumerate() {
        if !options.only_scoring || plan.benchmark_of(index).scorer.needs().calls == 0 {
            // Out of the sweep until they are scored, so that no figure mixes old scores with new ones.
            archive.move_results(&Vec::from_iter(cell.to_grade.iter().map(|stale| (stale.row, None))))?;
            for stale in cell.to_grade {
                progress.dispatcher.solved(stale.place);
                solutions.insert(stale.place, stale.row);
            }
        }
    }
    archive.atomically(|| {
        let overrides = serde_json::to_value(&plan.overrides)?;
        archive.set_origin(sweep.id, &Origin { file: plan.file.clone(), overrides })?;
        // With nothing to do, it keeps the higher budget that it was finished under.
        let has_work = !progress.is_finished() || sweep.state != State::Finished;
        let higher = sweep.budget.zip(plan.budget).map(|(earlier, given)| earlier.max(given));
        hosted.iter().try_for_each(|hosted| hosted.allowance.open(&archive, sweep.id))?;
        archive.begin_run(sweep.id, if has_work { plan.budget } else { higher }, &plan.manifest)
    })?;
    if !options.only_scoring {
        relabelled.notice(progress.matches_left()).inspect(|notice| tracing::warn!("{notice}"));
        opening::announce(plan, &progress, settings.is_cluster()?, hosted.is_some());
    }
    hosted.iter().try_for_each(|hosted| (hosted.begun)())?;

    let caller = match &worker {
        Some(worker) => worker.caller.clone(),
        None => Caller::start(me, services.clone(), stop).await,
    };
    let mut descriptor = describe(plan, me, sweep.id, &archive.spend(sweep.id)?)?;
    descriptor.has_budget |= hosted.is_some_and(|hosted| hosted.budgeted);
    let session = Session {
        plan,
        archive: &archive,
        sweep: &sweep,
        descriptor: &descriptor,
        services: &services,
        worker: worker.as_ref(),
        cluster: settings.is_cluster()?,
        allowance: hosted.map(|hosted| &hosted.allowance),
    };
    session.clear_leftovers(settings).await?;
    let (ending, opening, closing) = session.drive(rows, solutions, progress, caller, interrupted).await?;
    session.tidy().await?;
    let verdict = Verdict::new(plan, ending, &opening, &closing);
    let earlier =
        sweep.reason.clone().map(|reason| Problem::new(reason, sweep.remedy.clone().unwrap_or_default()));
    let (state, problem) = match options.only_scoring && verdict.exit == crate::exit::Exit::Finished {
        true => (sweep.state, earlier.as_ref()),
        false => (verdict.state, verdict.problem.as_ref()),
    };
    if hosted.is_none() {
        books::write(&archive, || archive.end_run(sweep.id, state, problem)).await?;
    }
    if state == evalmill_archive::State::Finished {
        // If the store is away, the replies stay until they expire or the sweep is run again.
        let _ = services.store.release_all_replies(sweep.id).await;
    }
    if let Some(server) = server {
        server.show_ending().await;
    }
    Ok((archive, verdict))
}

/// Tells the workers what they need to know of a run.
fn describe(plan: &Plan, run: MemberId, sweep: SweepId, spend: &[Spend]) -> Result<RunDescriptor> {
    let models = plan.lanes.iter().filter_map(Lane::model);
    Ok(RunDescriptor {
        run,
        sweep,
        name: plan.name.clone(),
        lanes: plan.lanes.clone(),
        simulator: plan.simulation.as_ref().map(serde_json::to_value).transpose()?,
        has_budget: plan.budget.is_some(),
        surcharges: models.filter_map(|model| Some((model.id(), surcharge(model, spend)?))).collect(),
        closing: false,
    })
}

/// Works out how much more than its price the average call to a model has cost, if it has cost more.
fn surcharge(model: &Model, spend: &[Spend]) -> Option<Usd> {
    let (price, id) = (model.price.as_ref()?, model.id());
    let lines = spend.iter().filter(|line| line.account.model == id && line.calls_paid > 0);
    let excess = lines.map(|line| {
        let mean = |tokens: u64| tokens.div_ceil(line.calls_paid);
        let usage = Usage {
            fresh_input: mean(line.usage.fresh_input),
            cache_read: mean(line.usage.cache_read),
            cache_write: mean(line.usage.cache_write),
            output: mean(line.usage.output),
            reasoning: 0,
        };
        line.spent.times(1.0 / line.calls_paid as f64) - price.billed(&usage, Service::Live)
    });
    excess.max().filter(|excess| *excess > Usd::ZERO)
}

/// Gathers the keys that the worker inside `run` needs.
pub async fn own_keys(plan: &Plan) -> Result<Keyring, Problem> {
    let mut keyring = Keyring::default();
    for lane in &plan.lanes {
        match lane {
            Lane::Model(model) => keyring.add(&model.provider, plan.tables.get(&model.provider))?,
            Lane::Programs => drop(Sandbox::detect().await?),
            Lane::Python(_) => {}
        }
    }
    Ok(keyring)
}

/// One `run` of a sweep.
struct Session<'a> {
    plan: &'a Plan,
    archive: &'a Archive,
    sweep: &'a Sweep,
    descriptor: &'a RunDescriptor,
    services: &'a Services,
    worker: Option<&'a Arc<Worker>>,
    cluster: bool,
    allowance: Option<&'a evalmill_server::Allowance>,
}

impl Session<'_> {
    /// Runs the run loop to its end. Returns how it ended, and the books before and after.
    async fn drive(
        &self,
        rows: Vec<CellRow>,
        solutions: HashMap<Place, ResultRow>,
        progress: Progress,
        caller: Arc<Caller>,
        interrupted: CancellationToken,
    ) -> Result<(Ending, Balance, Balance)> {
        let &Self { plan, archive, sweep, descriptor, services, worker, cluster, allowance } = self;
        let mut keeper = Bookkeeper::start(archive, &*services.store, descriptor, plan.budget).await?;
        keeper.allowance = allowance;
        let opening = keeper.update(false).await?;
        let ((events, inbox), (outbox, outgoing)) = (mpsc::channel(2), mpsc::unbounded_channel());
        let closing = CancellationToken::new();
        let links = Links {
            services: services.clone(),
            descriptor: descriptor.clone(),
            worker: worker.cloned(),
            events: events.clone(),
            closing: closing.clone(),
        };
        retry_until_available(|| links.declare()).await;
        // On the runtime's own thread, where scoring and the archive cannot delay its heartbeats.
        let links = AbortOnDropHandle::new(tokio::spawn(links.run(outgoing)));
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
            noted: Default::default(),
            archive,
            rows,
            solutions,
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
        let ending = tokio::select! {
            ending = driver.run(inbox, interrupted) => ending,
            error = keep_books => Err(error),
            Err(crash) = links => Err(crash.into()),
        };
        if ending.is_err() {
            // Nobody will be watching the spend.
            let _ = services.store.close_ledger(sweep.id).await;
        }
        Ok((ending?, opening, keeper.close().await?))
    }

    /// What a run that was killed left behind, in either mode.
    async fn clear_leftovers(&self, settings: &Settings) -> Result<()> {
        let (sweep, mut queues) = (self.sweep.id, self.archive.queues(self.sweep.id)?);
        if !self.cluster {
            if !queues.is_empty() {
                tracing::warn!(
                    "its last run on a cluster was cut off: charges still in Redis are booked when it next runs there"
                );
            }
            return Ok(());
        }
        if SqliteStore::path(&settings.state_dir).exists() {
            let embedded = SqliteStore::open(&settings.state_dir)?;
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

    async fn tidy(&self) -> Result<()> {
        if let Some(worker) = self.worker {
            worker.leave().await;
            return Ok(());
        }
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
