//! Runs `tofu`, and turns its errors into what may be shown.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::RunStep;
use super::inputs::ModuleInputs;
use crate::model::module::{LockInfo, RunResult, summary_of};
use crate::object::Rules;
use crate::object::redact::redact;

/// Shorter texts in a state are words such as `string`, and would only garble a message.
const SHORTEST_SECRET: usize = 8;

pub(super) struct Tofu {
    /// The module's folder.
    pub folder: PathBuf,
    /// The folder for the files that OpenTofu and the runner make. No file of the artifact is in this folder.
    pub scratch: PathBuf,
    environment: BTreeMap<String, String>,
    stop: CancellationToken,
    secrets: Vec<String>,
    /// What no status or log may quote: the secrets, the variables, and the resources' values.
    hidden: Mutex<Vec<Value>>,
    /// What the latest command that failed has printed, less the secrets.
    diagnostics: Mutex<String>,
}

pub(super) struct TofuFailure {
    command: &'static str,
    diagnostics: String,
    is_stopped: bool,
}

impl Tofu {
    pub fn new(
        folder: PathBuf,
        scratch: &Path,
        inputs: &ModuleInputs,
        stop: CancellationToken,
    ) -> Self {
        let mut environment = inputs.environment.clone();
        // These variables could change what a command does, or put secrets among its diagnostics.
        environment
            .retain(|name, _| !name.starts_with("TF_CLI_ARGS") && !name.starts_with("TF_LOG"));
        let own = [("TF_DATA_DIR", scratch.join("data")), ("HOME", scratch.into())];
        environment.extend(own.map(|(name, path)| (name.into(), path.display().to_string())));
        environment.extend(
            [("TF_IN_AUTOMATION", "1"), ("TF_INPUT", "0")]
                .map(|(name, value)| (name.into(), value.into())),
        );
        Self {
            folder,
            scratch: scratch.into(),
            environment,
            stop,
            secrets: inputs.secrets.clone(),
            hidden: vec![json!(inputs.secrets), inputs.variables.clone()].into(),
            diagnostics: Mutex::default(),
        }
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.environment.contains_key(name)
    }

    pub fn remove_variable(&mut self, name: &str) {
        self.environment.remove(name);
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

    pub fn diagnostics(&self) -> String {
        self.diagnostics.lock().clone()
    }

    /// Returns what the command prints. `command` may have several words.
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
        self.execute(command, arguments, &self.stop).await
    }

    /// Runs a command that saves the state, and so goes on after SIGTERM.
    pub async fn finish(&self, command: &'static str, arguments: &[&str]) -> RunStep<Vec<u8>> {
        let ended = self.execute(command, arguments, &CancellationToken::new()).await;
        ended.map_err(|failure| self.result_of(failure))
    }

    async fn execute(
        &self,
        command: &'static str,
        arguments: &[&str],
        stop: &CancellationToken,
    ) -> Result<Vec<u8>, TofuFailure> {
        tracing::info!("tofu {command}");
        let failure =
            |diagnostics| TofuFailure { command, diagnostics, is_stopped: stop.is_cancelled() };
        let not_run = |error| failure(format!("Error: cannot run tofu: {error}"));
        let mut tofu = Command::new("tofu");
        tofu.args(command.split(' ')).arg("-no-color").args(arguments);
        tofu.current_dir(&self.folder).envs(&self.environment);
        tofu.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = tofu.spawn().map_err(not_run)?;
        let pid = child.id().and_then(|id| id.try_into().ok()).map(Pid::from_raw);
        let mut ended = std::pin::pin!(child.wait_with_output());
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
        // Without an exit code a signal has ended OpenTofu, as when the Pod is out of memory.
        let is_stopped = stop.is_cancelled() || output.status.code().is_none();
        Err(TofuFailure { is_stopped, ..failure(String::from_utf8_lossy(&output.stderr).into()) })
    }

    pub fn result_of(&self, failure: TofuFailure) -> RunResult {
        let TofuFailure { command, diagnostics, is_stopped } = &failure;
        let secrets = json!({"stringData": self.secrets});
        *self.diagnostics.lock() = redact(diagnostics.trim(), &Rules::DEFAULT, &[&secrets]);
        if *is_stopped {
            return RunResult::Killed(format!("the run was stopped in `tofu {command}`"));
        }
        if let Some(holder) = failure.lock_holder() {
            return RunResult::Locked(holder.message());
        }
        let summary = summary_of(diagnostics, &json!(*self.hidden.lock()));
        RunResult::Failed(format!("`tofu {command}` has failed: {summary}"))
    }
}

impl TofuFailure {
    pub fn lock_holder(&self) -> Option<LockInfo> {
        LockInfo::in_diagnostics(&self.diagnostics)
    }
}
