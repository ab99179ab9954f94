//! The coordinator's loop: send instances, take their results, and decide when the run is over.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use evalmill_base::batch::Batch;
use evalmill_base::ids::{CallKey, InstanceId};
use evalmill_base::job::{
    Announcement, Block, BlockKind, Content, Halt, InstanceReport, LaneId, Parking, Record,
};
use evalmill_base::money::Usd;
use evalmill_shared::member::RunDescriptor;
use evalmill_strategies::Role;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::assess::{Assessed, Grader, assess};
use super::books::{Balance, write};
use super::display::Display;
use super::flights::{Flight, Flights, Stage};
use super::links::{DeadLetter, Event, Survey};
use super::progress::Progress;
use super::{Ending, live};
use evalmill_archive::{Archive, CellRow, Live, Sweep, TracedCall};
use evalmill_sweep::Plan;

const TICK: Duration = Duration::from_millis(250);
/// A job that the broker gives up on is sent again, until it has happened this often.
const MOST_DEAD_LETTERS: u32 = 3;
/// Once the last call has landed, how long a closing run waits for the results that it completed.
const LAST_RESULTS: Duration = Duration::from_millis(500);
/// Workers look for sweeps several times a second, so by now any that can serve this one has said so.
const WORKERS_EXPECTED: Duration = Duration::from_millis(1_500);

type Grading<'a> = FuturesUnordered<LocalBoxFuture<'a, Result<Assessed, (InstanceId, Halt)>>>;

pub struct Conductor<'a> {
    pub plan: &'a Plan,
    pub archive: &'a Archive,
    pub sweep: &'a Sweep,
    pub rows: Vec<CellRow>,
    pub descriptor: &'a RunDescriptor,
    pub cluster: bool,
    pub progress: Progress,
    pub flights: Flights<'a>,
    pub grader: Grader<'a>,
    pub balance: Balance,
    /// Closes the ledger, and tells the workers.
    pub closing: CancellationToken,
    pub state: State,
}

/// What the loop has learnt so far.
#[derive(Default)]
pub struct State {
    survey: Survey,
    blocks: BTreeMap<LaneId, Block>,
    /// The worst case of a call that the budget had no room for.
    unaffordable: Option<Usd>,
    ending: Option<Ending>,
    last_activity: Option<Instant>,
    dead_letters: u64,
    dead_calls: HashMap<CallKey, u32>,
    served: HashSet<(String, String)>,
    unsampled: HashSet<CellRow>,
    unserved: HashSet<LaneId>,
    workers_expected: bool,
    /// Lanes whose batches can be neither submitted nor looked at.
    stuck: HashSet<LaneId>,
    collecting_since: Option<Instant>,
    said_collecting: bool,
    live: Live,
}

impl<'a> Conductor<'a> {
    pub async fn run(
        mut self,
        mut events: mpsc::Receiver<Event>,
        interrupted: CancellationToken,
    ) -> Result<Ending> {
        let (mut grading, mut display, started) = (Grading::new(), Display::new(self.plan), Instant::now());
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut tick = 0u64;
        loop {
            tokio::select! {
                Some(event) = events.recv() => self.handle(event, &mut grading).await?,
                Some(graded) = grading.next() => match graded {
                    Ok(assessed) => self.keep(vec![assessed]).await?,
                    Err((id, Halt::Parked(parking))) => self.park(id, parking),
                    Err((_, Halt::Failed(_))) => unreachable!("a failed grade is a result"),
                },
                () = interrupted.cancelled(), if self.state.ending.is_none() => self.end(Ending::Interrupted),
                _ = ticks.tick() => {
                    if self.state.ending.is_none() && self.archive.pause_asked(self.sweep.id)? {
                        self.end(Ending::Paused);
                    }
                    self.state.workers_expected = started.elapsed() >= WORKERS_EXPECTED;
                    if tick.is_multiple_of(4) {
                        self.describe();
                    }
                    tick += 1;
                    display.show(&self.progress.tallies, &self.balance, &self.state.live);
                }
            }
            if self.state.ending.is_none() {
                self.advance();
            } else if self.has_landed() {
                self.keep(Vec::new()).await?;
                let finished = self.progress.dispatcher.all_left() == 0;
                if finished && !self.balance.batches.is_empty() {
                    tracing::warn!(
                        "a batch is still pending and not in `spent`; run the sweep again to book it"
                    );
                }
                return Ok(self.state.ending.take().filter(|_| !finished).unwrap_or(Ending::Finished));
            }
        }
    }

