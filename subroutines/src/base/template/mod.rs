//! Go templates, with the functions that profiles use and a bound on their work.

mod functions;
mod meter;
mod reads;
mod scan;
#[cfg(test)]
mod tests;

use gtmpl_ng::{Context, ExecError, Limits, ParseError, Template};
use serde_json::{Map, Value};

use self::functions::{FUNCTIONS, to_go};
use self::meter::NODE_COST;
pub(crate) use self::reads::Reads;
pub(crate) use self::scan::Code;

const MAX_ITERATIONS: usize = 100_000;
const MAX_OUTPUT: usize = 1 << 20;
const MAX_TOTAL_OUTPUT: usize = 16 << 20;
const MAX_MEMORY: usize = 128 << 20;
/// Work is counted in bytes copied. This much work takes a few seconds at most.
const MAX_TOTAL_WORK: usize = 1 << 30;

/// How an undefined variable comes out, also through the escaping functions.
const NOTHING_PRINTED: [&str; 6] =
    ["<no value>", "<nil>", "%3Cno+value%3E", "%3Cnil%3E", "&lt;no value&gt;", "&lt;nil&gt;"];

/// Why a template gave no text. The engine's own messages quote the template, which may be a
/// password, so those messages are not passed on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum TemplateError {
    #[error("the template {what}{}", .line.map(|n| format!(" (line {n} of the template)")).unwrap_or_default())]
    Broken { what: &'static str, line: Option<usize> },
    #[error("the template {what}{}", .line.map(|n| format!(" (line {n} of the template)")).unwrap_or_default())]
    UnknownName { what: &'static str, line: Option<usize> },
    #[error("the template prints a variable that is not defined")]
    Undefined,
    #[error("the template is past the limit on {0}")]
    PastLimit(&'static str),
}

/// Renders the templates of one input, which share a budget.
pub(crate) struct Templates {
    work_left: usize,
    output: usize,
}

impl Default for Templates {
    fn default() -> Self {
        Self { work_left: MAX_TOTAL_WORK, output: 0 }
    }
}

impl Templates {
    /// Of two scopes that have a variable, the later one wins.
    pub fn render(
        &mut self,
        code: &Code<'_>,
        scopes: &[&Map<String, Value>],
    ) -> Result<String, TemplateError> {
        self.charge(0)?;
        code.check_nesting()?;
        // The engine bounds each value, and not the number of values in memory at once.
        let largest_value = MAX_MEMORY / code.values_at_once();
        let variables = part_read(&code.reads(), scopes);
        let copied = weight(&variables);
        self.work_left = self.work_left.saturating_sub(copied);
        if copied > largest_value {
            return Err(TemplateError::PastLimit("memory"));
        }

        let limits = Limits::default()
            .with_iterations(MAX_ITERATIONS)
            .with_total_iterations(MAX_ITERATIONS)
            .with_output_bytes(MAX_OUTPUT)
            .with_function_output(largest_value.min(MAX_OUTPUT).max(copied))
            .with_deadline(None);
        let mut template = Template::with_limits(limits);
        template.add_funcs(&FUNCTIONS);
        template.add_funcs(&[meter::FUNCTION]);
        template.parse(meter::rewrite(code)).map_err(parse_error)?;
        let (context, mut output) = (Context::from(to_go(&variables)), Vec::new());
        let ran = meter::metered(&mut self.work_left, || template.execute(&mut output, &context));
        self.charge(output.len())?;
        ran.map_err(run_error)?;
        let output = String::from_utf8(output)
            .map_err(ExecError::Utf8ConversionFailed)
            .map_err(run_error)?;

        let printed =
            |marker: &&str| output.matches(marker).count() > code.text.matches(marker).count();
        if NOTHING_PRINTED.iter().any(printed) {
            return Err(TemplateError::Undefined);
        }
        Ok(output)
    }

    /// Counts one use of an output of that length against the budget.
    pub fn charge(&mut self, length: usize) -> Result<(), TemplateError> {
        self.output += length;
        if self.output > MAX_TOTAL_OUTPUT || self.work_left == 0 {
            return Err(TemplateError::PastLimit("the work of all templates together"));
        }
        Ok(())
    }
}

/// The variables that a template reads. Copying a whole section for each of its strings would take
/// time quadratic in the size of the platform.
fn part_read(reads: &Reads<'_>, scopes: &[&Map<String, Value>]) -> Value {
    if reads.as_a_whole || reads.by_computed_name {
        return scopes.iter().copied().flatten().map(|(name, var)| (name, var.clone())).collect();
    }
    let (mut part, mut copied) = (Value::from(Map::new()), None);
    for keys in &reads.fields {
        // The fields are sorted, so a field comes just before the fields inside it.
        let Some((name, rest)) = keys.split_first() else { continue };
        if copied.is_none_or(|outer| !keys.starts_with(outer))
            && let Some(variable) = scopes.iter().rev().find_map(|scope| scope.get(*name))
        {
            copy_field(variable, rest, &mut part[name]);
            copied = Some(keys);
        }
    }
    part
}

fn copy_field(from: &Value, keys: &[&str], to: &mut Value) {
    let (Value::Object(entries), [key, rest @ ..]) = (from, keys) else {
        return *to = from.clone();
    };
    if to.is_null() {
        *to = Map::new().into();
    }
    if let Some(entry) = entries.get(*key) {
        copy_field(entry, rest, &mut to[key]);
    }
}

/// Roughly the bytes that the engine's copy of a value takes.
fn weight(value: &Value) -> usize {
    NODE_COST
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(entries) => {
                entries.iter().map(|(key, entry)| key.len() + weight(entry)).sum()
            }
            _ => 0,
        }
}

fn parse_error(error: ParseError) -> TemplateError {
    match error {
        ParseError::MaxParseDepth(_) => TemplateError::PastLimit("nesting"),
        ParseError::WithContext(place, message) => {
            let line = Some(place.line).filter(|line| *line > 1);
            // The engine has no error types for unknown names.
            if message.starts_with("function ") {
                TemplateError::UnknownName { what: "calls a function that does not exist", line }
            } else if message.starts_with("undefined variable") {
                TemplateError::UnknownName { what: "uses an undeclared $variable", line }
            } else {
                TemplateError::Broken { what: "has a syntax error", line }
            }
        }
        _ => TemplateError::Broken { what: "has a syntax error", line: None },
    }
}

fn run_error(error: ExecError) -> TemplateError {
    // The engine flattens its errors to text on the way out.
    let message = error.to_string();
    if [" allowed", "maximum template nesting"].iter().any(|m| message.contains(m)) {
        return TemplateError::PastLimit("loops, recursion or output");
    }
    let line = match error {
        ExecError::Structured(error) => Some(error.context.line).filter(|line| *line > 1),
        _ => None,
    };
    if message.ends_with("not defined") {
        return TemplateError::UnknownName {
            what: "calls a template that it does not define",
            line,
        };
    }
    TemplateError::Broken { what: "fails when it runs", line }
}
