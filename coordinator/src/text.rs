//! Text from users and models, made safe to show in a terminal, and plain tables.

use unicode_width::UnicodeWidthStr;

/// Spells out control characters, which a terminal would obey. Line breaks and tabs stay.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if (c.is_control() && c != '\n' && c != '\t') || reorders(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

pub fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

/// `1 call`, `1,200 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

/// Columns padded to their widest cell, under a header and a rule.
pub fn table(columns: &[(&str, Align)], rows: &[Vec<String>]) -> String {
    let header = columns.iter().map(|(name, _)| one_line(name)).collect();
    let mut lines: Vec<Vec<String>> = vec![header];
    lines.extend(rows.iter().map(|row| row.iter().map(|cell| one_line(cell)).collect()));
    let widest =
        |column: usize| lines.iter().filter_map(|line| line.get(column)).map(|cell| cell.width()).max();
    let widths: Vec<usize> = (0..columns.len()).map(|column| widest(column).unwrap_or(0)).collect();
    lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let padded = |((cell, width), (_, align)): ((&String, &usize), &(&str, Align))| {
        let padding = " ".repeat(width - cell.width());
        if *align == Align::Left { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
    };
    let joined =
        |line: &Vec<String>| line.iter().zip(&widths).zip(columns).map(padded).collect::<Vec<_>>().join("  ");
    lines.iter().map(|line| format!("{}\n", joined(line).trim_end())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_spelled_out() {
        assert_eq!(printable("a\u{1b}[2J\rb\r\nc\u{202e}"), "a\\u{1b}[2J\\rb\nc\\u{202e}");
    }

    #[test]
    fn a_table_lines_up_wide_characters() {
        let rows = [vec!["数学".into(), "7".into()], vec!["a\nb".into(), "120".into()]];
        let shown = table(&[("name", Align::Left), ("n", Align::Right)], &rows);
        assert_eq!(shown, "name    n\n----  ---\n数学    7\na b   120\n");
    }
}
