//! The programs in `CONTROLLER_BINARIES`, and the processes that run them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::crds::in_folder;
use crate::{ControlPlane, Credentials, Port, Process, Sandbox, http_get, repository};

/// The folder that `CONTROLLER_BINARIES` names. A test that needs it carries
/// `#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]`.
pub fn controller_binaries() -> Result<PathBuf> {
    let folder = env::var_os("CONTROLLER_BINARIES").filter(|folder| !folder.is_empty());
    let folder = folder.context(
        "CONTROLLER_BINARIES must name a folder with the controllers; see docs/testing.md",
    )?;
    Ok(repository().join(folder))
}

/// One of the programs, with none of the user's credentials, proxies or caches.
pub fn controller(name: &str, home: &Path) -> Result<Command> {
    let path = controller_binaries()?.join(name);
    ensure!(path.is_file(), "CONTROLLER_BINARIES lacks the program {}", path.display());
    let temporary = home.join("tmp");
    fs::create_dir_all(&temporary)?;
    let mut command = Command::new(path);
    command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
    command.env("HOME", home).env("TMPDIR", temporary);
    Ok(command)
}

pub fn crds() -> Result<Vec<Value>> {
    in_folder(&controller_binaries()?.join("crds"))
}

/// Starts programs as the cluster's admin, and keeps them running until it is dropped.
pub struct Programs {
    pub sandbox: Arc<Sandbox>,
    pub kubeconfig: PathBuf,
    home: PathBuf,
    running: Vec<Process>,
    ports: Vec<Port>,
}

impl Programs {
    pub fn new(plane: &ControlPlane) -> Result<Self> {
        let (sandbox, kubeconfig) = (plane.sandbox.clone(), plane.kubeconfig(Credentials::Admin)?);
        let home = sandbox.directory("home")?;
        Ok(Self { sandbox, kubeconfig, home, running: Vec::new(), ports: Vec::new() })
    }

    /// One of the controllers, as the cluster's admin.
    pub fn command(&self, name: &str) -> Result<Command> {
        let mut command = controller(name, &self.home)?;
        command.env("KUBECONFIG", &self.kubeconfig);
        Ok(command)
    }

    /// A port that stays claimed as long as the programs run.
    pub fn port(&mut self) -> Result<u16> {
        let port = Port::claim()?;
        let number = port.number();
        self.ports.push(port);
        Ok(number)
    }

    /// Like [`Self::port`], as `127.0.0.1:<port>`.
    pub fn address(&mut self) -> Result<String> {
        Ok(format!("127.0.0.1:{}", self.port()?))
    }

    /// Starts a process, and waits until the URL `probe` answers, if there is one.
    pub async fn start(
        &mut self,
        name: &str,
        command: &mut Command,
        probe: Option<&str>,
    ) -> Result<()> {
        let process = self.sandbox.spawn(name, command)?;
        if let Some(probe) = probe {
            let answers = || async { http_get(probe).await.map(drop) };
            process.wait_until(&format!("{name} is ready"), answers).await?;
        }
        self.running.push(process);
        Ok(())
    }
}

impl Drop for Programs {
    /// One that has died explains why a test waited in vain.
    fn drop(&mut self) {
        for error in self.running.iter().filter_map(|process| process.ensure_running().err()) {
            eprintln!("{error}");
        }
    }
}
