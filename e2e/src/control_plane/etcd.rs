//! etcd on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use crate::{Port, Process, Sandbox, Tool, http_get, output};

pub struct Etcd {
    process: Mutex<Option<Process>>,
    data: Mutex<PathBuf>,
    clients: Port,
    peers: Port,
}

impl Etcd {
    pub async fn start(sandbox: &Arc<Sandbox>) -> Result<Self> {
        let (clients, peers) = (Port::claim()?, Port::claim()?);
        let etcd = Self { process: Mutex::default(), data: Mutex::default(), clients, peers };
        etcd.run_on(sandbox, &sandbox.path("etcd")).await?;
        Ok(etcd)
    }

    /// Stops it for as long as it takes to copy its data, and returns the copy.
    pub async fn snapshot(&self, sandbox: &Arc<Sandbox>) -> Result<PathBuf> {
        self.process.lock().take();
        let (data, copy) = (self.data.lock().clone(), sandbox.path("etcd-snapshot"));
        output(Command::new("cp").arg("-R").arg(&data).arg(&copy))?;
        self.run_on(sandbox, &data).await?;
        Ok(copy)
    }

    /// Starts it on this folder, in place of the process that runs.
    pub async fn run_on(&self, sandbox: &Arc<Sandbox>, data: &Path) -> Result<()> {
        self.process.lock().take();
        let Self { clients, peers, .. } = self;
        let mut command = Tool::Etcd.command().await?;
        command.arg("--data-dir").arg(data).args([
            format!("--listen-client-urls=http://{clients}"),
            format!("--advertise-client-urls=http://{clients}"),
            format!("--listen-peer-urls=http://{peers}"),
            format!("--initial-advertise-peer-urls=http://{peers}"),
            format!("--initial-cluster=default=http://{peers}"),
        ]);
        // The data is thrown away, and the only member need not wait for an election.
        command.args(["--unsafe-no-fsync", "--heartbeat-interval=20", "--election-timeout=100"]);
        let process = sandbox.spawn("etcd", &mut command)?;
        let health = format!("http://{clients}/health");
        process
            .wait_until("etcd is healthy", || async { http_get(&health).await.map(drop) })
            .await?;
        (*self.process.lock(), *self.data.lock()) = (Some(process), data.into());
        Ok(())
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.clients)
    }
}
