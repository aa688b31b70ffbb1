//! The subcommands, and the only place that decides the exit code.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use platform_mesh_subroutines::base::yaml;
use platform_mesh_subroutines::model::profile::json_schema;
use platform_mesh_subroutines::object::Key;

use crate::flags::{OperatorFlags, subcommand_first};
use crate::{cli, process};

/// What a shell reports for a program that SIGPIPE has ended.
const READER_GONE: u8 = 141;

/// Delivers a Platform Mesh through Flux or Argo CD, and sets up kcp for it.
#[derive(Parser)]
#[command(name = "platform-mesh-operator", bin_name = cli::program(), version, propagate_version = true, args_override_self = true)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Cli(Box<cli::CliCommand>),
    /// Run the controller
    Operator(Box<OperatorFlags>),
    /// Do one run of a Module. The operator's Jobs use this command
    #[command(hide = true)]
    RunModule { namespace: String, job: String },
    /// Print the CRDs
    Crds,
    /// Print the JSON Schema of the profile, for editors
    Schema,
    /// Print a shell's completion script
    #[command(after_help = cli::examples(&[("In ~/.bashrc, inside source <(...)", "completions bash")]))]
    Completions {
        /// The shell
        shell: Shell,
    },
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
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::from(READER_GONE);
        }
        let _ = writeln!(io::stderr(), "error: {error:#}");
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
        Command::RunModule { namespace, job } => process::run_module(&Key::new(&namespace, &job))?,
        Command::Cli(command) => return command.run().map(ExitCode::from),
        Command::Crds => {
            let crds = platform_mesh_api::crds().into_iter().map(serde_json::to_value);
            let documents: Vec<String> =
                crds.map(|crd| Ok(yaml::to_string(&crd?))).collect::<anyhow::Result<_>>()?;
            cli::print(&documents.join("---\n"))?
        }
        Command::Schema => cli::print(&format!("{:#}\n", json_schema()))?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut CommandLine::command(),
                env!("CARGO_PKG_NAME"),
                &mut script,
            );
            cli::print(&String::from_utf8(script)?)?;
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
