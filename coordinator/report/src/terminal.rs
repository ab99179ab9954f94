//! The report for a terminal.

use super::Summary;
use super::document::{Document, Room, Row, SIMULATED, Table};
use crate::columns::{self, Align};
use evalmill_base::text::one_line;

/// Of a report that goes to no terminal, and the most that prose takes of one.
const USUAL_WIDTH: usize = 110;
const INDENT: &str = "  ";

pub fn table(summary: &Summary) -> String {
    table_within(summary, width())
}

pub(super) fn width() -> usize {
    columns::screen_width().unwrap_or(USUAL_WIDTH)
}

pub(super) fn table_within(summary: &Summary, width: usize) -> String {
    let document = Document::of(summary, Room::Terminal);
    let mut shown = wrapped(&format!("{}: {}", summary.sweep, document.status), "", width);
    if summary.simulated {
        shown += &wrapped(SIMULATED, "", width);
    }
    for table in &document.tables {
        shown += &format!("\n{}\n{}", one_line(&table.title), rows(table, width));
        shown.extend(table.notes.iter().map(|note| wrapped(note, INDENT, width)));
    }
    shown
}

fn rows(table: &Table, width: usize) -> String {
    let columns: Vec<_> = table.columns.iter().map(|(name, align)| (name.as_str(), *align)).collect();
    let texts = |row: &Row| row.entries.iter().map(|entry| entry.text.clone()).collect();
    let mut texts: Vec<Vec<String>> = table.rows.iter().map(texts).collect();
    let room = width.saturating_sub(INDENT.len());
    let mut blocks = columns::blocks(&columns, &texts, room);
    // A last column of prose goes beneath its row where it would not fit beside it.
    let mut beneath = Vec::new();
    if let [others @ .., (_, Align::Left)] = &columns[..]
        && blocks.len() > 1
    {
        beneath = texts.iter_mut().filter_map(Vec::pop).collect();
        blocks = columns::blocks(others, &texts, room);
    }
    let mut beneath = beneath.into_iter();
    let block = |block: columns::Block| {
        let mut shown: String = block.header.iter().map(|line| format!("{INDENT}{line}\n")).collect();
        for (row, line) in table.rows.iter().zip(block.rows) {
            shown.extend(row.heading.iter().map(|heading| wrapped(&format!("[{heading}]"), INDENT, width)));
            shown += &format!("{INDENT}{line}\n");
            shown.extend(beneath.next().map(|prose| wrapped(&prose, &INDENT.repeat(2), width)));
        }
        shown
    };
    blocks.into_iter().map(block).collect::<Vec<_>>().join("\n")
}

pub(super) fn wrapped(text: &str, indent: &str, width: usize) -> String {
    columns::wrapped(text, indent, width.min(USUAL_WIDTH)).join("\n") + "\n"
}
