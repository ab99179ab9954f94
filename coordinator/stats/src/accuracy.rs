//! The 95% interval of an accuracy whose sample size was fixed in advance.

use super::{Interval, Z};

/// One item in one cell, over its scored runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ItemScore {
    pub correct: u32,
    pub scored: u32,
}

impl ItemScore {
    pub fn share(self) -> f64 {
        f64::from(self.correct) / f64::from(self.scored)
    }
}

/// Sums over items. The runs of one item tend to agree, so each item is a cluster.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clusters {
    items: u64,
    correct: f64,
    scored: f64,
    correct_squared: f64,
    scored_squared: f64,
    products: f64,
}

impl Clusters {
    pub fn add(&mut self, item: ItemScore) {
        let (correct, scored) = (f64::from(item.correct), f64::from(item.scored));
        self.items += u64::from(item.scored > 0);
        self.correct += correct;
        self.scored += scored;
        self.correct_squared += correct * correct;
        self.scored_squared += scored * scored;
        self.products += correct * scored;
    }

    pub fn items(&self) -> u64 {
        self.items
    }

    pub fn repeats_items(&self) -> bool {
        self.scored > self.items as f64
    }

    pub fn accuracy(&self) -> Option<f64> {
        (self.items > 0).then(|| self.correct / self.scored)
    }

    /// Wilson's interval at the effective sample size, which with one run is the number of items.
    pub fn interval(&self) -> Option<Interval> {
        Some(wilson(self.accuracy()?, self.effective_size()))
    }

    /// How many independent answers would be as precise as these. It lies between what runs that always agree
    /// and runs that are independent would give.
    fn effective_size(&self) -> f64 {
        let least = self.scored * self.scored / self.scored_squared;
        let accuracy = self.correct / self.scored;
        let spread = accuracy * (1.0 - accuracy);
        if self.items < 2 || spread == 0.0 {
            return least;
        }
        let residuals =
            self.correct_squared - 2.0 * accuracy * self.products + accuracy * accuracy * self.scored_squared;
        let items = self.items as f64;
        let variance = items / (items - 1.0) * residuals.max(0.0) / (self.scored * self.scored);
        (spread / variance).max(least).min(self.scored)
    }
}

pub fn wilson(share: f64, size: f64) -> Interval {
    let pull = Z * Z / size;
    let centre = (share + pull / 2.0) / (1.0 + pull);
    let reach = Z * (share * (1.0 - share) / size + pull / (4.0 * size)).sqrt() / (1.0 + pull);
    Interval { low: (centre - reach).max(0.0), high: (centre + reach).min(1.0) }.widened_to(share)
}

/// The unweighted mean of the tasks' accuracies, with an interval that joins theirs (Zou and Donner's MOVER).
pub fn mean_over_tasks(tasks: &[(f64, Interval)]) -> Option<(f64, Interval)> {
    let count = tasks.len() as f64;
    let mean = tasks.iter().map(|(accuracy, _)| accuracy).sum::<f64>() / count;
    let reach = |end: fn(&Interval) -> f64| {
        tasks.iter().map(|(accuracy, interval)| (end(interval) - accuracy).powi(2)).sum::<f64>().sqrt()
            / count
    };
    let interval = Interval { low: mean - reach(|ends| ends.low), high: mean + reach(|ends| ends.high) };
    (!tasks.is_empty()).then_some((mean, interval))
}
