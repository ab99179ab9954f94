//! Parquet. Only the columns in use are read, so that images or embeddings beside them cost nothing.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use evalmill_base::problem::Problem;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde_json::Value;

use super::columns::find_all;
use super::{Cell, Record, Sink, Spot, Table};

pub(super) fn read(table: &Table, sink: Sink) -> Result<(), Problem> {
    let path = table.file.path.display();
    let reader = guarded(table, {
        let file = table.file.open()?;
        || SerializedFileReader::new(file)
    })?;
    let schema = reader.metadata().file_metadata().schema();
    let header: Vec<_> = schema.get_fields().iter().map(|field| field.name()).collect();
    let found = find_all(table.columns, &header).map_err(|problem| problem.at(&path))?;

    let mut used: Vec<_> = found.iter().flatten().map(|found| found.index).collect();
    used.extend((0..header.len()).filter(|_| table.whole_rows));
    used.sort_unstable();
    used.dedup();
    let fields = used.iter().map(|&index| Arc::clone(&schema.get_fields()[index])).collect();
    let projection = Type::group_type_builder(schema.name()).with_fields(fields);
    let mut rows = guarded(table, || reader.get_row_iter(Some(projection.build()?)))?;

    let mut number = 0;
    while let Some(row) = guarded(table, || rows.next().transpose())? {
        number += 1;
        let (spot, fields) = (Spot::Row(number), row.into_columns());
        let cells = found.iter().map(|found| match found {
            Some(found) => found.within(cell(&fields[used.partition_point(|&index| index < found.index)].1)?),
            None => Ok(Cell::Empty),
        });
        let cells =
            cells.collect::<Result<Vec<_>, _>>().map_err(|problem| problem.at(table.file.at(spot)))?;
        if cells.iter().any(|cell| *cell != Cell::Empty) {
            let named = fields.iter().map(|(name, field)| (name.as_str(), json(field)));
            let whole = if table.whole_rows { super::json_object(named) } else { String::new() };
            sink(Record { spot, cells: &cells, semicolons: false, whole })?;
        }
    }
    Ok(())
}

/// The library panics on some damaged files and rare types, where it should return an error.
fn guarded<T>(table: &Table, step: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Problem> {
    let cause = match catch_unwind(AssertUnwindSafe(step)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it is damaged, or a column has a rare type".into(),
    };
    let remedy =
        "check that it is the whole file, compressed with snappy, zstd, gzip or lz4; or export it as JSONL";
    Err(Problem::new(format!("cannot read it as Parquet: {cause}"), remedy).at(table.file.path.display()))
}

fn cell(field: &Field) -> Result<Cell, Problem> {
    let named = |name: String, value| Ok((name, cell(value)?));
    Ok(match field {
        Field::Null => Cell::Empty,
        Field::Str(text) => Cell::text(text),
        Field::Bytes(bytes) => Cell::text(std::str::from_utf8(bytes.data()).map_err(|_| {
            Problem::new("a column holds bytes that are not UTF-8 text", "name columns of text or numbers")
        })?),
        // Data frames write NaN for a gap.
        Field::Float(number) if number.is_nan() => Cell::Empty,
        Field::Double(number) if number.is_nan() => Cell::Empty,
        Field::Float(number) => Cell::number(&number.to_string()),
        Field::Double(number) => Cell::number(&number.to_string()),
        Field::Decimal(_) => Cell::number(field.to_string().trim_end_matches('.')),
        Field::ListInternal(list) => Cell::List(list.elements().iter().map(cell).collect::<Result<_, _>>()?),
        Field::Group(row) => Cell::Map(
            row.get_column_iter()
                .map(|(name, value)| named(name.clone(), value))
                .collect::<Result<_, _>>()?,
        ),
        Field::MapInternal(map) => {
            let name = |key| Ok::<_, Problem>(cell(key)?.scalar().unwrap_or_default().into());
            Cell::Map(
                map.entries()
                    .iter()
                    .map(|(key, value)| named(name(key)?, value))
                    .collect::<Result<_, _>>()?,
            )
        }
        other => Cell::text(&other.to_string()),
    })
}

/// Keeps a value's type and its white space, which a [`Cell`] does not. Bytes that are no text become null.
fn json(field: &Field) -> Value {
    match field {
        Field::Null => Value::Null,
        Field::Str(text) => text.as_str().into(),
        Field::Bytes(bytes) => bytes.as_utf8().ok().into(),
        Field::Float(number) => (*number).into(),
        Field::Double(number) => (*number).into(),
        Field::ListInternal(list) => list.elements().iter().map(json).collect(),
        Field::Group(row) => row.get_column_iter().map(|(name, value)| (name, json(value))).collect(),
        Field::MapInternal(map) => {
            let name = |key: &Field| json(key).as_str().map_or_else(|| key.to_string(), String::from);
            map.entries().iter().map(|(key, value)| (name(key), json(value))).collect()
        }
        other => serde_json::from_str(&other.to_string()).unwrap_or_else(|_| other.to_string().into()),
    }
}
