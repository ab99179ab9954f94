//! How far a sweep has come: what is left to send, what has stopped early, and the running tallies.

mod pace;

use std::collections::BTreeMap;
use std::time::Instant;

use evalmill_base::job::LaneId;
use evalmill_base::money::{Service, Usd};
use pace::{Pace, Work};

use super::dispatch::{CellShape, Dispatcher, Place, Rules};
use crate::scoring::likely_bill;
use evalmill_archive::{InstanceResult, Outcome};
use evalmill_stats::stopping::{CellSpec, Stop, Stopper};
use evalmill_sweep::{Plan, estimate};

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub correct: u64,
    pub scored: u64,
    pub failed: u64,
    pub cost: Usd,
    pub stopped: bool,
}

pub struct Progress {
    pub dispatcher: Dispatcher,
    pub tallies: Vec<Tally>,
    /// Cells that have stopped and are not yet marked so in the archive.
    pub new_stops: Vec<(usize, Stop)>,
    stopper: Option<Stopper>,
    /// Each cell's model, and the calls that one of its instances is likely to make.
    weights: Vec<(LaneId, u32)>,
    paces: BTreeMap<LaneId, Pace>,
    started: Instant,
}

impl Progress {
    pub fn new(plan: &Plan, pilot: Option<usize>) -> Self {
        let shape = |(index, cell): (usize, &evalmill_sweep::PlannedCell)| CellShape {
            lane: cell.job.solver,
            items: cell.info.items,
            runs: cell.info.runs,
            width: estimate::width(plan, index),
            guess: estimate::guess(plan, index).dollars.map_or(Usd::ZERO, |[_, typical, _]| typical),
            baseline: cell.baseline.map(|baseline| plan.cells[baseline].job.solver),
            batch: cell
                .lanes
                .iter()
                .filter_map(|&lane| plan.model(lane))
                .any(|model| model.service == Service::Batch),
        };
        let rules = Rules { budget: plan.budget, stops_early: plan.stopping.is_some(), pilot };
        let spec = |cell: &evalmill_sweep::PlannedCell| CellSpec {
            id: cell.job.id,
            items: cell.info.items,
            runs: cell.info.runs,
            baseline: cell.baseline,
        };
        Self {
            dispatcher: Dispatcher::new(plan.cells.iter().enumerate().map(shape).collect(), rules),
            tallies: vec![Tally::default(); plan.cells.len()],
            new_stops: Vec::new(),
            stopper: plan.stopping.map(|rule| Stopper::new(rule, plan.cells.iter().map(spec).collect())),
            weights: plan.cells.iter().map(|cell| (cell.job.solver, cell.calls.typical.max(1))).collect(),
            paces: BTreeMap::new(),
            started: Instant::now(),
        }
    }

    pub fn record(&mut self, place: Place, result: &InstanceResult) {
        let (tally, failed) = (&mut self.tallies[place.cell], result.outcome == Outcome::Failed);
        tally.correct += u64::from(result.outcome == Outcome::Correct);
        tally.scored += u64::from(!failed);
        tally.failed += u64::from(failed);
        tally.cost += result.effort.cost;
        self.dispatcher.done(place, (!failed).then(|| likely_bill(result)));
        let Some(stopper) = &mut self.stopper else { return };
        let share = (!failed).then_some(f64::from(result.outcome == Outcome::Correct));
        for (cell, stop) in stopper.observe(place.cell, place.position, share) {
            self.dispatcher.stop(cell);
            self.tallies[cell].stopped = true;
            self.new_stops.push((cell, stop));
        }
    }

    /// That of the slowest model, once it is known for each. Call it about once a second.
    pub fn seconds_left(&mut self) -> Option<f64> {
        let mut work = BTreeMap::<LaneId, Vec<Work>>::new();
        for (cell, &(lane, calls_each)) in self.weights.iter().enumerate() {
            work.entry(lane).or_default().push(Work { instances: self.dispatcher.left(cell), calls_each });
        }
        let now = self.started.elapsed();
        let each =
            work.iter().map(|(lane, cells)| self.paces.entry(*lane).or_default().seconds_left(now, cells));
        // Every pace must see this moment, though an earlier one is unknown.
        each.collect::<Vec<_>>().into_iter().try_fold(0.0, |longest, seconds| Some(seconds?.max(longest)))
    }
}