    async fn handle(&mut self, event: Event, grading: &mut Grading<'a>) -> Result<()> {
        match event {
            Event::Reports(reports) => {
                let mut marked = Vec::new();
                for (report, records) in reports {
                    match self.receive(report, records) {
                        Some(assessed) if assessed.marked => marked.push(assessed),
                        Some(assessed) => grading.push(self.grader.clone().grade(assessed).boxed_local()),
                        None => {}
                    }
                }
                self.keep(marked).await?;
            }
            Event::DeadLetter(letter) => self.dead_letter(letter).await?,
            Event::Survey(survey) => {
                for lane in self.descriptor.lane_ids() {
                    let slots =
                        live::loads(&survey, self.descriptor, lane).map(|load| u32::from(load.slots)).sum();
                    self.progress.dispatcher.set_slots(lane, slots);
                }
                if self.state.ending.is_none() {
                    self.flights.send_the_lost(&survey, self.descriptor);
                }
                self.state.survey = survey;
                self.give_up_on_stuck_batches();
            }
            Event::Balance(balance) => {
                if self.state.ending.is_none() {
                    self.flights.wake(&balance, &mut self.progress.dispatcher);
                }
                if !self.balance.settled {
                    self.state.last_activity = Some(Instant::now());
                }
                self.balance = balance;
            }
        }
        Ok(())
    }

    /// Only the first report of an instance that is out counts; copies are dropped here.
    fn receive(&mut self, report: InstanceReport, records: Option<Vec<Record>>) -> Option<Assessed> {
        let flight = self.flights.out.get_mut(&report.id).filter(|flight| flight.stage == Stage::Sent)?;
        let place = flight.place;
        self.state.last_activity = Some(Instant::now());
        let assessed = match (&report.outcome, records) {
            (Err(Halt::Parked(parking)), _) => {
                self.park(report.id, parking.clone());
                None
            }
            // The store lost replies before they reached the archive.
            (_, None) => {
                self.park(report.id, Parking::Closed);
                None
            }
            (_, Some(records)) => {
                flight.stage = Stage::Grading;
                Some(assess(self.plan, place, self.rows[place.cell], report, records))
            }
        };
        self.flights.heard_from(place);
        assessed
    }

    async fn keep(&mut self, results: Vec<Assessed>) -> Result<()> {
        let (mut served, mut unsampled) = (Vec::new(), Vec::new());
        for Assessed { id, place, result, trace, .. } in &results {
            self.progress.record(*place, result);
            self.flights.out.remove(id);
            self.progress.dispatcher.returned(*place);
            let names = trace.calls.iter().chain(&trace.grading).filter_map(|call| match &call.content {
                Content::Model { reply, .. } => call.model.clone().zip(reply.served_by.clone()),
                Content::Program { .. } => None,
            });
            served.extend(names.filter(|name| self.state.served.insert(name.clone())));
            let left_out = |call: &TracedCall| {
                call.role == Role::Solver
                    && matches!(&call.content, Content::Model { prompt, .. } if prompt.temperature.is_none())
            };
            if trace.calls.iter().any(left_out) && self.state.unsampled.insert(result.cell) {
                unsampled.push(result.cell);
            }
        }
        let stops = std::mem::take(&mut self.progress.new_stops);
        if results.is_empty() && stops.is_empty() {
            return Ok(());
        }
        let (archive, sweep) = (self.archive, self.sweep.id);
        let change = || {
            results.iter().try_for_each(|assessed| archive.put_result(&assessed.result, &assessed.trace))?;
            served.iter().try_for_each(|(model, name)| archive.add_served(sweep, model, name))?;
            stops.iter().try_for_each(|(cell, stop)| {
                archive.set_stop(self.rows[*cell], &serde_json::to_value(stop)?)
            })?;
            unsampled.iter().try_for_each(|&cell| archive.note_temperature_left_out(cell))?;
            archive.touch(sweep)
        };
        write(archive, change).await
    }

