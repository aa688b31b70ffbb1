//! An OCI registry on loopback.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use http::Request;
use http::header::{CONTENT_TYPE, LOCATION};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::charts;
use crate::http::send;
use crate::stand_in::artifacts::archive;
use crate::tools::run;
use crate::{Artifact, Content, Port, Process, Sandbox, Tool, http_get};

/// The bcrypt hash of [`Registry::LOGIN`]'s password.
const PASSWORD_HASH: &str = "$2b$04$k89GJL1UEqgzJgErfuJd3.kEFmqKEjxuHkppPNEO/B8N.3YuYAQQC";

/// The CNCF's Distribution, without TLS.
pub struct Registry {
    process: Mutex<Option<Process>>,
    config: PathBuf,
    port: Port,
    /// The digest of what was pushed, by its reference.
    pushed: Mutex<HashMap<String, String>>,
    sandbox: Arc<Sandbox>,
}

impl Registry {
    /// The user and the password after [`Self::require_login`].
    pub const LOGIN: (&str, &str) = ("puller", "registry-password");

    /// Starts an empty one.
    pub async fn start(sandbox: &Arc<Sandbox>) -> Result<Self> {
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
        if !is_missing && self.digest_of(&reference).is_none() {
            self.overwrite(artifact, version).await?;
        }
        Ok(json!({"type": "ociArtifact", "imageReference": reference}))
    }

    /// The digest of the chart or image that was last pushed to this reference.
    pub(crate) fn digest_of(&self, reference: &str) -> Option<String> {
        self.pushed.lock().get(reference.trim_start_matches("http://")).cloned()
    }

    /// Pushes files as one layer, as `flux push artifact` does. Returns their OCM access.
    pub(super) async fn push_files(
        &self,
        artifact: &Artifact,
        files: &[(&str, &str)],
    ) -> Result<Value> {
        let (Artifact { name, version, .. }, url) = (artifact, self.url());
        let repository = format!("{url}/v2/modules/{name}");
        let blob = async |type_: &str, content: Vec<u8>| {
            let (digest, size) = (format!("sha256:{:x}", Sha256::digest(&content)), content.len());
            let begun =
                send(Request::post(format!("{repository}/blobs/uploads/")), Vec::new()).await?;
            let upload =
                begun.headers().get(LOCATION).context("the upload has no location")?.to_str()?;
            send(Request::put(format!("{upload}&digest={digest}")), content).await?;
            anyhow::Ok(json!({"mediaType": type_, "digest": digest, "size": size}))
        };
        let type_ = "application/vnd.oci.image.manifest.v1+json";
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": type_,
            "config": blob("application/vnd.cncf.flux.config.v1+json", b"{}".into()).await?,
            "layers": [blob("application/vnd.cncf.flux.content.v1.tar+gzip", archive(files)?).await?],
        });
        let request =
            Request::put(format!("{repository}/manifests/{version}")).header(CONTENT_TYPE, type_);
        send(request, manifest.to_string().into()).await?;
        Ok(
            json!({"type": "ociArtifact", "imageReference": format!("{url}/modules/{name}:{version}")}),
        )
    }

    /// Pushes to the artifact's tag a chart that installs `label` as its version. Nothing pulls
    /// an image here, so a chart serves as one too.
    pub async fn overwrite(&self, artifact: &Artifact, label: &str) -> Result<()> {
        let archive = charts::package(&self.sandbox, artifact, label).await?;
        self.push_archive(&archive, folder_of(artifact)).await.map(drop)
    }

    /// Pushes the chart in a folder, and returns a pin for it.
    pub async fn push_chart(&self, chart: &Path) -> Result<Value> {
        let (folder, mut package) =
            (self.sandbox.directory("chart")?, charts::helm(&self.sandbox).await?);
        package.arg("package").arg(chart).current_dir(&folder);
        run(package).await?;
        let archive = fs::read_dir(folder)?.next().context("Helm has made no archive")??.path();
        let (reference, digest) = self.push_archive(&archive, "charts").await?;
        let (location, version) = reference.rsplit_once(':').context("the reference has no tag")?;
        Ok(
            json!({"ociRepository": location, "version": version, "digest": digest, "insecure": true}),
        )
    }

    /// Returns the reference and the digest.
    async fn push_archive(&self, archive: &Path, folder: &str) -> Result<(String, String)> {
        let mut command = tokio::process::Command::from(charts::helm(&self.sandbox).await?);
        command
            .args(["push", "--plain-http"])
            .arg(archive)
            .arg(format!("oci://{}/{folder}", self.host()));
        let output = command.output().await?;
        let said = String::from_utf8([output.stdout, output.stderr].concat())?;
        let after =
            |label: &str| said.lines().find_map(|line| line.strip_prefix(label)).map(String::from);
        let (reference, digest) = after("Pushed: ")
            .zip(after("Digest: "))
            .with_context(|| format!("helm push: {said}"))?;
        self.pushed.lock().insert(reference.clone(), digest.clone());
        Ok((reference, digest))
    }
}

fn folder_of(artifact: &Artifact) -> &'static str {
    if artifact.content == Content::Image { "images" } else { "charts" }
}
