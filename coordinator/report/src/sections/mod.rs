//! The tables of a report. One with no rows is left out.

mod accuracy;
mod money;
mod working;

use super::Summary;
use super::document::{Room, Table};

pub fn all(summary: &Summary, room: Room) -> Vec<Table> {
    let mut tables = Vec::new();
    if room == Room::Page {
        tables.push(accuracy::methods_by_benchmarks(summary));
    }
    tables.extend([
        accuracy::results(summary, room),
        working::failures(summary),
        accuracy::stops(summary),
        accuracy::runs(summary),
    ]);
    for benchmark in summary.benchmarks() {
        tables.extend(accuracy::tasks(summary, benchmark, room));
    }
    tables.extend([
        working::judges(summary),
        working::parsing(summary),
        money::costs(summary),
        money::spend(summary),
    ]);
    if room == Room::Page {
        tables.push(working::record(summary));
    }
    tables
}
