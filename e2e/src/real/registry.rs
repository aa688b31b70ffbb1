//! An OCI registry on loopback.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::charts;
use crate::tools::run;
use crate::{Artifact, Content, Port, Process, Sandbox, Tool, http_get};

/// The bcrypt hash of [`Registry::LOGIN`]'s password.
const PASSWORD_HASH: &str = "$2b$04$k89GJL1UEqgzJgErfuJd3.kEFmqKEjxuHkppPNEO/B8N.3YuYAQQC";

/// The CNCF's Distribution, without TLS.
pub struct Registry {
    process: Mutex<Option<Process>>,
    config: PathBuf,
    port: Port,
    pushed: Mutex<HashSet<String>>,
    sandbox: Arc<Sandbox>,
}

impl Registry {
    /// The user and the password after [`Self::require_login`].
    pub const LOGIN: (&str, &str) = ("puller", "registry-password");

    pub(super) async fn start(sandbox: &Arc<Sandbox>) -> Result<Self> {
        let port = Port::claim()?;
        let config = json!({
            "version": "0.1",
            "log": {"level": "error", "accesslog": {"disabled": true}},
            "storage": {"filesystem": {"rootdirectory": sandbox.directory("registry")?}},
            "http": {"addr": port.to_string()},
        });
        let config = sandbox.write("registry.yaml", config.to_string())?;
        let (process, pushed) = Default::default();
        let registry = Self { process, config, port, pushed, sandbox: sandbox.clone() };
        registry.resume().await?;
        Ok(registry)
    }

    /// Kills the registry. Its port and its content stay.
    pub fn stop(&self) {
        self.process.lock().take();
    }

    /// Starts it again, and waits until it answers.
    pub async fn resume(&self) -> Result<()> {
        self.stop();
        let mut command = Tool::Registry.command().await?;
        let process = self.sandbox.spawn("registry", command.arg("serve").arg(&self.config))?;
        let probe = format!("http://{}/", self.port);
        let answers = || async { http_get(&probe).await.map(drop) };
        process.wait_until("the registry answers", answers).await?;
        *self.process.lock() = Some(process);
        Ok(())
    }

    /// Starts it again, so that it refuses whoever does not log in.
    pub async fn require_login(&self) -> Result<()> {
        let users =
            self.sandbox.write("htpasswd", format!("{}:{PASSWORD_HASH}\n", Self::LOGIN.0))?;
        let mut config: Value = serde_json::from_slice(&fs::read(&self.config)?)?;
        config["auth"] = json!({"htpasswd": {"realm": "test", "path": users}});
        fs::write(&self.config, config.to_string())?;
        self.resume().await
    }

    /// Its host and port. Clients speak plain HTTP only to this name.
    pub fn host(&self) -> String {
        format!("localhost:{}", self.port.number())
    }

    /// Its URL.
    pub fn url(&self) -> String {
        format!("http://{}", self.host())
    }

    /// Pushes a chart or an image, unless it is there. Returns its OCM access.
    pub(super) async fn push(&self, artifact: &Artifact) -> Result<Value> {
        let Artifact { name, version, .. } = artifact;
        let reference = format!("{}/{}/{name}:{version}", self.url(), folder_of(artifact));
        let is_missing = artifact.content == Content::Image && artifact.is_broken;
        if !is_missing && self.pushed.lock().insert(reference.clone()) {
            self.overwrite(artifact, version).await?;
        }
        Ok(json!({"type": "ociArtifact", "imageReference": reference}))
    }

    /// Pushes to the artifact's tag a chart that installs `label` as its version. Nothing pulls
    /// an image here, so a chart serves as one too.
    pub async fn overwrite(&self, artifact: &Artifact, label: &str) -> Result<()> {
        let archive = charts::package(&self.sandbox, artifact, label).await?;
        let mut command = charts::helm(&self.sandbox).await?;
        command.args(["push", "--plain-http"]).arg(archive);
        command.arg(format!("oci://{}/{}", self.host(), folder_of(artifact)));
        run(command).await.map(drop)
    }
}

fn folder_of(artifact: &Artifact) -> &'static str {
    if artifact.content == Content::Image { "images" } else { "charts" }
}
