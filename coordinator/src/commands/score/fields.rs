//! Reads the fields of a row, however loosely they were written.

use std::borrow::Cow;

use evalmill_core::problem::Problem;
use serde_json::{Map, Value};

/// Reads a field that holds JSON, or text that spells it.
pub fn json_field(fields: &Map<String, Value>, key: &str) -> Value {
    let value = fields.get(key).cloned().unwrap_or_default();
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value)
}

/// Reads a field that holds one of a benchmark's settings.
pub fn setting<T: std::str::FromStr<Err: ToString>>(
    fields: &Map<String, Value>,
    key: &str,
) -> Result<Option<T>, Problem> {
    let parsed =
        fields.get(key).and_then(Value::as_str).filter(|text| !text.is_empty()).map(str::parse).transpose();
    parsed.map_err(|error: T::Err| Problem::new(error.to_string(), format!("correct the row's `{key}`")))
}

/// Reads a field as text. Its name may be in any case.
pub fn text<'a>(fields: &'a Map<String, Value>, key: &str) -> Result<Option<Cow<'a, str>>, Problem> {
    let loosely = || Some(fields.iter().find(|(name, _)| name.trim().eq_ignore_ascii_case(key))?.1);
    match fields.get(key).or_else(loosely) {
        None => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.into())),
        // A reply that was all reasoning has no text.
        Some(Value::Null) => Ok(Some("".into())),
        Some(value @ (Value::Number(_) | Value::Bool(_))) => Ok(Some(value.to_string().into())),
        Some(_) => Err(Problem::new(format!("`{key}` is a list or an object"), "write it as a string")),
    }
}
