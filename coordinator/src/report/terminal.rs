//! The report for a terminal.

use unicode_width::UnicodeWidthStr;

use super::Summary;
use super::document::{Document, Room, Row, SIMULATED, Table};
use crate::text::{self, Align, one_line};

const WIDTH: usize = 110;
const INDENT: &str = "  ";

pub fn table(summary: &Summary) -> String {
    let document = Document::of(summary, Room::Terminal);
    let mut shown = wrapped(&format!("{}: {}", summary.sweep, document.status), "");
    if summary.simulated {
        shown += &wrapped(SIMULATED, "");
    }
    for table in &document.tables {
        shown += &format!("\n{}\n{}", one_line(&table.title), rows(table));
        shown.extend(table.notes.iter().map(|note| wrapped(note, INDENT)));
    }
    shown
}

fn rows(table: &Table) -> String {
    let columns: Vec<_> = table.columns.iter().map(|(name, align)| (name.as_str(), *align)).collect();
    let texts = |row: &Row| row.entries.iter().map(|entry| entry.text.clone()).collect();
    let mut texts: Vec<Vec<String>> = table.rows.iter().map(texts).collect();
    let mut padded = text::table(&columns, &texts);
    // A last column of prose goes beneath its row where it would not fit beside it.
    let mut beneath = Vec::new();
    if let [others @ .., (_, Align::Left)] = &columns[..]
        && padded.lines().any(|line| INDENT.len() + line.width() > WIDTH)
    {
        beneath = texts.iter_mut().filter_map(Vec::pop).collect();
        padded = text::table(others, &texts);
    }
    let mut lines = padded.lines();
    let mut shown: String = lines.by_ref().take(2).map(|line| format!("{INDENT}{line}\n")).collect();
    for (index, (row, line)) in table.rows.iter().zip(lines).enumerate() {
        shown.extend(row.heading.iter().map(|heading| format!("{INDENT}[{}]\n", one_line(heading))));
        shown += &format!("{INDENT}{line}\n");
        shown.extend(beneath.get(index).map(|prose| wrapped(prose, &INDENT.repeat(2))));
    }
    shown
}

pub(super) fn wrapped(text: &str, indent: &str) -> String {
    let (mut shown, mut line) = (String::new(), String::new());
    for word in one_line(text).split(' ') {
        if !line.is_empty() && indent.len() + line.width() + word.width() > WIDTH {
            shown += &format!("{indent}{}\n", std::mem::take(&mut line).trim_end());
        }
        line += &format!("{word} ");
    }
    format!("{shown}{indent}{}\n", line.trim_end())
}
