//! Feeds the run loop with events, and carries out its actions.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use evalmill_archive::{Archive, CellRow, Live, ResultRow, TracedCall};
use evalmill_core::ids::InstanceId;
use evalmill_core::job::{Announcement, Content, Halt, InstanceJob, InstanceReport, LaneId, Parking};
use evalmill_core::method::CallRole;
use evalmill_shared::queue::{MAX_MESSAGE_BYTES, Payload, Queue};
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Ending;
use super::assess::{Assessed, BatchScorer, Calls};
use super::books::write;
use super::connections::Outgoing;
use super::display::Display;
use super::in_flight::InstanceIndex;
use super::judging::{self, Judged, PendingMatch};
use super::run_loop::{Action, Event, RunLoop};
use super::served::ServedWatch;

const TICK: Duration = Duration::from_millis(250);
const TICKS_A_SECOND: u64 = 4;

/// Scorers that wait for calls.
type Scoring<'a> = FuturesUnordered<LocalBoxFuture<'a, Result<Assessed, (InstanceId, Parking)>>>;

pub struct Driver<'a> {
    pub run_loop: RunLoop<'a>,
    pub archive: &'a Archive,
    /// The archive's row for each of the plan's cells.
    pub rows: Vec<CellRow>,
    /// The stored results that wait to be scored again.
    pub solutions: HashMap<InstanceIndex, ResultRow>,
    pub cluster: bool,
    pub calls: Calls<'a>,
    pub scorer: BatchScorer,
    /// The queue that `outbox` leads to.
    pub queue: &'a dyn Queue,
    pub outbox: mpsc::UnboundedSender<Outgoing>,
    /// Closes the ledger, and tells the workers.
    pub closing: CancellationToken,
    pub served: ServedWatch<'a>,
    /// The cells that are recorded as having been sent no temperature.
    pub unsampled: HashSet<CellRow>,
}

