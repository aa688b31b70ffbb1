//! The subcommands, and the only place that decides the exit code.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::flags::{OperatorFlags, subcommand_first};
use crate::process;

/// Delivers a Platform Mesh through Flux or Argo CD, and sets up kcp for it.
#[derive(Parser)]
#[command(name = "platform-mesh-operator", version, args_override_self = true)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controller
    Operator(Box<OperatorFlags>),
    /// Print the PlatformMesh CRD
    Crds,
}

/// Runs the program with these arguments, the first of which is its own name.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let command = match parse(arguments) {
        Ok(command) => command,
        Err(error) => {
            let _ = error.print();
            // clap would exit with 2, which `plan` reserves for "there are changes".
            return if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    execute(command).unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "error: {error:#}");
        ExitCode::FAILURE
    })
}

fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Command, clap::Error> {
    let arguments = subcommand_first(&CommandLine::command(), arguments.into_iter().collect());
    Ok(CommandLine::try_parse_from(arguments)?.command)
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Operator(flags) => process::run(&flags)?,
        Command::Crds => {
            let text = serde_saphyr::to_string(&platform_mesh_api::crd())?;
            std::io::stdout().write_all(text.as_bytes())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
pub(crate) fn parse_operator(line: &str) -> Result<OperatorFlags, clap::Error> {
    let words = std::iter::once("operator-under-test").chain(line.split_whitespace());
    match parse(words.map(OsString::from))? {
        Command::Operator(flags) => Ok(*flags),
        _ => panic!("`{line}` does not run the operator"),
    }
}