    fn park(&mut self, id: InstanceId, parking: Parking) {
        let Some(flight) = self.flights.out.get_mut(&id) else { return };
        let place = flight.place;
        match parking {
            Parking::Closed if self.state.ending.is_none() => return self.flights.send([place]),
            Parking::Batch(lane) if self.state.ending.is_none() => {
                flight.stage = Stage::Parked { since: Instant::now(), lane };
                return self.progress.dispatcher.set_parked(place, true);
            }
            Parking::Closed | Parking::Batch(_) => {}
            Parking::Budget(needed) => self.state.unaffordable = Some(needed),
            Parking::Blocked(block) => {
                self.progress.dispatcher.block(place.cell);
                self.block(block);
            }
        }
        self.flights.out.remove(&id);
        self.progress.dispatcher.returned(place);
    }

    /// The batches stay for the next run. What waits for them, or for the money that they hold, waits no longer.
    fn give_up_on_stuck_batches(&mut self) {
        for lane in self.descriptor.lane_ids() {
            let stuck =
                live::loads(&self.state.survey, self.descriptor, lane).find_map(|load| load.stuck.clone());
            if let Some(block) = stuck {
                self.state.stuck.insert(lane);
                self.block(block);
            }
        }
        if self.state.stuck.is_empty() {
            return;
        }
        let none_will_end = self.balance.batches.iter().all(|batch| self.is_stuck(batch));
        let is_idle =
            |lane| live::loads(&self.state.survey, self.descriptor, lane).all(|load| load.waits.is_empty());
        let in_vain = |&(_, lane, for_a_while): &(InstanceId, LaneId, bool)| {
            self.state.stuck.contains(&lane) || (none_will_end && for_a_while && is_idle(lane))
        };
        for (id, ..) in self.flights.parked().filter(in_vain).collect::<Vec<_>>() {
            let Some(Flight { place, .. }) = self.flights.out.remove(&id) else { continue };
            let dispatcher = &mut self.progress.dispatcher;
            dispatcher.block(place.cell);
            dispatcher.set_parked(place, false);
            dispatcher.returned(place);
        }
    }

    fn is_stuck(&self, batch: &Batch) -> bool {
        self.state.stuck.iter().filter_map(|&lane| self.plan.model(lane)).any(|model| batch.is_for(model))
    }

    /// A batch that no instance needs any more, after an edit or another sweep's reply, is billed all the same.
    fn has_batches_to_collect(&self) -> bool {
        let is_watched = |batch: &Batch| {
            let watches = |lane| {
                self.plan.model(lane).is_some_and(|model| batch.is_for(model))
                    && live::loads(&self.state.survey, self.descriptor, lane).next().is_some()
            };
            !self.state.workers_expected || self.descriptor.lane_ids().any(watches)
        };
        self.balance.batches.iter().any(|batch| is_watched(batch) && !self.is_stuck(batch))
    }

    fn block(&mut self, block: Block) {
        let provider = |lane| self.plan.model(lane).map(|model| &model.provider);
        let covers = |lane: &LaneId| {
            *lane == block.lane
                || (block.kind == BlockKind::Account && provider(*lane) == provider(block.lane))
        };
        if !self.state.blocks.contains_key(&block.lane) {
            let name = self.descriptor.lane(block.lane).map(|lane| lane.name()).unwrap_or_default();
            let others_go_on = self.plan.cells.iter().any(|cell| !cell.lanes.iter().any(covers));
            if others_go_on {
                tracing::warn!("{name} is paused, and the others go on: {}", block.reason);
            }
        }
        for lane in self.descriptor.lane_ids().filter(covers) {
            self.state.blocks.entry(lane).or_insert_with(|| block.clone());
        }
        for (index, planned) in self.plan.cells.iter().enumerate() {
            if planned.lanes.iter().any(covers) {
                self.progress.dispatcher.block(index);
            }
        }
    }

