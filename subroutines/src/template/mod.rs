//! Go templates, with the Go operator's functions and a bound on their work.

mod functions;
mod scan;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use gtmpl_ng::{Context, ExecError, Limits, ParseError, Template, Value as Go};
use serde_json::{Map, Value};

pub(crate) use self::functions::is_on;
use self::functions::{FUNCTIONS, to_go};
use self::scan::{check_nesting, code};

const MAX_ITERATIONS: usize = 100_000;
const MAX_OUTPUT: usize = 1 << 20;
const MAX_TOTAL_OUTPUT: usize = 16 << 20;
const MAX_TOTAL_TIME: Duration = Duration::from_secs(5);

/// Why a template gave no text. The engine's own messages quote the template, which may be a
/// password, so they are not passed on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Error {
    #[error("the template {what}{}", .line.map(|n| format!(" (its line {n})")).unwrap_or_default())]
    Broken { what: &'static str, line: Option<usize> },
    #[error("the template prints a variable that is not defined")]
    Undefined,
    #[error("the template is past the limit on {0}")]
    PastLimit(&'static str),
}

/// Renders the templates of one input, which share a budget.
pub(crate) struct Templates {
    deadline: Instant,
    output: usize,
}

impl Templates {
    pub fn new() -> Self {
        Self { deadline: Instant::now() + MAX_TOTAL_TIME, output: 0 }
    }

    /// Renders `text`. Of two scopes that have a variable, the later one wins.
    pub fn render(&mut self, text: &str, scopes: &[&Map<String, Value>]) -> Result<String, Error> {
        check_nesting(text)?;
        let mut template = Template::with_limits(
            Limits::default()
                .with_iterations(MAX_ITERATIONS)
                .with_total_iterations(MAX_ITERATIONS)
                .with_output_bytes(MAX_OUTPUT)
                .with_deadline(self.deadline.saturating_duration_since(Instant::now())),
        );
        template.add_funcs(&FUNCTIONS);
        template.parse(text).map_err(parse_error)?;
        let output = template.render(&context(text, scopes)).map_err(run_error)?;

        self.output += output.len();
        if self.output > MAX_TOTAL_OUTPUT || Instant::now() > self.deadline {
            return Err(Error::PastLimit("the work of all templates together"));
        }
        let printed = |marker: &&str| output.matches(marker).count() > text.matches(marker).count();
        if ["<no value>", "<nil>"].iter().any(printed) {
            return Err(Error::Undefined);
        }
        Ok(output)
    }
}

/// Only the variables that `text` can reach: copying a whole section for each of its strings
/// would take time quadratic in the size of the platform.
fn context(text: &str, scopes: &[&Map<String, Value>]) -> Context {
    let uses_root = code(text)
        .split(|c: char| !c.is_alphanumeric() && !matches!(c, '.' | '$' | '_'))
        .any(|word| word == "." || word == "$");
    let variables = scopes
        .iter()
        .flat_map(|scope| scope.iter())
        .filter(|(name, _)| uses_root || text.contains(name.as_str()))
        .map(|(name, value)| (name.clone(), to_go(value)));
    Context::from(Go::Map(variables.collect::<HashMap<_, _>>()))
}

fn parse_error(error: ParseError) -> Error {
    match error {
        ParseError::MaxParseDepth(_) => Error::PastLimit("nesting"),
        ParseError::WithContext(place, message) => {
            let what = match message {
                _ if message.starts_with("function ") => "calls a function that does not exist",
                _ if message.starts_with("undefined variable") => "uses an undeclared $variable",
                _ => "has a syntax error",
            };
            Error::Broken { what, line: Some(place.line).filter(|line| *line > 1) }
        }
        _ => Error::Broken { what: "has a syntax error", line: None },
    }
}

fn run_error(error: ExecError) -> Error {
    // The engine flattens its errors to text on the way out.
    let message = error.to_string();
    if [" allowed", "maximum template nesting", "did not finish"]
        .iter()
        .any(|m| message.contains(m))
    {
        return Error::PastLimit("loops, recursion, output or time");
    }
    let line = match error {
        ExecError::Structured(error) => Some(error.context.line).filter(|line| *line > 1),
        _ => None,
    };
    Error::Broken { what: "fails when it runs", line }
}
