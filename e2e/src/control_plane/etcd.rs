//! etcd on loopback.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::cluster::{items, text};
use crate::http::post_json;
use crate::{Port, Process, Sandbox, Tool, http_get, output};

/// The API server's keys lie between these two.
const REGISTRY: [&str; 2] = ["/registry/", "/registry0"];

/// Each key with the revision of its last change.
pub type Revisions = BTreeMap<String, String>;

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
        command.arg("--max-txn-ops=1024");
        let process = sandbox.spawn("etcd", &mut command)?;
        let health = format!("http://{clients}/health");
        process
            .wait_until("etcd is healthy", || async { http_get(&health).await.map(drop) })
            .await?;
        (*self.process.lock(), *self.data.lock()) = (Some(process), data.into());
        Ok(())
    }

    pub async fn revisions(&self) -> Result<Revisions> {
        let mut request = range(REGISTRY[0], REGISTRY[1]);
        request["keys_only"] = true.into();
        let answer = post_json(&format!("{}/v3/kv/range", self.url()), &request).await?;
        let entry = |it: &Value| {
            let key = String::from_utf8(BASE64_STANDARD.decode(text(it, "/key"))?)?;
            Ok((key, text(it, "/mod_revision").into()))
        };
        items(&answer, "/kvs").iter().map(entry).collect()
    }

    /// Deletes the API server's other keys in one transaction. `kept` must be sorted.
    pub async fn delete_all_but(&self, kept: impl Iterator<Item = &String>) -> Result<()> {
        let (mut gaps, mut start) = (Vec::new(), REGISTRY[0].to_owned());
        for end in kept.map(String::as_str).chain([REGISTRY[1]]) {
            gaps.push(json!({"request_delete_range": range(&start, end)}));
            start = format!("{end}\0");
        }
        post_json(&format!("{}/v3/kv/txn", self.url()), &json!({"success": gaps})).await.map(drop)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.clients)
    }
}

fn range(start: &str, end: &str) -> Value {
    json!({"key": BASE64_STANDARD.encode(start), "range_end": BASE64_STANDARD.encode(end)})
}
