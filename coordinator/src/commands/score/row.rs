//! Reads one row, and scores it where it holds all that its scorer needs.

use evalmill_benchmarks::score::Row;
use evalmill_benchmarks::score::scorers::tool_calls::{score_calls, tool_call};
use evalmill_core::method::{Finish, Solution};
use evalmill_core::problem::Problem;
use serde_json::{Map, Value};

use super::exported::{self, NamedChecks};
use super::fields::{json_field, setting, text};
use super::outcome::RowOutcome;

pub const MAX_ROW_MIB: u64 = 16;
const ROW_SHAPE: &str = "write one JSON object a line, with `benchmark`, `output`, and either `input` and `target` or a built-in `item`";
const CALLS_SHAPE: &str = r#"write it as [{"name": "add", "arguments": {"a": 1}}]"#;

/// A row that has been read.
pub enum ReadRow {
    Done(RowOutcome),
    /// It names a built-in item, whose scorer may have to wait for the sandbox.
    Item {
        benchmark: String,
        task: Option<String>,
        id: String,
        solution: Box<Solution>,
    },
}

/// Reads one row, and scores it unless it names an item. A blank line gives `None`.
pub fn read_line(line: &[u8]) -> Result<Option<ReadRow>, Problem> {
    if line.len() as u64 > MAX_ROW_MIB << 20 {
        return Err(Problem::new(format!("the row is longer than {MAX_ROW_MIB} MiB"), ROW_SHAPE));
    }
    let line =
        str::from_utf8(line).map_err(|_| Problem::new("the text is not UTF-8", "save the file as UTF-8"))?;
    let line = line.trim_start_matches('\u{feff}').trim();
    if line.is_empty() {
        return Ok(None);
    }
    let mut fields: Map<String, Value> = serde_json::from_str(line).map_err(|error| {
        let cause = error.to_string().replace(" at line 1 column ", " at column ");
        Problem::new(format!("not a JSON object: {}", cause.chars().take(200).collect::<String>()), ROW_SHAPE)
    })?;
    let further_scorers = take_further_scorers(&mut fields);
    let required = |key: &str| {
        text(&fields, key)?.ok_or_else(|| {
            let present: Vec<_> = fields.keys().take(20).map(String::as_str).collect();
            Problem::new(format!("no `{key}` among the row's fields ({})", present.join(", ")), ROW_SHAPE)
        })
    };
    let cut_off = fields.get("cut_off") == Some(&Value::Bool(true));
    let solution = || {
        let calls = json_field(&fields, "tool_calls");
        let text = if fields.contains_key("tool_calls") {
            text(&fields, "output")?.unwrap_or_default()
        } else {
            required("output")?
        };
        let tool_calls = if calls.is_null() {
            Some(Vec::new())
        } else {
            calls.as_array().and_then(|it| it.iter().map(tool_call).collect())
        };
        let tool_calls =
            tool_calls.ok_or_else(|| Problem::new("`tool_calls` is not a list of calls", CALLS_SHAPE))?;
        let finish = if cut_off { Finish::Truncated } else { Finish::Complete };
        Ok::<_, Problem>(Solution { tool_calls, ..Solution::new(text.into(), finish) })
    };
    let (scorer, has_reply) = match exported::is_exported(&fields) {
        true => ("scorer", fields.get("output").is_some_and(Value::is_string)),
        false => ("benchmark", true),
    };
    if has_reply && text(&fields, scorer)?.is_some_and(|name| name.trim() == "tool_calls") {
        let scored = score_calls(&json_field(&fields, "target"), &solution()?)?;
        return Ok(Some(ReadRow::Done(RowOutcome::Scored(scored.into()))));
    }
    if exported::is_exported(&fields) && !exported::needs_its_item(&fields) {
        let scored = exported::score_exported(&fields)?;
        let outcome = scored.map_or_else(RowOutcome::Skipped, |score| RowOutcome::Scored(score.into()));
        return Ok(Some(ReadRow::Done(outcome)));
    }
    let task = text(&fields, "task")?;
    let task = task.as_deref().map(str::trim).filter(|task| !task.is_empty());
    if (exported::is_exported(&fields) || text(&fields, "target")?.is_none())
        && let Some(id) = text(&fields, "item")?
    {
        let solution = solution()?;
        let (benchmark, task, id) = (required("benchmark")?.into(), task.map(String::from), id.trim().into());
        return Ok(Some(ReadRow::Item { benchmark, task, id, solution: solution.into() }));
    }
    let extract = setting(&fields, "extract")?;
    let row = Row {
        language: setting(&fields, "language")?,
        extract: extract.as_ref(),
        benchmark: &required("benchmark")?,
        task,
        input: &text(&fields, "input")?.unwrap_or_default(),
        target: "",
        output: &required("output")?,
        cut_off,
    };
    let golds = match fields.get("target") {
        Some(Value::Array(golds)) => {
            golds.iter().map(|gold| gold.as_str().map_or(gold.to_string(), String::from)).collect()
        }
        // The scorer's own refusal says more than that the gold is no text.
        Some(gold @ Value::Object(_)) if row.benchmark.trim() == "json" => vec![gold.to_string()],
        _ => vec![required("target")?.into_owned()],
    };
    let mut checks = NamedChecks::new();
    for benchmark in [row.benchmark].into_iter().chain(further_scorers.iter().map(String::as_str)) {
        let check =
            Row { benchmark, ..row }.score_any(&golds).map_err(|bad| Problem::new(bad.cause, bad.remedy))?;
        checks.push((benchmark.trim().into(), check));
    }
    Ok(Some(ReadRow::Done(RowOutcome::Scored(checks.into()))))
}

/// Leaves only the first name in a `benchmark` that lists several scorers, and gives the others.
fn take_further_scorers(fields: &mut Map<String, Value>) -> Vec<String> {
    let listed =
        fields.get("benchmark").and_then(|names| serde_json::from_value::<Vec<String>>(names.clone()).ok());
    let Some(mut names) = listed.filter(|names| !names.is_empty()) else { return Vec::new() };
    fields.insert("benchmark".into(), names.remove(0).into());
    names
}
