//! How far a sweep has come: what is left to send, what has stopped early, and the running tallies.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use evalmill_shared::money::{Service, Usd};

use super::dispatch::{CellShape, Dispatcher, Place, Rules};
use crate::archive::{InstanceResult, Outcome};
use crate::scoring::likely_bill;
use crate::stats::stopping::{CellSpec, Stop, Stopper};
use crate::sweep::{Plan, estimate};

/// The time left is judged from the pace of about this long.
const PACE_WINDOW: Duration = Duration::from_secs(120);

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
    /// The calls that one instance of each cell is likely to make.
    weights: Vec<f64>,
    pace: VecDeque<(Instant, f64)>,
}

impl Progress {
    pub fn new(plan: &Plan, pilot: Option<usize>) -> Self {
        let shape = |(index, cell): (usize, &crate::sweep::PlannedCell)| CellShape {
            lane: cell.job.solver,
            items: cell.info.items,
            width: estimate::width(plan, index),
            guess: estimate::guess(plan, index).dollars.map_or(Usd::ZERO, |[_, typical, _]| typical),
            baseline: cell.baseline.map(|baseline| plan.cells[baseline].job.solver),
            batch: cell
                .lanes
                .iter()
                .filter_map(|&lane| plan.model(lane))
                .any(|model| model.service == Service::Batch),
        };
        let rules =
            Rules { runs: plan.runs, budget: plan.budget, stops_early: plan.stopping.is_some(), pilot };
        let spec = |cell: &crate::sweep::PlannedCell| CellSpec {
            id: cell.job.id,
            items: cell.info.items,
            baseline: cell.baseline,
        };
        Self {
            dispatcher: Dispatcher::new(plan.cells.iter().enumerate().map(shape).collect(), rules),
            tallies: vec![Tally::default(); plan.cells.len()],
            new_stops: Vec::new(),
            stopper: plan
                .stopping
                .map(|rule| Stopper::new(rule, plan.runs, plan.cells.iter().map(spec).collect())),
            weights: plan.cells.iter().map(|cell| cell.calls.typical.max(1).into()).collect(),
            pace: VecDeque::new(),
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
        for (cell, stop) in stopper.observe(place.cell, place.position, result.outcome) {
            self.dispatcher.stop(cell);
            self.tallies[cell].stopped = true;
            self.new_stops.push((cell, stop));
        }
    }

    /// Call it about once a second. `None` until some work has been seen to finish, and in a long stall.
    pub fn seconds_left(&mut self) -> Option<f64> {
        let left = self
            .weights
            .iter()
            .enumerate()
            .map(|(cell, weight)| weight * self.dispatcher.left(cell) as f64)
            .sum();
        self.pace.push_back((Instant::now(), left));
        while self.pace.len() > 2 && self.pace[1].0.elapsed() > PACE_WINDOW && self.pace[1].1 > left {
            self.pace.pop_front();
        }
        // A stall adds nothing new to remember.
        if self.pace.len() > 2 && self.pace[self.pace.len() - 2].1 == left {
            self.pace.pop_back();
        }
        let (&(since, then), &(moved, _)) = (self.pace.front()?, self.pace.back()?);
        (then > left && moved.elapsed() < PACE_WINDOW)
            .then(|| left * since.elapsed().as_secs_f64() / (then - left))
    }
}
