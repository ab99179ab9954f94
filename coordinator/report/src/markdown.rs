//! The report as GitHub's Markdown.

use super::Summary;
use super::document::{Document, Entry, Room, SIMULATED};
use crate::columns::Align;
use evalmill_base::text::one_line;

pub fn markdown(summary: &Summary) -> String {
    let document = Document::of(summary, Room::Page);
    let mut page = format!("# {}\n\nState: {}.\n", escaped(&summary.sweep), escaped(&document.status));
    if summary.simulated {
        page += &format!("\n**{SIMULATED}**\n");
    }
    for table in &document.tables {
        // A table is often copied out on its own.
        page += &format!(
            "\n## {}{}\n\n",
            escaped(&table.title),
            if summary.simulated { " (SIMULATED)" } else { "" }
        );
        page += &line(table.columns.iter().map(|(name, _)| escaped(name)));
        page += &line(
            table.columns.iter().map(|(_, align)| if *align == Align::Left { "---" } else { "--:" }.into()),
        );
        for row in &table.rows {
            if let Some(heading) = &row.heading {
                let blanks = std::iter::repeat_n(String::new(), table.columns.len() - 1);
                page += &line([format!("*{}*", escaped(heading.trim()))].into_iter().chain(blanks));
            }
            page += &line(row.entries.iter().map(entry));
        }
        page.extend(table.notes.iter().map(|note| format!("\n{}\n", escaped(note))));
    }
    page
}

fn line(entries: impl Iterator<Item = String>) -> String {
    format!("| {} |\n", entries.collect::<Vec<_>>().join(" | "))
}

fn entry(entry: &Entry) -> String {
    if entry.best { format!("**{}**", escaped(&entry.text)) } else { escaped(&entry.text) }
}

fn escaped(text: &str) -> String {
    let mut safe = String::new();
    for c in one_line(text).chars() {
        if "\\`*_[]<>|&~#$@".contains(c) {
            safe.push('\\');
        }
        safe.push(c);
    }
    // A bare address would become a link.
    safe.replace("://", "\\://").replace("www.", "www\\.")
}
