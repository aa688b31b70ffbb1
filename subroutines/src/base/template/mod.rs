//! Go templates, with the functions that profiles use and a bound on their work.

mod functions;
mod scan;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

use gtmpl_ng::{Context, ExecError, Limits, ParseError, Template, Value as Go};
use serde_json::{Map, Value};

use self::functions::{FUNCTIONS, to_go};
use self::scan::Code;

const MAX_ITERATIONS: usize = 100_000;
const MAX_OUTPUT: usize = 1 << 20;
const MAX_TOTAL_OUTPUT: usize = 16 << 20;
const MAX_MEMORY: usize = 128 << 20;
const MAX_TOTAL_TIME: Duration = Duration::from_secs(5);

/// How an undefined variable comes out, also through the escaping functions.
const NOTHING_PRINTED: [&str; 6] =
    ["<no value>", "<nil>", "%3Cno+value%3E", "%3Cnil%3E", "&lt;no value&gt;", "&lt;nil&gt;"];

/// Why a template gave no text. The engine's own messages quote the template, which may be a
/// password, so they are not passed on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum TemplateError {
    #[error("the template {what}{}", .line.map(|n| format!(" (its line {n})")).unwrap_or_default())]
    Broken { what: &'static str, line: Option<usize> },
    #[error("the template prints a variable that is not defined")]
    Undefined,
    #[error("the template is past the limit on {0}")]
    PastLimit(&'static str),
}

/// Tells how long the templates of one input have run. The caller owns the clock.
pub struct Stopwatch(Option<Box<dyn Fn() -> Duration>>);

impl Stopwatch {
    /// `elapsed` gives the time since the work began.
    pub fn new(elapsed: impl Fn() -> Duration + 'static) -> Self {
        Self(Some(Box::new(elapsed)))
    }

    /// No time limit, for an input that is known to finish.
    pub fn none() -> Self {
        Self(None)
    }

    fn time_left(&self) -> Option<Duration> {
        self.0.as_ref().map(|elapsed| MAX_TOTAL_TIME.saturating_sub(elapsed()))
    }
}

/// Renders the templates of one input, which share a budget.
pub(crate) struct Templates {
    stopwatch: Stopwatch,
    output: usize,
}

impl Templates {
    pub fn new(stopwatch: Stopwatch) -> Self {
        Self { stopwatch, output: 0 }
    }

    /// Renders `text`. Of two scopes that have a variable, the later one wins.
    pub fn render(
        &mut self,
        text: &str,
        scopes: &[&Map<String, Value>],
    ) -> Result<String, TemplateError> {
        self.charge(String::new())?;
        let code = Code::of(text);
        code.check_nesting()?;
        // The engine bounds each value, and not how many it holds at once.
        let largest_value = MAX_MEMORY / code.values_at_once();
        let variables = reachable(text, &code, scopes);
        if variables.values().map(|value| weight(value)).sum::<usize>() > largest_value {
            return Err(TemplateError::PastLimit("memory"));
        }

        let mut limits = Limits::default()
            .with_iterations(MAX_ITERATIONS)
            .with_total_iterations(MAX_ITERATIONS)
            .with_output_bytes(MAX_OUTPUT)
            .with_function_output(largest_value.min(MAX_OUTPUT));
        if let Some(time_left) = self.stopwatch.time_left() {
            limits = limits.with_deadline(time_left);
        }
        let mut template = Template::with_limits(limits);
        template.add_funcs(&FUNCTIONS);
        template.parse(text).map_err(parse_error)?;
        let variables = variables.into_iter().map(|(name, value)| (name.to_owned(), to_go(value)));
        let output =
            template.render(&Context::from(Go::Map(variables.collect()))).map_err(run_error)?;

        let printed = |marker: &&str| output.matches(marker).count() > text.matches(marker).count();
        if NOTHING_PRINTED.iter().any(printed) {
            return Err(TemplateError::Undefined);
        }
        self.charge(output)
    }

    /// Counts one use of `output` against the budget.
    pub fn charge(&mut self, output: String) -> Result<String, TemplateError> {
        self.output += output.len();
        if self.output > MAX_TOTAL_OUTPUT || self.stopwatch.time_left() == Some(Duration::ZERO) {
            return Err(TemplateError::PastLimit("the work of all templates together"));
        }
        Ok(output)
    }
}

/// Only the variables that `text` can reach: copying a whole section for each of its strings
/// would take time quadratic in the size of the platform.
fn reachable<'a>(
    text: &str,
    code: &Code,
    scopes: &[&'a Map<String, Value>],
) -> HashMap<&'a str, &'a Value> {
    let uses_root = code.uses_root();
    let variables =
        scopes.iter().flat_map(|scope| scope.iter()).map(|(name, value)| (name.as_str(), value));
    variables.filter(|(name, _)| uses_root || text.contains(name)).collect()
}

/// Roughly the bytes that the engine's copy of a value takes.
fn weight(value: &Value) -> usize {
    64 + match value {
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
            // The engine has no types for these.
            let what = match message {
                _ if message.starts_with("function ") => "calls a function that does not exist",
                _ if message.starts_with("undefined variable") => "uses an undeclared $variable",
                _ => "has a syntax error",
            };
            TemplateError::Broken { what, line: Some(place.line).filter(|line| *line > 1) }
        }
        _ => TemplateError::Broken { what: "has a syntax error", line: None },
    }
}

fn run_error(error: ExecError) -> TemplateError {
    // The engine flattens its errors to text on the way out.
    let message = error.to_string();
    if [" allowed", "maximum template nesting", "did not finish"]
        .iter()
        .any(|m| message.contains(m))
    {
        return TemplateError::PastLimit("loops, recursion, output or time");
    }
    let line = match error {
        ExecError::Structured(error) => Some(error.context.line).filter(|line| *line > 1),
        _ => None,
    };
    TemplateError::Broken { what: "fails when it runs", line }
}
