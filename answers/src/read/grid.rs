//! An answer that is a square grid: a list of rows, a table, a matrix or plain lines.

use super::{Fit, Reading};
use crate::prose::{after_any, words};

/// The cells of a grid written as `[[1, *], [*, 2]]`. A blank is `None`.
pub fn grid_rows(text: &str) -> Option<Vec<Vec<Option<u32>>>> {
    let inside = text.trim().strip_prefix('[')?.strip_suffix(']')?;
    let rows: Vec<_> =
        inside.split('[').skip(1).map(|row| cells(row.split_once(']')?.0)).collect::<Option<_>>()?;
    (!rows.is_empty() && rows.iter().all(|row| row.len() == rows.len())).then_some(rows)
}

pub fn read(text: &str, size: usize) -> Option<Reading> {
    let (start, grid) = grids(text, size).into_iter().next()?;
    let is_prose = |word: &str| {
        !["rows", "json", "begin", "array", "pmatrix", "bmatrix", "hline"].contains(&word)
            && word.contains(|c| c != 'c')
    };
    Some(Reading::new(grid, if words(&text[..start]).any(is_prose) { Fit::Within } else { Fit::Whole }))
}

pub fn last(reply: &str, size: usize) -> Option<String> {
    Some(grids(reply, size).pop()?.1)
}

/// Each run of exactly `size` full rows, with where it starts.
fn grids(text: &str, size: usize) -> Vec<(usize, String)> {
    let mut found = Vec::new();
    let mut rows: Vec<String> = Vec::new();
    let mut close = |rows: &mut Vec<String>, start: usize| {
        if size > 0 && rows.len() == size {
            found.push((start, format!("[{}]", rows.join(", "))));
        }
        rows.clear();
    };
    let (mut start, mut at) = (0, 0);
    for piece in text.split(['\n', '[', ']', ';', '\\', '{', '}']) {
        let row = after_any(piece.trim_start_matches(['-', '*', ' ']), &["row"])
            .and_then(|row| row.split_once(':'));
        let row = row.map_or(piece, |(_, cells)| cells).replace("**", "");
        let row = row.trim_start_matches("hline");
        let full: Option<Vec<u32>> = cells(row).and_then(|cells| cells.into_iter().collect());
        match full {
            Some(cells) if cells.len() == size => {
                if rows.is_empty() {
                    start = at;
                }
                rows.push(format!("{cells:?}"));
            }
            _ if row.contains(|c: char| c.is_alphanumeric() || c == '*') => close(&mut rows, start),
            _ => {}
        }
        at += piece.len() + 1;
        // One grid may follow another with no word between them.
        if rows.len() == size
            && text.get(at - 1..).is_some_and(|rest| rest.starts_with("]]") || rest.starts_with("\n\n"))
        {
            close(&mut rows, start);
        }
    }
    close(&mut rows, start);
    found
}

fn cells(row: &str) -> Option<Vec<Option<u32>>> {
    let cells =
        row.split(|c: char| c.is_whitespace() || ",|&\"'`│".contains(c)).filter(|cell| !cell.is_empty());
    let cell = |cell: &str| match cell {
        "*" | "_" | "." | "0" => Some(None),
        _ => cell.trim_end_matches('.').parse().ok().map(Some),
    };
    cells.map(cell).collect()
}