impl<'a> Driver<'a> {
    pub async fn run(
        mut self,
        mut inbox: mpsc::Receiver<Vec<Event<'static>>>,
        interrupted: CancellationToken,
    ) -> Result<Ending> {
        let (mut scoring, mut display) = (Scoring::new(), Display::new(self.calls.plan));
        let mut judging = FuturesUnordered::<PendingMatch<'a>>::new();
        let (sweep, mut live, mut tick) = (self.calls.descriptor.sweep, Live::default(), 0u64);
        let to_try = Some(self.run_loop.begin_preflight()).filter(|cells| !cells.is_empty());
        let mut preflight: FuturesUnordered<_> = to_try
            .map(|cells| crate::preflight::unsupported(self.calls.clone(), cells))
            .into_iter()
            .collect();
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let (mut events, mut scored) = (Vec::new(), Vec::new());
            tokio::select! {
                Some(arrived) = inbox.recv() => events = arrived,
                Some(first) = scoring.next() => {
                    let others = std::iter::from_fn(|| scoring.next().now_or_never().flatten());
                    for outcome in std::iter::once(first).chain(others) {
                        match outcome {
                            Ok(assessed) => scored.push(assessed),
                            Err((id, parking)) => events.push(Event::ScoringParked(id, parking)),
                        }
                    }
                }
                Some(first) = judging.next() => {
                    let others = std::iter::from_fn(|| judging.next().now_or_never().flatten());
                    events = self.store_matches(std::iter::once(first).chain(others).collect()).await?;
                }
                Some(blocks) = preflight.next() => events.push(Event::Preflight(blocks)),
                () = interrupted.cancelled(), if self.run_loop.is_open() => events.push(Event::End(Ending::Interrupted)),
                _ = ticks.tick() => {
                    events.push(Event::Tick);
                    if self.archive.pause_asked(sweep)? {
                        events.push(Event::End(Ending::Paused));
                    }
                    if tick.is_multiple_of(TICKS_A_SECOND) {
                        live = self.run_loop.live(self.cluster);
                        // Only a view of the moment: with the disk full, the next one will do.
                        let _ = self.archive.set_live(sweep, &live);
                    }
                    tick += 1;
                    display.show(&self.run_loop.progress, &self.run_loop.balance, &live);
                }
            }
            while !events.is_empty() || !scored.is_empty() {
                let stored = std::mem::take(&mut scored);
                let mut happened: Vec<Event<'_>> = self.store(&stored).await?;
                happened.extend(stored.iter().map(|done| Event::Stored(done.id, &done.result)));
                happened.extend(std::mem::take(&mut events));
                let actions = self.run_loop.handle(Instant::now(), happened);
                if let Some(ending) = self.perform(actions, &mut scored, &scoring, &judging).await? {
                    self.store(&scored).await?;
                    return Ok(ending);
                }
            }
        }
    }

    /// Carries out actions. Results that need no call go to `scored`, and the others to `scoring`.
    async fn perform(
        &mut self,
        actions: Vec<Action>,
        scored: &mut Vec<Assessed>,
        scoring: &Scoring<'a>,
        judging: &FuturesUnordered<PendingMatch<'a>>,
    ) -> Result<Option<Ending>> {
        let Calls { plan, descriptor, .. } = self.calls;
        let (mut jobs, mut ending) = (BTreeMap::<LaneId, Vec<_>>::new(), None);
        let mut unscored = Vec::new();
        for action in actions {
            match action {
                Action::Publish(id, place, lane) => {
                    if let Some(message) = self.queue.pack(&Payload::new(self.job(id, place))) {
                        jobs.entry(lane).or_default().push(message);
                        continue;
                    }
                    let reason =
                        format!("the item is above the limit of {} MiB for a job", MAX_MESSAGE_BYTES >> 20);
                    let report = InstanceReport::halted(id, Halt::Failed(reason));
                    unscored.push(Assessed::reported(plan, place, self.rows[place.cell], report, Vec::new()));
                }
                Action::Score(place, mut report, records) => {
                    self.calls.unscope(&mut report.calls, &records);
                    let reused_from = self.calls.reuse.oldest_reused(&records);
                    let mut assessed =
                        Assessed::reported(plan, place, self.rows[place.cell], report, records);
                    assessed.result.reused_from = reused_from;
                    unscored.push(assessed);
                }
                Action::ScoreStored(id, place) => {
                    unscored.push(Assessed::stored(self.archive, plan, id, place, self.solutions[&place])?);
                }
                Action::ScoreRecorded(id, place) => {
                    unscored.push(Assessed::recorded(plan, id, place, self.rows[place.cell]));
                }
                Action::Judge(id, planned) => {
                    judging.push(judging::start(self.calls.clone(), self.archive, &self.rows, id, planned)?);
                }
                Action::FailCall { key, reply_to, halt } => {
                    let announcement = Announcement { run: descriptor.run, key, outcome: Err(halt) };
                    // If this is lost, the job comes round again.
                    let _ = self.calls.store.announce(reply_to, &announcement).await;
                }
                Action::MarkStopped(cell, stop) => {
                    let stop = serde_json::to_value(stop)?;
                    let mark = || {
                        self.archive
                            .set_stop(self.rows[cell], &stop)
                            .and_then(|()| self.archive.touch(descriptor.sweep))
                    };
                    write(self.archive, mark).await?;
                }
                Action::Warn(warning) => tracing::warn!("{warning}"),
                Action::Inform(news) => tracing::info!("{news}"),
                Action::Close => self.closing.cancel(),
                Action::Exit(how) => ending = Some(how),
            }
        }
        for outgoing in jobs {
            // The receiver goes only when the run is over.
            let _ = self.outbox.send(outgoing);
        }
        let are_done = self.scorer.score_without_calls(plan, &mut unscored);
        for (assessed, is_done) in unscored.into_iter().zip(are_done) {
            match is_done {
                // Among the scorers that wait, so that a long recording holds up neither other cells nor a signal.
                true if plan.cells[assessed.place.cell].replay.is_some() => {
                    scoring.push(Box::pin(std::future::ready(Ok(assessed))));
                }
                true => scored.push(assessed),
                false => scoring.push(self.calls.clone().score(assessed).boxed_local()),
            }
        }
        Ok(ending)
    }

    fn job(&self, id: InstanceId, place: InstanceIndex) -> InstanceJob {
        let (plan, InstanceIndex { cell, position, run }) = (self.calls.plan, place);
        let task = plan.benchmark_of(cell).items.task_in_run(position, run, plan.cells[cell].needs);
        let allowance = self.run_loop.progress.dispatcher.episode_allowance(cell);
        let columns = plan.cells[cell].sent_columns.as_ref();
        let row = columns.map(|columns| plan.benchmark_of(cell).items.sent_row(position, columns).into());
        InstanceJob {
            id,
            cell: plan.cells[cell].job.clone(),
            task,
            row,
            draw: self.calls.draw_of(run),
            allowance,
        }
    }

    /// Writes the matches that are over in one transaction, and gives an event for each outcome.
    async fn store_matches(
        &mut self,
        outcomes: Vec<Result<Judged, (InstanceId, Parking)>>,
    ) -> Result<Vec<Event<'static>>> {
        let (archive, sweep) = (self.archive, self.calls.descriptor.sweep);
        let mut sightings = Vec::new();
        for judged in outcomes.iter().flatten() {
            for cell in judged.cells {
                sightings.extend(self.served.observe(cell, &judged.calls, true));
            }
        }
        let change = || {
            outcomes
                .iter()
                .flatten()
                .try_for_each(|judged| archive.put_match(sweep, &judged.result, &judged.replies))?;
            sightings.iter().try_for_each(|sighting| sighting.store(archive, sweep))?;
            archive.touch(sweep)
        };
        write(archive, change).await?;
        self.release_replies(outcomes.iter().flatten().map(|judged| judged.result.id).collect());
        let event = |outcome| match outcome {
            Ok(Judged { result, .. }) => Event::Judged(
                result.id,
                judging::pairing_verdict(&result),
                result.cost.filter(|_| !result.is_forfeit()),
            ),
            Err((id, parking)) => Event::ScoringParked(id, parking),
        };
        // Matches are no cell's own work, so a judge that changes pauses the whole sweep.
        let change = sightings.into_iter().find_map(|sighting| sighting.change);
        let pause = change.map(|problem| Event::End(Ending::ModelChanged(problem)));
        Ok(pause.into_iter().chain(outcomes.into_iter().map(event)).collect())
    }

    /// Writes results in one transaction, with what their calls show about their models, and gives an event for each
    /// model that has changed.
    async fn store(&mut self, results: &[Assessed]) -> Result<Vec<Event<'static>>> {
        if results.is_empty() {
            return Ok(Vec::new());
        }
        let (mut sightings, mut unsampled) = (Vec::new(), Vec::new());
        for Assessed { place, result, trace, .. } in results {
            sightings.extend(self.served.observe(place.cell, &trace.calls, false));
            sightings.extend(self.served.observe(place.cell, &trace.grading, true));
            let left_out = |call: &TracedCall| {
                call.role == CallRole::Solver
                    && matches!(&call.content, Content::Model { prompt, .. } if prompt.temperature.is_none())
            };
            if trace.calls.iter().any(left_out) && self.unsampled.insert(result.cell) {
                unsampled.push(result.cell);
            }
        }
        let (archive, sweep) = (self.archive, self.calls.descriptor.sweep);
        let change = || {
            results.iter().try_for_each(|Assessed { place, result, trace, .. }| {
                match self.solutions.get(place) {
                    Some(&row) => archive.replace_result(row, result, trace),
                    None => archive.put_result(result, trace),
                }
            })?;
            sightings.iter().try_for_each(|sighting| sighting.store(archive, sweep))?;
            unsampled.iter().try_for_each(|&cell| archive.note_temperature_left_out(cell))?;
            archive.touch(sweep)
        };
        write(archive, change).await?;
        // A second copy would pay again for a reply that is gone, so those stay until the sweep ends.
        let mut done = Vec::from_iter(results.iter().map(|assessed| assessed.id));
        done.retain(|id| !self.run_loop.was_sent_twice(*id));
        self.release_replies(done);
        Ok(sightings
            .into_iter()
            .filter_map(|seen| Some(Event::ModelChanged(seen.cell, seen.change?)))
            .collect())
    }

    /// Lets a cache that is over its size drop the replies of instances or matches that are in the archive.
    fn release_replies(&self, done: Vec<InstanceId>) {
        let (store, sweep) = (self.calls.store.clone(), self.calls.descriptor.sweep);
        // If this is lost, the end of the sweep makes up for it.
        tokio::spawn(async move { store.release_replies(sweep, &done).await });
    }
}
