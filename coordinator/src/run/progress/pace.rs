//! Judges the time that one model still needs, from how fast its work has been finishing.

use std::collections::VecDeque;
use std::time::Duration;

/// The pace is taken over about this long, and over no less than the second.
const WINDOW: Duration = Duration::from_secs(120);
const SHORTEST_WINDOW: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Pace {
    /// What each cell had left at the start.
    at_first: Option<Vec<f64>>,
    /// The time and the work left, whenever that fell.
    marks: VecDeque<(Duration, f64)>,
}

impl Pace {
    /// `cells` is the work that each has left. `None` until the pace is known, and in a long stall.
    pub fn seconds_left(&mut self, now: Duration, cells: &[f64]) -> Option<f64> {
        let (at_first, left) = (self.at_first.get_or_insert_with(|| cells.into()), cells.iter().sum::<f64>());
        if left == 0.0 {
            return Some(0.0);
        }
        // Until the slowest method has a result, most of the work that was done is unseen, inside its instances.
        if cells.iter().zip(at_first).any(|(left, at_first)| *left > 0.0 && left == at_first) {
            return None;
        }
        if self.marks.back().is_none_or(|&(_, last)| left < last) {
            self.marks.push_back((now, left));
        }
        while self.marks.len() > 2 && now - self.marks[1].0 > WINDOW {
            self.marks.pop_front();
        }
        let (&(since, then), &(moved, _)) = (self.marks.front()?, self.marks.back()?);
        (then > left && now - since >= SHORTEST_WINDOW && now - moved < WINDOW)
            .then(|| left * (now - since).as_secs_f64() / (then - left))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quick_instances_do_not_set_the_pace_of_slow_ones() {
        // Twenty instances of one call end at once. Twenty of seventy calls end between seconds 60 and 80.
        let left = |second: u64| {
            [20 - second.min(2) * 10, 70 * (80 - second.clamp(60, 80))].map(|calls| calls as f64)
        };
        let mut pace = Pace::default();
        for second in 0..=80 {
            let expected = (second >= 64).then_some((80 - second) as f64);
            assert_eq!(
                pace.seconds_left(Duration::from_secs(second), &left(second)),
                expected,
                "at {second}"
            );
        }
    }

    #[test]
    fn a_stall_lengthens_the_time_left_and_then_makes_it_unknown() {
        let mut pace = Pace::default();
        let seen = [(0, 100.0), (10, 90.0), (20, 80.0), (30, 80.0), (140, 80.0)]
            .map(|(second, left)| pace.seconds_left(Duration::from_secs(second), &[left]));
        assert_eq!(seen, [None, None, Some(80.0), Some(160.0), None]);
    }
}
