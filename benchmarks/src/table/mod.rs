//! Rows with named columns, streamed from CSV, TSV, JSONL, JSON or Parquet.

mod cell;
mod columns;
mod delimited;
mod json;
mod json_document;
mod parquet;
mod quotes;
mod text;

use evalmill_base::problem::Problem;

pub(crate) use cell::Cell;
pub(crate) use columns::{Column, Role};
pub(crate) use json::fault as json_fault;
pub(crate) use text::{Lines, Spot, TextFile};

pub(crate) struct Table<'a> {
    pub file: &'a TextFile,
    pub columns: &'a [Column],
    /// Whether quotation marks enclose the fields of a CSV or TSV file.
    pub quoted: bool,
    /// Whether records carry their whole rows.
    pub whole_rows: bool,
}

/// A row that is not blank.
pub(crate) struct Record<'a> {
    pub spot: Spot,
    /// One for each of the table's columns.
    pub cells: &'a [Cell],
    /// Its fields are split by semicolons, which is how spreadsheets save where the decimal mark is a comma.
    pub semicolons: bool,
    /// All its fields as a JSON object, untouched. It is empty unless the table asks for whole rows.
    pub whole: String,
}

/// Takes each row. A problem that it returns gets the row's place put in front.
type Sink<'a> = &'a mut dyn FnMut(Record) -> Result<(), Problem>;

impl Table<'_> {
    pub fn read(&self, sink: Sink) -> Result<(), Problem> {
        let sink: Sink = &mut |record| {
            let place = self.file.at(record.spot);
            sink(record).map_err(|problem| problem.at(place))
        };
        let extension = self.file.path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        match extension.as_str() {
            "csv" => delimited::read(self, b',', sink),
            "tsv" | "tab" | "txt" => delimited::read(self, b'\t', sink),
            "json" | "jsonl" | "ndjson" => json::read(self, extension != "json", sink),
            "parquet" => parquet::read(self, sink),
            _ => Err(Problem::new(
                "the file's name does not end in .csv, .tsv, .jsonl, .json or .parquet",
                "rename it, or unpack or export it to one of these formats",
            )
            .at(self.file.path.display())),
        }
    }
}

/// Writes names and JSON values as one object, in their order.
fn json_object<'a>(fields: impl Iterator<Item = (&'a str, impl std::fmt::Display)>) -> String {
    let fields: Vec<_> = fields.map(|(name, value)| format!("{}:{value}", serde_json::json!(name))).collect();
    format!("{{{}}}", fields.join(","))
}
