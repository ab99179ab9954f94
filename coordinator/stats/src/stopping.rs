//! Decides when a cell has seen enough items.
//!
//! Only a complete prefix of the shuffled order is judged, item by item. So quick answers bias nothing, and the
//! same results give the same stops in whatever order they arrive. A score is a share of its range, from 0 to 1.

use std::fmt;

use evalmill_base::ids::CellId;
use serde::{Deserialize, Serialize};

use super::sequential::{ConfidenceSequence, SequentialTest};
use super::{ALPHA, Interval};
use evalmill_base::text::counted;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rule {
    /// Stop a cell once it is shown to be better or worse than its baseline.
    pub decided: bool,
    /// Stop a cell once the interval of its mean, from end to end, is no wider than this share.
    pub interval_width: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CellSpec {
    pub id: CellId,
    pub items: usize,
    pub runs: u32,
    /// An index into the cells. A baseline has no baseline of its own.
    pub baseline: Option<usize>,
}

/// Why a cell stopped. `items` is the length of the prefix that was judged. This is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Stop {
    /// It is better than its baseline where `difference` is above zero, and otherwise worse.
    Decided {
        items: usize,
        baseline: String,
        difference: f64,
        p_value: f64,
        threshold: f64,
    },
    /// Every cell that is compared to it has stopped.
    Baseline {
        items: usize,
    },
    IntervalWidth {
        items: usize,
        interval: Interval,
        width: f64,
    },
}

impl Stop {
    pub fn items(&self) -> usize {
        let (Self::Decided { items, .. } | Self::Baseline { items } | Self::IntervalWidth { items, .. }) =
            self;
        *items
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "after {}: ", counted(self.items() as u64, "item"))?;
        match self {
            Self::Decided { baseline, difference, p_value, threshold, .. } => write!(
                formatter,
                "{:.1} points {} than {baseline} (anytime-valid p = {}, needed {})",
                difference.abs() * 100.0,
                if *difference > 0.0 { "better" } else { "worse" },
                super::p_shown(*p_value),
                super::p_shown(*threshold),
            ),
            Self::Baseline { .. } => write!(formatter, "every cell compared to it had stopped"),
            Self::IntervalWidth { width, .. } => {
                write!(formatter, "its interval was at most {:.1} points wide", width * 100.0)
            }
        }
    }
}

/// Scores are added as whole numbers of this many parts, since a sum of floats depends on their order.
const PARTS: f64 = (1u64 << 40) as f64;

#[derive(Clone, Copy, Default)]
struct Item {
    arrived: u32,
    parts: u64,
    failed: bool,
}

struct Track {
    spec: CellSpec,
    compared_to_it: Vec<usize>,
    items: Vec<Item>,
    /// How many items, from the first on, have all their runs.
    complete: usize,
    judged: usize,
    test: SequentialTest,
    sequence: ConfidenceSequence,
    /// What its own items have shown. A baseline may have to go on all the same.
    verdict: Option<Stop>,
    stopped: bool,
}

pub struct Stopper {
    rule: Rule,
    /// The p-value that decides a comparison, by Bonferroni's correction over all of them.
    threshold: f64,
    tracks: Vec<Track>,
}

impl Stopper {
    pub fn new(rule: Rule, cells: Vec<CellSpec>) -> Self {
        let track = |(index, spec): (usize, CellSpec)| Track {
            spec: CellSpec {
                baseline: spec.baseline.filter(|&other| rule.decided && other != index),
                ..spec
            },
            compared_to_it: Vec::new(),
            items: Vec::new(),
            complete: 0,
            judged: 0,
            test: SequentialTest::default(),
            sequence: ConfidenceSequence::default(),
            verdict: None,
            stopped: false,
        };
        let mut tracks: Vec<Track> = cells.into_iter().enumerate().map(track).collect();
        let mut comparisons = 0;
        for cell in 0..tracks.len() {
            if let Some(baseline) = tracks[cell].spec.baseline {
                tracks[baseline].compared_to_it.push(cell);
                comparisons += 1;
            }
        }
        Self { rule, threshold: ALPHA / f64::from(comparisons.max(1)), tracks }
    }

