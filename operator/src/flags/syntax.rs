//! Go's flag syntax, which the arguments of existing installations are written in.

use std::ffi::OsString;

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
