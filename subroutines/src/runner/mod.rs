//! A Module's Job fetches the artifact, and drives `tofu`. The Job has only the rights of the
//! Module's ServiceAccount.
//!
//! The Job's log names the steps, and has nothing of what OpenTofu prints.

mod artifact;
mod backend;
mod cipher;
mod code;
mod guard;
mod inputs;
mod lock;
mod namespace;
mod outputs;
mod snapshots;
mod steps;
mod tofu;
mod variables;

use std::path::{Path, PathBuf};

use kube::Client;
use tokio_util::sync::CancellationToken;

use self::namespace::RunNamespace;
use crate::model::module::{RunReport, RunResult};
use crate::object::Key;

pub struct RunnerPod {
    client: Client,
    name: String,
    kubeconfig: Option<PathBuf>,
    stop: CancellationToken,
}

impl RunnerPod {
    /// `name` is the Pod's name. `kubeconfig` is the file that `client` comes from, unless the
    /// client has the Pod's own token. `stop` asks OpenTofu to save its state and end.
    pub fn new(
        client: Client,
        name: String,
        kubeconfig: Option<PathBuf>,
        stop: CancellationToken,
    ) -> Self {
        Self { client, name, kubeconfig, stop }
    }

    /// Does the run that the Secret `job` asks for. Whatever becomes of the module is in the report; an
    /// error means that no report could be made.
    pub async fn run(&self, job: &Key) -> Result<(), String> {
        let (namespace, request) = RunNamespace::claim(self.client.clone(), job).await?;
        let mut report = RunReport::default();
        let (Ok(result) | Err(result)) =
            Box::pin(steps::run(self, &namespace, &request, &mut report)).await;
        match &result {
            RunResult::Planned(plan) => tracing::info!("{} is not applied", plan.id),
            RunResult::UpToDate => tracing::info!("there is nothing to change"),
            RunResult::WrongState(mismatch) => tracing::warn!("{}", mismatch.message),
            RunResult::Failed(why)
            | RunResult::Refused(why)
            | RunResult::Locked(why)
            | RunResult::Killed(why) => {
                tracing::warn!("{why}");
            }
            RunResult::Superseded => {}
        }
        report.result = Some(result);
        namespace.save(&report).await
    }
}

/// The result of a step. A step's error is how the run ends.
type RunStep<T> = Result<T, RunResult>;

/// How a run ends when it cannot use a file of its own Pod.
fn file_error(path: &Path) -> impl FnOnce(std::io::Error) -> RunResult {
    move |error| RunResult::Failed(format!("cannot use {}: {error}", path.display()))
}

fn write_file(path: &Path, content: impl AsRef<[u8]>) -> RunStep<()> {
    std::fs::write(path, content).map_err(file_error(path))
}

/// `what` is what OpenTofu was asked to print.
fn parse<'a, T: serde::Deserialize<'a>>(json: &'a [u8], what: &str) -> RunStep<T> {
    let parsed = serde_json::from_slice(json);
    parsed.map_err(|_| RunResult::Failed(format!("cannot read what OpenTofu prints of the {what}")))
}
