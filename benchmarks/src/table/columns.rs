//! Finding the columns that a sweep file names among those that a file has.

use evalmill_shared::problem::Problem;

use super::Cell;
use crate::wording::{choices, quote};

#[derive(Clone, Debug)]
pub(crate) struct Column {
    /// The key of the sweep file that names it.
    pub key: &'static str,
    /// A dot leads into a nested value, as in `choices.text` or `answers.0`.
    pub name: String,
    pub required: bool,
}

/// Where a column is in a row.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Found {
    pub index: usize,
    nested: Vec<String>,
}

impl Column {
    /// `Ok(None)` is a column that the file does not have.
    pub(super) fn find<S: AsRef<str>>(&self, header: &[S]) -> Result<Option<Found>, Problem> {
        if let Some(index) = position(&self.name, header)? {
            return Ok(Some(Found { index, nested: Vec::new() }));
        }
        let Some((outer, nested)) = self.name.split_once('.') else { return Ok(None) };
        let nested = nested.split('.').map(String::from).collect();
        Ok(position(outer, header)?.map(|index| Found { index, nested }))
    }

    pub(super) fn missing<S: AsRef<str>>(&self, header: &[S]) -> Problem {
        let present: Vec<_> =
            header.iter().map(|name| name.as_ref().trim()).filter(|name| !name.is_empty()).collect();
        Problem::new(
            format!("there is no column {}", quote(&self.name)),
            format!("{}; name the right one in `{}`", choices(&self.name, "columns", &present), self.key),
        )
    }
}

/// Finds every column, and refuses a header that lacks a required one.
pub(super) fn find_all<S: AsRef<str>>(
    columns: &[Column],
    header: &[S],
) -> Result<Vec<Option<Found>>, Problem> {
    let find = |column: &Column| match column.find(header)? {
        None if column.required => Err(column.missing(header)),
        found => Ok(found),
    };
    columns.iter().map(find).collect()
}

impl Found {
    /// The part of `cell` that the column's name leads to.
    pub fn within(&self, cell: Cell) -> Result<Cell, Problem> {
        self.nested.iter().try_fold(cell, |cell, step| match (cell, step.parse::<usize>()) {
            (Cell::Empty, _) => Ok(Cell::Empty),
            (Cell::List(cells), Ok(index)) => Ok(cells.into_iter().nth(index).unwrap_or_default()),
            (Cell::List(cells), Err(_)) => {
                let each = Self { index: 0, nested: vec![step.clone()] };
                cells.into_iter().map(|cell| each.within(cell)).collect::<Result<_, _>>().map(Cell::List)
            }
            (Cell::Map(mut fields), _) => {
                let names: Vec<_> = fields.iter().map(|(name, _)| name).collect();
                let missing = || {
                    Problem::new(
                        format!("there is no field {}", quote(step)),
                        choices(step, "fields", &names),
                    )
                };
                let index = position(step, &names)?.ok_or_else(missing)?;
                Ok(fields.swap_remove(index).1)
            }
            _ => Err(Problem::new(
                format!("there is no field {}, as its column holds plain text", quote(step)),
                "name the column alone, without the part from the dot",
            )),
        })
    }
}

/// An exact match wins over one that differs in case, spaces, `_` or `-`.
fn position<S: AsRef<str>>(name: &str, header: &[S]) -> Result<Option<usize>, Problem> {
    let tests: [fn(&str, &str) -> bool; 2] = [|a, b| a == b, |a, b| plain(a).eq(plain(b))];
    for same in tests {
        let mut matches = (0..header.len()).filter(|&index| same(header[index].as_ref(), name));
        match (matches.next(), matches.next()) {
            (Some(_), Some(_)) => {
                return Err(Problem::new(
                    format!("two columns are named {}", quote(name)),
                    "rename one of them",
                ));
            }
            (Some(index), None) => return Ok(Some(index)),
            (None, _) => {}
        }
    }
    Ok(None)
}

fn plain(name: &str) -> impl Iterator<Item = char> {
    let kept = |c: &char| !c.is_whitespace() && !matches!(c, '_' | '-' | '"' | '\u{feff}' | '\u{200b}');
    name.chars().filter(kept).flat_map(char::to_lowercase)
}