    async fn dead_letter(&mut self, letter: DeadLetter) -> Result<()> {
        self.state.dead_letters += 1;
        let reason =
            || Halt::Failed("its job was delivered again and again, and no worker finished it".into());
        match letter {
            DeadLetter::Instance(job) => {
                let Some(flight) =
                    self.flights.out.get_mut(&job.id).filter(|flight| flight.stage == Stage::Sent)
                else {
                    return Ok(());
                };
                flight.dead_letters += 1;
                if flight.dead_letters < MOST_DEAD_LETTERS {
                    self.park(job.id, Parking::Closed);
                    return Ok(());
                }
                let report = InstanceReport {
                    id: job.id,
                    outcome: Err(reason()),
                    notes: Default::default(),
                    calls: vec![],
                    seconds: 0.0,
                };
                let assessed = self.receive(report, Some(Vec::new()));
                self.keep(assessed.into_iter().collect()).await?;
            }
            // Whoever waits for it publishes it again, until told to give up.
            DeadLetter::Call(job) => {
                let count = self.state.dead_calls.entry(job.key).or_default();
                *count += 1;
                if *count >= MOST_DEAD_LETTERS {
                    let announcement =
                        Announcement { run: self.descriptor.run, key: job.key, outcome: Err(reason()) };
                    // If this is lost, the job comes round again.
                    let _ = self.grader.store.announce(job.reply_to, &announcement).await;
                }
            }
            DeadLetter::Unreadable => {
                tracing::warn!("dropped a message that neither the workers nor this run can read")
            }
        }
        Ok(())
    }

    /// Sends what may go, and ends the run once nothing is out and nothing more can go.
    fn advance(&mut self) {
        let dispatcher = &mut self.progress.dispatcher;
        if self.state.unaffordable.is_none() {
            self.flights.send(dispatcher.fill(self.balance.spent + self.balance.unconfirmed));
        }
        let is_served = |lane| live::loads(&self.state.survey, self.descriptor, lane).next().is_some();
        if let Some(needed) = self.state.unaffordable {
            if !self.flights.out.values().any(|flight| is_served(self.flights.lane(flight))) {
                self.end(Ending::Budget { needed });
            }
        } else if self.flights.out.is_empty() && !dispatcher.waits_for_workers() {
            if dispatcher.all_left() == 0 && self.has_batches_to_collect() {
                let is_long = self.state.collecting_since.get_or_insert_with(Instant::now).elapsed()
                    >= WORKERS_EXPECTED;
                if is_long && !std::mem::replace(&mut self.state.said_collecting, true) {
                    tracing::info!("every result is in; waiting to book a batch that is still pending");
                }
                return;
            }
            let mut blocks: Vec<_> = self.state.blocks.values().cloned().collect();
            blocks.dedup();
            self.end(if blocks.is_empty() { Ending::Pilot } else { Ending::Blocked(blocks) });
        }
    }

    fn end(&mut self, ending: Ending) {
        self.state.ending = Some(ending);
        self.closing.cancel();
    }

    fn has_landed(&self) -> bool {
        let all_back = self.flights.out.values().all(|flight| matches!(flight.stage, Stage::Parked { .. }));
        self.balance.settled
            && (all_back || self.state.last_activity.is_none_or(|at| at.elapsed() >= LAST_RESULTS))
    }

    fn describe(&mut self) {
        let State { survey, blocks, unserved, workers_expected, .. } = &mut self.state;
        let priced =
            self.plan.lanes.iter().filter_map(|lane| lane.model()).all(|model| model.price.is_some());
        let mut lanes = live::lanes(survey, self.descriptor, &self.balance, blocks, &self.flights);
        for (id, lane) in self.descriptor.lane_ids().zip(&mut lanes) {
            let needed = |(index, cell): (usize, &evalmill_sweep::PlannedCell)| {
                cell.lanes.contains(&id) && self.progress.dispatcher.left(index) > 0
            };
            if lane.workers > 0 {
                unserved.remove(&id);
            } else if !*workers_expected || !self.plan.cells.iter().enumerate().any(needed) {
                lane.waits.clear();
            } else if unserved.insert(id) {
                tracing::warn!(
                    "{} waits: {}",
                    lane.model,
                    live::no_worker(survey, &self.descriptor.lanes[id.0])
                );
            }
        }
        self.state.live = Live {
            cluster: self.cluster,
            instances_in_flight: self.flights.out.len(),
            reserved: self.balance.reserved,
            projected: priced.then(|| self.balance.spent + self.progress.dispatcher.cost_left()),
            seconds_left: self.progress.seconds_left(),
            workers: live::workers(survey, self.descriptor),
            lanes,
            dead_letters: self.state.dead_letters,
            batches: live::batches(&self.balance.batches),
        };
        // Only a view of the moment: with the disk full, the next one will do.
        let _ = self.archive.set_live(self.sweep.id, &self.state.live);
    }
}
