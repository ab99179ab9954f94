//! The report as tables for a paper.

use super::Summary;
use super::document::{Document, Entry, Room, SIMULATED, Table};
use crate::columns::Align;
use evalmill_base::text::one_line;

/// A column with a longer entry than this wraps.
const LONG_ENTRY: usize = 60;

pub fn latex(summary: &Summary) -> String {
    let document = Document::of(summary, Room::Page);
    let mut source = format!("% {}: {}\n", escaped(&summary.sweep), escaped(&document.status));
    source += "% Needs \\usepackage{booktabs}.\n";
    for table in &document.tables {
        let mut caption = vec![format!("{}.", table.title)];
        caption.extend(summary.simulated.then(|| SIMULATED.into()));
        caption.extend(table.notes.iter().map(|note| note.replace('`', "")));
        source += "\n\\begin{table}[htbp]\n\\centering\n\\small\n";
        source +=
            &format!("\\caption{{{}}}\n{}\\end{{table}}\n", escaped(&caption.join(" ")), tabular(table));
    }
    source
}

fn tabular(table: &Table) -> String {
    let kind = |(column, (_, align)): (usize, &(String, Align))| match align {
        Align::Right => "r",
        _ if table.rows.iter().any(|row| row.entries[column].text.len() > LONG_ENTRY) => "p{0.5\\linewidth}",
        Align::Left => "l",
    };
    let kinds: String = table.columns.iter().enumerate().map(kind).collect();
    let mut source = format!("\\begin{{tabular}}{{{kinds}}}\n\\toprule\n");
    source += &line(table.columns.iter().map(|(name, _)| escaped(name)));
    for (index, row) in table.rows.iter().enumerate() {
        if index == 0 || row.heading.is_some() {
            source += "\\midrule\n";
        }
        if let Some(heading) = &row.heading {
            source += &format!(
                "\\multicolumn{{{}}}{{l}}{{\\emph{{{}}}}} \\\\\n",
                table.columns.len(),
                escaped(heading)
            );
        }
        source += &line(row.entries.iter().map(entry));
    }
    source + "\\bottomrule\n\\end{tabular}\n"
}

fn line(entries: impl Iterator<Item = String>) -> String {
    format!("{} \\\\\n", entries.collect::<Vec<_>>().join(" & "))
}

fn entry(entry: &Entry) -> String {
    if entry.best { format!("\\textbf{{{}}}", escaped(&entry.text)) } else { escaped(&entry.text) }
}

fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{c}"),
        '\\' => "\\textbackslash{}".into(),
        '~' => "\\textasciitilde{}".into(),
        '^' => "\\textasciicircum{}".into(),
        '<' => "\\textless{}".into(),
        '>' => "\\textgreater{}".into(),
        '|' => "\\textbar{}".into(),
        // At the start of a row these would be read as options of the line break before it.
        '[' | ']' | '*' | '`' => format!("{{{c}}}"),
        _ => c.into(),
    };
    one_line(text).chars().map(escape).collect::<String>().replace("--", "-{}-")
}
