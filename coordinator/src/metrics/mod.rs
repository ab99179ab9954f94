//! The metrics of sweeps, read from the books.
