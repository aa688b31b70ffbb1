//! Runs `tofu`, and turns its errors into what may be shown.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::RunStep;
use super::inputs::{ModuleInputs, WORKSPACE_VARIABLE};
use crate::model::module::{DEFAULT_WORKSPACE, LockInfo, RunResult, summary_of};
use crate::object::Rules;
use crate::object::redact::redact;

/// OpenTofu's default. `path.module` of a downloaded module is below this folder, and may be in the state.
pub(super) const DATA_FOLDER: &str = ".terraform";
pub(super) const LOCK_FILE: &str = ".terraform.lock.hcl";
/// After these errors, the state may lack what an apply has made.
const ERRORS_THAT_FORGET: [&str; 4] = [
    "Error: Plugin did not respond",
    "Error: Plugin error",
    "Error: Request cancelled",
    "Error: Failed to create local state file",
];
/// Shorter texts in a state are words such as `string`, and would only garble a message.
const SHORTEST_SECRET: usize = 8;

pub(super) struct Tofu {
    /// The module's folder.
    pub folder: PathBuf,
    /// The folder for the files that OpenTofu and the runner make. No file of the artifact is in this folder.
    pub scratch: PathBuf,
    environment: BTreeMap<String, String>,
    job: String,
    /// The Job whose lock this run has released.
    unlocked: Mutex<Option<String>>,
    stop: CancellationToken,
    secrets: Vec<String>,
    /// What no status or log may quote: the secrets, the variables, and the resources' values.
    hidden: Mutex<Vec<Value>>,
    /// What the latest command that failed has printed, less the secrets.
    diagnostics: Mutex<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Invocation<'a> {
    /// The command may have several words.
    pub command: &'static str,
    pub arguments: &'a [&'a str],
    /// A plain state goes through a pipe, so that it is on no disk.
    pub input: &'a [u8],
    /// With a data folder of its own, the command runs in the default workspace.
    pub data_folder: Option<&'a Path>,
}

pub(super) struct TofuFailure {
    command: &'static str,
    pub diagnostics: String,
    is_stopped: bool,
}

impl<'a> Invocation<'a> {
    pub fn of(command: &'static str, arguments: &'a [&'a str]) -> Self {
        Self { command, arguments, input: &[], data_folder: None }
    }
}

impl Tofu {
    pub fn new(
        (folder, scratch): (PathBuf, PathBuf),
        inputs: &ModuleInputs,
        job: &str,
        stop: CancellationToken,
    ) -> Self {
        let mut environment = inputs.environment.clone();
        // These variables could change what a command does, or put secrets among its diagnostics.
        environment
            .retain(|name, _| !name.starts_with("TF_CLI_ARGS") && !name.starts_with("TF_LOG"));
        let home = scratch.to_string_lossy();
        let own = [
            ("TF_DATA_DIR", DATA_FOLDER),
            ("HOME", &home),
            ("TF_IN_AUTOMATION", "1"),
            ("TF_INPUT", "0"),
        ];
        environment.extend(own.map(|(name, value)| (name.into(), value.into())));
        Self {
            folder,
            scratch,
            environment,
            job: job.into(),
            unlocked: Mutex::default(),
            stop,
            secrets: inputs.secrets.clone(),
            hidden: vec![json!(inputs.secrets), inputs.variables()].into(),
            diagnostics: Mutex::default(),
        }
    }

    pub fn workspace(&self) -> &str {
        let given = self.environment.get(WORKSPACE_VARIABLE).filter(|name| !name.is_empty());
        given.map_or(DEFAULT_WORKSPACE, String::as_str)
    }

    pub fn unlocked(&self) -> Option<String> {
        self.unlocked.lock().clone()
    }

    /// Keeps the longer texts in `value` out of messages.
    pub fn hide(&self, value: &Value) {
        match value {
            Value::String(text) if text.len() >= SHORTEST_SECRET => {
                self.hidden.lock().push(value.clone())
            }
            Value::Array(items) => items.iter().for_each(|item| self.hide(item)),
            Value::Object(entries) => entries.values().for_each(|entry| self.hide(entry)),
            _ => {}
        }
    }

    pub fn without_secrets(&self, text: &str) -> String {
        redact(text, &Rules::DEFAULT, &[&json!({"stringData": self.secrets})])
    }

    pub fn diagnostics(&self) -> String {
        self.diagnostics.lock().clone()
    }

    /// Returns what the command prints.
    pub async fn run(&self, command: &'static str, arguments: &[&str]) -> RunStep<Vec<u8>> {
        self.attempt(command, arguments).await.map_err(|failure| self.result_of(failure))
    }

