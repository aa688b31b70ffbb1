//! The real operator, as a process of its own.

mod build;
mod metrics;

use std::ffi::{OsStr, OsString};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use anyhow::Result;

pub use self::build::{Build, previous_release};
pub use self::metrics::Metrics;
use crate::{Port, Process, Sandbox, Signal, http_get};

const DELIVERY_ONLY: [&str; 2] =
    ["--subroutines-kcp-setup-enabled=false", "--subroutines-provider-secret-enabled=false"];
const TRUST_ALL: &str = "--trusted-namespaces=*";

/// How to start the operator. By default it only delivers, as the operator's user, and trusts every
/// namespace.
#[derive(Clone)]
pub struct Launch {
    sandbox: Arc<Sandbox>,
    default_kubeconfig: String,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    build: Build,
    binary: Option<PathBuf>,
    quiet: bool,
}

impl Launch {
    pub(crate) fn new(sandbox: Arc<Sandbox>, default_kubeconfig: String) -> Self {
        let args = DELIVERY_ONLY.into_iter().chain([TRUST_ALL]).map(Into::into).collect();
        Self {
            sandbox,
            default_kubeconfig,
            args,
            env: vec![],
            build: Build::Debug,
            binary: None,
            quiet: false,
        }
    }

    /// Adds flags. The last of a name wins, so they override the defaults.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Leaves `--trusted-namespaces` out.
    pub fn with_default_trust(mut self) -> Self {
        self.args.retain(|arg| arg != TRUST_ALL);
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Uses another kubeconfig.
    pub fn kubeconfig(self, path: impl Into<PathBuf>) -> Self {
        self.env("KUBECONFIG", path.into())
    }

    /// Uses another build.
    pub fn build(self, build: Build) -> Self {
        Self { build, ..self }
    }

    /// Uses this binary, and builds none.
    pub fn binary(self, path: impl Into<PathBuf>) -> Self {
        Self { binary: Some(path.into()), ..self }
    }

    /// Does not print the log at the end. Outside a test nothing would capture it.
    pub fn quiet(self) -> Self {
        Self { quiet: true, ..self }
    }

    /// Starts the operator and waits until `/readyz` passes.
    pub async fn start(self) -> Result<Operator> {
        let operator = self.spawn().await?;
        operator.wait_started().await?;
        Ok(operator)
    }

    /// Starts the operator without waiting.
    pub async fn spawn(self) -> Result<Operator> {
        let (metrics, probes) = (Port::claim()?, Port::claim()?);
        let process = self.run(&metrics, &probes).await?;
        Ok(Operator { process, launch: self, metrics, probes })
    }

    async fn run(&self, metrics: &Port, probes: &Port) -> Result<Process> {
        let mut command = match &self.binary {
            Some(path) => Command::new(path),
            None => Command::new(self.build.binary().await?),
        };
        // The addresses come last, so that no flag can move them off loopback.
        command.arg("operator").args(&self.args).args([
            format!("--metrics-bind-address={metrics}"),
            format!("--health-probe-bind-address={probes}"),
        ]);
        command.env("KUBECONFIG", self.sandbox.write("kubeconfig", &self.default_kubeconfig)?);
        command.env_remove("HTTPS_PROXY").env_remove("https_proxy").envs(self.env.clone());
        self.sandbox.spawn("operator", &mut command)
    }
}

/// A running operator. It dereferences to its [`Process`], and is killed when dropped.
pub struct Operator {
    process: Process,
    launch: Launch,
    metrics: Port,
    probes: Port,
}

impl Operator {
    /// Where `/metrics` is served, as `host:port`.
    pub fn metrics_address(&self) -> String {
        self.metrics.to_string()
    }

    /// Scrapes `/metrics`.
    pub async fn metrics(&self) -> Result<Metrics> {
        http_get(&format!("http://{}/metrics", self.metrics)).await.map(Metrics)
    }

    /// Fails unless a probe such as `/healthz` passes.
    pub async fn probe(&self, path: &str) -> Result<()> {
        http_get(&format!("http://{}{path}", self.probes)).await.map(drop)
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        self.signal(Signal::SIGTERM)?;
        self.exited().await
    }

    /// Kills the process if it still runs, and starts a new one with the same flags and ports.
    pub async fn restart(&mut self) -> Result<()> {
        self.finish();
        self.process = self.launch.run(&self.metrics, &self.probes).await?;
        self.wait_started().await
    }

    async fn wait_started(&self) -> Result<()> {
        self.wait_until("the operator is ready", || self.probe("/readyz")).await
    }

    /// The test harness shows what is printed only if the test fails.
    fn finish(&self) {
        self.kill();
        if !self.launch.quiet {
            eprintln!("--- the end of the log of operator {}\n{}", self.pid(), self.log_tail(60));
        }
    }
}

impl Deref for Operator {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.finish();
    }
}
