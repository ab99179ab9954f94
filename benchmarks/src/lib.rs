//! Benchmark files, their gold answers and the scorers.
