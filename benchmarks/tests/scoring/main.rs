//! Scoring, from a reply and a published gold to a verdict.

mod properties;
mod replies;
mod shared_data;

use evalmill_benchmarks::score::{Row, Score};

fn scored(benchmark: &str, input: &str, target: &str, output: &str) -> Score {
    Row { benchmark, task: None, input, target, output, cut_off: false }.score().unwrap()
}
