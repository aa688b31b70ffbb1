//! The subcommands for people, which call the same pure functions as the controller.

mod approve;
mod cluster;
mod controls;
mod edit;
mod history;
mod input;
mod module;
mod ocm_trial;
mod pin;
mod plan;
mod plan_manifests;
mod plan_view;
mod preview;
mod preview_between;
mod render;
mod retry;
mod rollback;
mod show;
mod status;
mod tenancy;
mod waiting_plan;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::Subcommand;
use futures::future::select_all;
use itertools::Itertools;
use platform_mesh_subroutines::object::Key;
use tokio::signal::unix::{SignalKind, signal};

pub(crate) use show::print;
pub use status::wait_until_ready;

/// How a subcommand ended, if not with an error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Done,
    /// There are changes, or someone has yet to act.
    Pending,
    /// `--fail-on` has stopped a plan.
    Stopped,
}

impl From<Ending> for ExitCode {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Done => Self::SUCCESS,
            Ending::Pending => Self::from(2),
            Ending::Stopped => Self::from(3),
        }
    }
}

#[derive(Subcommand)]
pub(crate) enum CliCommand {
    /// Print the objects that files would give, without a cluster
    Render(render::Render),
    /// Show what would change, and the id that approves it
    Plan(plan::PlanCommand),
    /// Show the platform's progress, and what blocks it
    Status(status::StatusCommand),
    /// Approve the plan that waits
    Approve(approve::Approve),
    /// List the revisions, or compare two
    History(history::HistoryCommand),
    /// Put an earlier revision in force
    Rollback(rollback::Rollback),
    /// Retry failed releases, and resume the rollout
    Retry(retry::RetryCommand),
    /// Pin a component to the versions of a revision, or print a lock file of all versions
    Pin(pin::PinCommand),
    /// Let a component follow OCM again
    Unpin(pin::Unpin),
    /// List the snapshots of a Module's state, restore one, or adopt a state
    #[command(subcommand)]
    State(module::StateCommand),
}

impl CliCommand {
    pub fn run(self) -> Result<Ending> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            match self {
                Self::Render(command) => command.run(),
                Self::Plan(command) => Box::pin(command.run()).await,
                Self::Status(command) => command.run().await,
                Self::Approve(command) => Box::pin(command.run()).await,
                Self::History(command) => command.run().await,
                Self::Rollback(command) => Box::pin(command.run()).await,
                Self::Retry(command) => command.run().await,
                Self::Pin(command) => command.run().await,
                Self::Unpin(command) => command.run().await,
                Self::State(command) => command.run().await,
            }
        })
    }
}

/// Ends `work` at a signal that would end the command, so that the caller can clean up. From then on, only such work
/// notices these signals.
async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut signals: Vec<_> =
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()]
            .map(signal)
            .into_iter()
            .try_collect()?;
    tokio::select! {
        result = work => result,
        _ = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))) => bail!("interrupted"),
    }
}

/// What the user typed to start this program.
pub(crate) fn program() -> &'static str {
    let own_path = std::env::args_os().next().map(std::path::PathBuf::from).unwrap_or_default();
    match own_path.file_name() {
        Some(name) if name == "kubectl-platform_mesh" => "kubectl platform-mesh",
        _ => env!("CARGO_PKG_NAME"),
    }
}

/// The end of a help page, from pairs of a purpose and arguments.
pub(crate) fn examples(examples: &[(&str, &str)]) -> String {
    let example =
        |(purpose, arguments): &(_, _)| format!("\n  # {purpose}\n  {} {arguments}", program());
    format!("Examples:{}", examples.iter().map(example).join("\n"))
}

/// Tells the PlatformMesh's name, which may be left out, from the arguments after it.
fn name_and<T>(
    words: &[String],
    parse: impl Fn(&str) -> Option<T>,
    what: &str,
) -> Result<(Option<String>, Vec<T>)> {
    let name = words.first().filter(|first| parse(first).is_none());
    let rest = &words[usize::from(name.is_some())..];
    let arguments: Vec<T> = rest.iter().map_while(|word| parse(word)).collect();
    ensure!(arguments.len() == rest.len(), "{:?} is not {what}", rest[arguments.len()]);
    Ok((name.cloned(), arguments))
}

/// The component of that name, which may have its namespace before it.
fn choose_component<'a>(name: &str, all: impl Iterator<Item = &'a Key>) -> Result<&'a Key> {
    let all = Vec::from_iter(all);
    match Vec::from_iter(all.iter().filter(|key| key.name() == name || key.to_string() == name))[..]
    {
        [only] => Ok(only),
        [] => bail!(
            "{name} is not an enabled component; these are: {}",
            all.iter().map(|key| key.name()).join(", ")
        ),
        _ => bail!("two components are named {name}; give one as namespace/name"),
    }
}

/// A name may also be written as kubectl prints it, after its kind.
fn bare_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}
