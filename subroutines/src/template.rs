//! Go templates, with the Go operator's functions and a bound on their work.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use gtmpl_ng::{Context, ExecError, FuncError, Limits, ParseError, Template, Value as Go};
use serde_json::{Map, Value};

use crate::yaml;

const MAX_ITERATIONS: usize = 100_000;
const MAX_OUTPUT: usize = 1 << 20;
const MAX_TOTAL_OUTPUT: usize = 16 << 20;
const MAX_TOTAL_TIME: Duration = Duration::from_secs(5);
/// The engine recurses on parentheses and on `else if`, and an overflowed stack ends the process.
const MAX_PARENTHESES: usize = 32;
const MAX_BRANCHES: usize = 100;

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
        template.add_func("default", default);
        template.add_func("toYaml", to_yaml);
        template.add_func("indent", indent);
        template.add_func("nindent", nindent);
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

fn check_nesting(text: &str) -> Result<(), Error> {
    let (mut depth, mut branches) = (0_usize, 0);
    for word in code(text).split_inclusive(|c: char| !c.is_alphanumeric()) {
        depth =
            (depth + usize::from(word.ends_with('('))).saturating_sub(word.ends_with(')').into());
        branches += usize::from(word.starts_with("else"));
        if depth > MAX_PARENTHESES || branches > MAX_BRANCHES {
            return Err(Error::PastLimit("nesting"));
        }
    }
    Ok(())
}

/// The actions of `text`, without their string literals and comments.
fn code(text: &str) -> String {
    let (mut code, mut rest) = (String::new(), text);
    while let Some((_, action)) = rest.split_once("{{") {
        rest = action;
        while let Some(next) = rest.chars().next().filter(|_| !rest.starts_with("}}")) {
            let after = &rest[next.len_utf8()..];
            rest = match next {
                '"' | '\'' | '`' => after_literal(after, next),
                '/' if after.starts_with('*') => after.split_once("*/").map_or("", |(_, end)| end),
                _ => {
                    code.push(next);
                    after
                }
            };
        }
        code.push(' ');
    }
    code
}

fn after_literal(text: &str, quote: char) -> &str {
    let mut chars = text.chars();
    while let Some(c) = chars.next().filter(|c| *c != quote) {
        if c == '\\' && quote != '`' {
            chars.next();
        }
    }
    chars.as_str()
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

/// Whether a value counts as switched on: anything but null, false, zero and empty.
pub(crate) fn is_on(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(on) => *on,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
    }
}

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

fn to_go(value: &Value) -> Go {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn render(text: &str) -> Result<String, Error> {
        let variables = json!({"port": "443", "zero": 0, "list": ["a", "b"], "map": {"k": "v"}});
        Templates::new().render(text, &[variables.as_object().unwrap()])
    }

    #[test]
    fn actions_and_functions_work_as_in_the_go_operator() {
        for (text, expected) in [
            (r#"{{ if ne .port "443" }}:{{ .port }}{{ else }}none{{ end }}"#, "none"),
            (r#"{{ .absent | default "d" }}{{ default 7 .zero }}{{ default 7 .port }}"#, "d7443"),
            ("{{ range $i, $x := .list -}} {{ $i }}{{ $x }} {{- end }}{{/* c */}}", "0a1b"),
            (r#"{{ index . (print "po" "rt") }}{{ len $ }}"#, "4434"),
            ("m:{{ toYaml .map | nindent 2 }}{{ nindent 2 \" \" }}", "m:\n  k: v\n"),
            ("{{ indent 1 \"a\\n\\nb\" }}", " a\n\n b"),
            ("{{ if .absent.deeper }}x{{ end }}<no value>", "<no value>"),
        ] {
            assert_eq!(render(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn printing_an_undefined_variable_is_noticed() {
        for text in ["{{ .Release.Name }}", "{{ print .typo }}", r#"{{ printf "%s" .typo }}"#] {
            assert_eq!(render(text), Err(Error::Undefined), "{text}");
        }
    }

    #[test]
    fn errors_do_not_quote_the_template() {
        for text in ["{{ hunter2 }}", "{{ $hunter2 }}", "{{ \"hunter2", r#"{{ len 1 "hunter2" }}"#]
        {
            let error = render(text).unwrap_err();
            assert!(matches!(error, Error::Broken { .. }), "{text}: {error}");
            assert!(!error.to_string().contains("hunter2"));
        }
    }

    #[test]
    fn endless_work_is_refused() {
        for text in [
            format!("{{{{ {}1{} }}}}", "(".repeat(5000), ")".repeat(5000)),
            format!("{{{{ {}1 }}}}", "(print \")\" ".repeat(5000)),
            format!("{{{{ if 0 }}}}{}{{{{ end }}}}", "{{ else if 0 }}".repeat(5000)),
            "{{ if 1 }}".repeat(5000),
            r#"{{define "r"}}{{template "r" .}}{{end}}{{template "r" .}}"#.into(),
            "{{ range 10000 }}{{ range 10000 }}{{ end }}{{ end }}".into(),
            r#"{{ $s := "x" }}{{ range 60 }}{{ $s = print $s $s }}{{ end }}"#.into(),
        ] {
            let result = render(&text);
            assert!(matches!(result, Err(Error::PastLimit(_))), "{:.60}: {result:?}", text);
        }
    }

    proptest! {
        #[test]
        fn no_template_panics(
            text in r#"(\{\{|\}\}|if|end|else|range|index|nindent|slice|\.list|\.|\$|-?[0-9]|[ ()|"`'é\\/*-]){0,14}"#
        ) {
            if let Ok(output) = render(&text) {
                prop_assert!(text.contains("{{") || output == text);
            }
        }
    }
}
