//! Go's flag syntax, which the arguments of existing installations are written in.

use std::ffi::OsString;
use std::time::Duration;

use clap::builder::ValueParser;
use clap::{Arg, ArgAction, Command};

/// A boolean is bare or has `=value`. Any other flag takes the next word, whatever it looks like.
pub(super) fn go_style(arg: Arg) -> Arg {
    if arg.get_value_parser().type_id() != ValueParser::bool().type_id() {
        return arg.allow_hyphen_values(true);
    }
    let arg = if arg.get_default_values().is_empty() { arg.default_value("false") } else { arg };
    arg.action(ArgAction::Set)
        .required(false)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .value_name("BOOL")
        .value_parser(boolean)
}

fn boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("expected true or false"),
    }
}

/// Reads `90s`, `1h30m`, `1.5h` or `0`.
pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "expected a duration such as 500ms, 30s or 1h30m";
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut nanoseconds = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).ok_or(EXPECTED)?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return Err(EXPECTED),
        };
        nanoseconds += number.parse::<f64>().map_err(|_| EXPECTED)? * scale;
        rest = tail;
        if rest.is_empty() {
            break;
        }
    }
    // Go's own limit. It also keeps every deadline that is computed from a flag representable.
    if nanoseconds > i64::MAX as f64 {
        return Err("the longest duration is 292 years");
    }
    Ok(Duration::from_nanos(nanoseconds.round() as u64))
}

/// Moves the subcommand in front of the flags that precede it, as cobra and kubectl allow.
pub(crate) fn subcommand_first(program: &Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    let takes_next_word = |word: &str| {
        let flags = program.get_subcommands().flat_map(Command::get_arguments);
        flags.filter(|flag| flag.get_action().takes_values() && !flag.is_require_equals_set()).any(
            |flag| {
                flag.get_long().is_some_and(|long| word == format!("--{long}"))
                    || flag.get_short().is_some_and(|short| word == format!("-{short}"))
            },
        )
    };
    let mut index = 1;
    while let Some(word) = arguments.get(index).map(|word| word.to_string_lossy()) {
        if !word.starts_with('-') {
            arguments[1..=index].rotate_right(1);
            break;
        }
        index += if takes_next_word(&word) { 2 } else { 1 };
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_reads_them() {
        let valid = [
            ("0", 0),
            ("1m", 60_000),
            ("1h30m", 5_400_000),
            ("1.5s", 1500),
            (".5s", 500),
            ("+2s", 2000),
            ("1m0.25s", 60_250),
            ("3000µs", 3),
        ];
        for (text, milliseconds) in valid {
            assert_eq!(duration(text), Ok(Duration::from_millis(milliseconds)), "{text}");
        }
        for text in ["", "5", "s", "1d", "-1s", "1 s", "1m5", "1..2s", "1e3s", "9999999999h"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