    pub async fn attempt(
        &self,
        command: &'static str,
        arguments: &[&str],
    ) -> Result<Vec<u8>, TofuFailure> {
        if self.stop.is_cancelled() {
            return Err(TofuFailure { command, diagnostics: String::new(), is_stopped: true });
        }
        self.despite_our_lock(Invocation::of(command, arguments), &self.stop).await
    }

    /// Runs a command that saves the state, and so goes on after SIGTERM.
    pub async fn finish(&self, invocation: Invocation<'_>) -> RunStep<Vec<u8>> {
        let ended = self.despite_our_lock(invocation, &CancellationToken::new()).await;
        ended.map_err(|failure| self.result_of(failure))
    }

    /// A kill leaves a lock behind, and so does an outage of the backend at the end of a command.
    async fn despite_our_lock(
        &self,
        invocation: Invocation<'_>,
        stop: &CancellationToken,
    ) -> Result<Vec<u8>, TofuFailure> {
        let result = self.execute(invocation, stop).await;
        let holder = result.as_ref().err().and_then(TofuFailure::lock_holder);
        let Some((holder, job)) =
            holder.as_ref().and_then(|it| Some((it, it.job_up_to(&self.job)?)))
        else {
            return result;
        };
        self.execute(Invocation::of("force-unlock", &["-force", &holder.id]), stop).await?;
        *self.unlocked.lock() = Some(job.into());
        self.execute(invocation, stop).await
    }

    async fn execute(
        &self,
        Invocation { command, arguments, input, data_folder }: Invocation<'_>,
        stop: &CancellationToken,
    ) -> Result<Vec<u8>, TofuFailure> {
        tracing::info!("tofu {command}");
        let failure =
            |diagnostics| TofuFailure { command, diagnostics, is_stopped: stop.is_cancelled() };
        let not_run = |error| failure(format!("Error: cannot run tofu: {error}"));
        let mut tofu = Command::new("tofu");
        tofu.args(command.split(' ')).arg("-no-color").args(arguments);
        tofu.current_dir(&self.folder).envs(&self.environment);
        if let Some(folder) = data_folder {
            tofu.env("TF_DATA_DIR", folder).env_remove(WORKSPACE_VARIABLE);
        }
        tofu.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = tofu.spawn().map_err(not_run)?;
        let (pid, pipe) =
            (child.id().and_then(|id| id.try_into().ok()).map(Pid::from_raw), child.stdin.take());
        let feed = async move {
            // A command that ends before it has read its input says why.
            if let Some(mut pipe) = pipe {
                let _ = pipe.write_all(input).await;
            }
        };
        let mut ended = std::pin::pin!(async { tokio::join!(child.wait_with_output(), feed).0 });
        let output = match stop.run_until_cancelled(&mut ended).await {
            Some(output) => output,
            None => {
                tracing::warn!("asking OpenTofu to save its state and end");
                // The process may have ended just now.
                let _ = pid.map(|pid| kill(pid, Signal::SIGTERM));
                ended.await
            }
        };
        let output = output.map_err(not_run)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        // OpenTofu exits 1 for every error. Otherwise it has crashed, or a signal has ended it.
        let is_stopped = stop.is_cancelled() || output.status.code() != Some(1);
        // `show` draws a frame around its errors, whatever its flags.
        let diagnostics = String::from_utf8_lossy(&output.stderr).replace("\n\u{2502} ", "\n");
        Err(TofuFailure {
            is_stopped,
            ..failure(diagnostics.replace(['\u{2502}', '\u{2575}', '\u{2577}'], ""))
        })
    }

    pub fn result_of(&self, failure: TofuFailure) -> RunResult {
        let TofuFailure { command, diagnostics, is_stopped } = &failure;
        *self.diagnostics.lock() = self.without_secrets(diagnostics.trim());
        if *is_stopped {
            return RunResult::Killed(format!("the run was stopped in `tofu {command}`"));
        }
        if let Some(holder) = failure.lock_holder() {
            return RunResult::Locked(holder.message());
        }
        let summary = summary_of(diagnostics, &json!(*self.hidden.lock()));
        let message = format!("`tofu {command}` has failed: {summary}");
        let may_forget = *command == "apply"
            && ERRORS_THAT_FORGET.iter().any(|error| diagnostics.contains(error));
        if may_forget { RunResult::Killed(message) } else { RunResult::Failed(message) }
    }
}

impl TofuFailure {
    fn lock_holder(&self) -> Option<LockInfo> {
        LockInfo::in_diagnostics(&self.diagnostics)
    }
}
