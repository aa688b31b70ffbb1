//! The template functions that profiles use. Each has a Sprig function's name, and differs in details.

use gtmpl_ng::{Func, FuncError, Value as Go};
use serde_json::Value;

use super::MAX_OUTPUT;
use crate::base::{is_on, yaml};

pub(super) const FUNCTIONS: [(&str, Func); 4] =
    [("default", default), ("toYaml", to_yaml), ("indent", indent), ("nindent", nindent)];

fn default(arguments: &[Go]) -> Result<Go, FuncError> {
    match arguments {
        [fallback, value] => Ok(if is_on(&from_go(value)) { value } else { fallback }.clone()),
        _ => Err(FuncError::ExactlyXArgs("default".into(), 2)),
    }
}

fn to_yaml(arguments: &[Go]) -> Result<Go, FuncError> {
    match arguments {
        [value] => Ok(Go::String(yaml::to_string(&from_go(value)))),
        _ => Err(FuncError::ExactlyXArgs("toYaml".into(), 1)),
    }
}

fn indent(arguments: &[Go]) -> Result<Go, FuncError> {
    padded(arguments).map(Go::String)
}

fn nindent(arguments: &[Go]) -> Result<Go, FuncError> {
    let text = padded(arguments)?;
    let block = format!("\n{}\n", text.trim_matches('\n'));
    Ok(Go::String(if text.trim().is_empty() { String::new() } else { block }))
}

fn padded(arguments: &[Go]) -> Result<String, FuncError> {
    let [Go::Number(width), Go::String(text)] = arguments else {
        return Err(FuncError::UnableToConvertFromValue);
    };
    let width = width.as_u64().and_then(|width| usize::try_from(width).ok());
    let width = width
        .filter(|width| width.saturating_mul(text.lines().count().max(1)) <= MAX_OUTPUT)
        .ok_or(FuncError::UnableToConvertFromValue)?;
    let pad = |line: &str| " ".repeat(if line == "\n" { 0 } else { width }) + line;
    Ok(text.split_inclusive('\n').map(pad).collect())
}

pub(super) fn to_go(value: &Value) -> Go {
    match value {
        Value::Null => Go::Nil,
        Value::Bool(on) => Go::Bool(*on),
        Value::Number(n) => n.as_i64().map_or_else(|| n.as_f64().unwrap_or(0.0).into(), Go::from),
        Value::String(text) => Go::String(text.clone()),
        Value::Array(items) => Go::Array(items.iter().map(to_go).collect()),
        Value::Object(map) => Go::Map(map.iter().map(|(k, v)| (k.clone(), to_go(v))).collect()),
    }
}

fn from_go(value: &Go) -> Value {
    match value {
        Go::Bool(on) => (*on).into(),
        Go::Number(n) => n.as_i64().map_or_else(|| n.as_f64().into(), Value::from),
        Go::String(text) => text.as_str().into(),
        Go::Array(items) => items.iter().map(from_go).collect(),
        Go::Map(map) | Go::Object(map) => map.iter().map(|(k, v)| (k, from_go(v))).collect(),
        _ => Value::Null,
    }
}