    /// Takes each instance's score once, in any order: `None` where it failed. Returns the cells that stop now;
    /// each is returned once.
    pub fn observe(&mut self, cell: usize, position: usize, share: Option<f64>) -> Vec<(usize, Stop)> {
        let track = &mut self.tracks[cell];
        if track.items.len() <= position {
            track.items.resize(position + 1, Item::default());
        }
        let item = &mut track.items[position];
        item.arrived += 1;
        item.parts += (share.unwrap_or(0.0).clamp(0.0, 1.0) * PARTS) as u64;
        item.failed |= share.is_none();
        let before = track.complete;
        while track.items.get(track.complete).is_some_and(|item| item.arrived >= track.spec.runs) {
            track.complete += 1;
        }
        if track.complete == before {
            return Vec::new();
        }
        let mut touched = track.compared_to_it.clone();
        touched.push(cell);
        touched.extend(track.spec.baseline);
        let mut stops = Vec::new();
        for cell in touched {
            self.judge(cell);
            if let Some(stop) = self.stop_due(cell) {
                self.tracks[cell].stopped = true;
                stops.push((cell, stop));
            }
        }
        stops
    }

    /// Returns the length of the cell's judged prefix. A baseline's is that of the foremost cell that still needs it.
    pub fn judged(&self, cell: usize) -> usize {
        let track = &self.tracks[cell];
        let others = track.compared_to_it.iter().map(|&other| &self.tracks[other]);
        let waiting = others.filter(|other| !other.stopped).map(|other| other.judged).max();
        waiting.unwrap_or(if track.verdict.is_some() && !track.stopped {
            track.complete
        } else {
            track.judged
        })
    }

    fn share(&self, cell: usize, position: usize) -> Option<f64> {
        let item = self.tracks[cell].items[position];
        (!item.failed).then(|| item.parts as f64 / PARTS / f64::from(item.arrived))
    }

    fn judge(&mut self, cell: usize) {
        let baseline = self.tracks[cell].spec.baseline;
        let ready = self.tracks[cell].complete.min(self.tracks[baseline.unwrap_or(cell)].complete);
        while self.tracks[cell].verdict.is_none() && self.tracks[cell].judged < ready {
            let position = self.tracks[cell].judged;
            let own = self.share(cell, position);
            let other =
                baseline.and_then(|other| Some((self.tracks[other].spec.id, self.share(other, position)?)));
            let track = &mut self.tracks[cell];
            track.judged += 1;
            let (Some(own), items) = (own, track.judged) else { continue };
            if let Some(width) = self.rule.interval_width {
                track.sequence.add(own);
                let interval = track.sequence.interval();
                track.verdict =
                    (interval.width() <= width).then_some(Stop::IntervalWidth { items, interval, width });
            }
            if let Some((baseline, other)) = other {
                track.test.add(own - other);
                let (p_value, threshold) = (track.test.p_value(), self.threshold);
                if p_value <= threshold {
                    let (baseline, difference) = (baseline.short(), track.test.mean());
                    track.verdict = Some(Stop::Decided { items, baseline, difference, p_value, threshold });
                }
            }
        }
    }

    fn stop_due(&self, cell: usize) -> Option<Stop> {
        let track = &self.tracks[cell];
        if track.stopped {
            return None;
        }
        let stop = if track.compared_to_it.is_empty() {
            track.verdict.clone()?
        } else {
            let mut items = 0;
            for &other in &track.compared_to_it {
                let verdict = self.tracks[other].verdict.as_ref()?;
                items = items.max(verdict.items());
                // An undecided comparison is read from the two intervals, so this one must be narrow as well.
                if matches!(verdict, Stop::IntervalWidth { .. }) {
                    items = items.max(track.verdict.as_ref()?.items());
                }
            }
            Stop::Baseline { items }
        };
        (stop.items() < track.spec.items).then_some(stop)
    }
}
