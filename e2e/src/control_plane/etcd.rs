//! etcd on loopback.

use std::sync::Arc;

use anyhow::Result;

use crate::{Port, Process, Sandbox, Tool, http_get};

pub struct Etcd {
    _process: Process,
    clients: Port,
    _peers: Port,
}

impl Etcd {
    pub async fn start(sandbox: &Arc<Sandbox>) -> Result<Self> {
        let (clients, peers) = (Port::claim()?, Port::claim()?);
        let mut command = Tool::Etcd.command().await?;
        command.arg("--data-dir").arg(sandbox.path("etcd")).args([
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
        Ok(Self { _process: process, clients, _peers: peers })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.clients)
    }
}
