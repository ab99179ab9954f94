//! The instances that are out: sending them, and sending again those that were parked or lost.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use evalmill_base::batch::Batch;
use evalmill_base::call::Draw;
use evalmill_base::ids::{InstanceId, SweepId};
use evalmill_base::job::{InstanceJob, LaneId, encode};
use evalmill_shared::member::RunDescriptor;
use tokio::sync::mpsc;

use super::books::Balance;
use super::dispatch::{Dispatcher, Place};
use super::links::{Outgoing, Survey};
use super::live;
use evalmill_sweep::Plan;

/// A lane with instances out, nothing queued and nothing running for this long has lost them.
const LOST_AFTER: Duration = Duration::from_secs(4);
/// An instance parked for a batch is woken after this long if no batch is pending at all.
const NO_BATCH_AFTER: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Sent,
    Parked { since: Instant, lane: LaneId },
    Grading,
}

pub struct Flight {
    pub place: Place,
    pub stage: Stage,
    pub dead_letters: u32,
    /// How many batches had ended when it was last sent.
    batches_ended: u64,
    /// It was last woken though none of this sweep's batches had ended.
    woken_unprompted: bool,
}

pub struct Flights<'a> {
    plan: &'a Plan,
    sweep: SweepId,
    draw: Draw,
    outbox: mpsc::UnboundedSender<Outgoing>,
    pub out: HashMap<InstanceId, Flight>,
    batches_ended: u64,
    generation: Option<u64>,
    idle_since: HashMap<LaneId, Instant>,
}

impl<'a> Flights<'a> {
    pub fn new(plan: &'a Plan, sweep: SweepId, draw: Draw, outbox: mpsc::UnboundedSender<Outgoing>) -> Self {
        Self {
            plan,
            sweep,
            draw,
            outbox,
            out: HashMap::new(),
            batches_ended: 0,
            generation: None,
            idle_since: HashMap::new(),
        }
    }

    pub fn send(&mut self, places: impl IntoIterator<Item = Place>) {
        let mut by_lane = BTreeMap::<LaneId, Vec<Vec<u8>>>::new();
        for place in places {
            let (cell, items) = (&self.plan.cells[place.cell], &self.plan.benchmark_of(place.cell).items);
            let task = items.task(place.position, cell.needs);
            let id = InstanceId::of(&(
                self.sweep,
                cell.job.id,
                items.item(place.position).id,
                place.run,
                &task.question,
            ));
            let flight = self.out.entry(id).or_insert(Flight {
                place,
                stage: Stage::Sent,
                dead_letters: 0,
                batches_ended: 0,
                woken_unprompted: false,
            });
            flight.woken_unprompted =
                matches!(flight.stage, Stage::Parked { .. }) && flight.batches_ended == self.batches_ended;
            (flight.stage, flight.batches_ended) = (Stage::Sent, self.batches_ended);
            let job =
                InstanceJob { id, cell: cell.job.clone(), task, draw: Draw { run: place.run, ..self.draw } };
            by_lane.entry(cell.job.solver).or_default().push(encode(&job));
            self.idle_since.remove(&cell.job.solver);
        }
        for outgoing in by_lane {
            // The receiver goes only when the run is over.
            let _ = self.outbox.send(outgoing);
        }
    }

    pub fn lane(&self, flight: &Flight) -> LaneId {
        self.plan.cells[flight.place.cell].job.solver
    }

    pub fn heard_from(&mut self, place: Place) {
        self.idle_since.remove(&self.plan.cells[place.cell].job.solver);
    }

    /// The broker is never the only holder of an instance. A second copy does no harm: its calls are the same.
    pub fn send_the_lost(&mut self, survey: &Survey, descriptor: &RunDescriptor) {
        if survey.depths.is_empty() {
            return;
        }
        let reconnected =
            self.generation.replace(survey.generation).is_some_and(|known| known != survey.generation);
        let mut lost_lanes = Vec::new();
        for (lane, (queued, _)) in
            survey.depths.iter().enumerate().map(|(index, depth)| (LaneId(index), depth))
        {
            let loads = live::loads(survey, descriptor, lane);
            if *queued > 0 || loads.map(|load| load.instances).sum::<usize>() > 0 {
                self.idle_since.remove(&lane);
            } else if self.idle_since.entry(lane).or_insert_with(Instant::now).elapsed() >= LOST_AFTER {
                lost_lanes.push(lane);
            }
        }
        let lost = |flight: &&Flight| {
            flight.stage == Stage::Sent && (reconnected || lost_lanes.contains(&self.lane(flight)))
        };
        let places = self.out.values().filter(lost).map(|flight| flight.place).collect();
        self.send_in_order(places);
    }

    /// Sends again the parked instances whose batch may have ended.
    pub fn wake(&mut self, balance: &Balance, dispatcher: &mut Dispatcher) {
        self.batches_ended = balance.batches_ended;
        let ready = |flight: &&Flight| {
            let Stage::Parked { since, lane } = flight.stage else { return false };
            let served = |batch: &Batch| self.plan.model(lane).is_some_and(|model| batch.is_for(model));
            let patience = if balance.batches.is_empty() { NO_BATCH_AFTER } else { NO_BATCH_AFTER * 8 };
            flight.batches_ended != balance.batches_ended
                || (since.elapsed() >= patience && !balance.batches.iter().any(served))
        };
        let places: Vec<_> = self.out.values().filter(ready).map(|flight| flight.place).collect();
        places.iter().for_each(|&place| dispatcher.set_parked(place, false));
        self.send_in_order(places);
    }

    /// The instances that are parked, each with the lane that it waits for and whether it has for a while.
    pub fn parked(&self) -> impl Iterator<Item = (InstanceId, LaneId, bool)> {
        self.out.iter().filter_map(|(id, flight)| {
            let Stage::Parked { since, lane } = flight.stage else { return None };
            Some((*id, lane, flight.woken_unprompted || since.elapsed() >= NO_BATCH_AFTER))
        })
    }

    fn send_in_order(&mut self, mut places: Vec<Place>) {
        places.sort_by_key(|place| (place.position, place.run, place.cell));
        self.send(places);
    }
}
