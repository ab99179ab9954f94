//! Benchmark files, their gold answers and the scorers.

pub mod score;
