//! A Helm repository at `/helm` and git repositories at `/git`, served on loopback.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result};
use http::{HeaderName, Request};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::charts;
use crate::http::{Reply, Server, respond};
use crate::tools::run;
use crate::{Artifact, Content, Sandbox};

/// Every commit keeps this version in `Chart.yaml`, as charts in git often do.
const VERSION_IN_GIT: &str = "0.1.0";

pub struct Repositories {
    server: Server,
    folder: PathBuf,
    /// By the artifact's name and version.
    commits: Mutex<HashMap<(String, String), String>>,
    sandbox: Arc<Sandbox>,
}

impl Repositories {
    pub async fn start(sandbox: &Arc<Sandbox>) -> Result<Self> {
        let folder = sandbox.directory("repositories")?;
        fs::create_dir(folder.join("helm"))?;
        let root = folder.clone();
        let server = Server::start(move |request| serve(root.clone(), request)).await?;
        Ok(Self { server, folder, commits: Mutex::default(), sandbox: sandbox.clone() })
    }

    /// Adds a chart to the Helm repository, unless it is there. Returns its OCM access.
    pub async fn add_chart(&self, artifact: &Artifact) -> Result<Value> {
        let Artifact { name, version, .. } = artifact;
        let (url, folder) =
            (format!("http://{}/helm", self.server.address), self.folder.join("helm"));
        let archive = folder.join(format!("{name}-{version}.tgz"));
        if !archive.exists() {
            fs::rename(charts::package(&self.sandbox, artifact, version).await?, archive)?;
            let mut index = charts::helm(&self.sandbox).await?;
            index.args(["repo", "index", "--url", &url]).arg(folder);
            run(index).await?;
        }
        Ok(json!({"type": "helm", "helmRepository": url, "helmChart": format!("{name}:{version}")}))
    }

    /// Commits a chart or manifests, unless that is done. Returns its OCM access.
    pub async fn commit(&self, artifact: &Artifact) -> Result<Value> {
        let Artifact { name, version, .. } = artifact;
        let key = (name.clone(), version.clone());
        let known = self.commits.lock().get(&key).cloned();
        let commit = match known {
            Some(commit) => commit,
            None => self.new_commit(artifact).await?,
        };
        self.commits.lock().insert(key, commit.clone());
        let url = format!("http://{}/git/{name}", self.server.address);
        Ok(json!({"type": "gitHub", "repoUrl": url, "commit": commit, "ref": "refs/heads/main"}))
    }

    async fn new_commit(&self, artifact: &Artifact) -> Result<String> {
        let (folder, version) = (self.folder.join("git").join(&artifact.name), &artifact.version);
        match &artifact.content {
            Content::Manifests { namespace } => {
                charts::write_manifests(&folder.join("manifests"), artifact, namespace)?;
            }
            _ => charts::write_chart(&folder.join("chart"), artifact, VERSION_IN_GIT, version)?,
        }
        commit_all(&folder, version).await
    }

    /// Returns the repository's URL and the commit.
    pub async fn commit_files(
        &self,
        name: &str,
        files: &[(&str, &str)],
    ) -> Result<(String, String)> {
        let folder = self.folder.join("git").join(name);
        for (path, content) in files {
            let path = folder.join(path);
            fs::create_dir_all(path.parent().context("the file has no folder")?)?;
            fs::write(path, content)?;
        }
        let commit = commit_all(&folder, "Change files").await?;
        Ok((format!("http://{}/git/{name}", self.server.address), commit))
    }
}

/// Returns the commit.
async fn commit_all(folder: &Path, message: &str) -> Result<String> {
    let run_git = |arguments: &[&str]| {
        let mut command = git();
        command.args(["-c", "user.name=Tests", "-c", "user.email=tests@example.com"]);
        command.args(arguments).current_dir(folder);
        run(command)
    };
    run_git(&["init", "--initial-branch=main"]).await?;
    run_git(&["add", "."]).await?;
    run_git(&["commit", "--message", message]).await?;
    Ok(run_git(&["rev-parse", "HEAD"]).await?.trim().to_owned())
}

/// git, without the user's configuration.
fn git() -> Command {
    let mut command = Command::new("git");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.env("GIT_CONFIG_NOSYSTEM", "1");
    command
}

async fn serve(root: PathBuf, request: Request<Vec<u8>>) -> Reply {
    let Some(file) = request.uri().path().strip_prefix("/helm/") else {
        return smart_http(&root, request).await;
    };
    Ok(match fs::read(root.join("helm").join(file)) {
        Ok(content) if !file.contains('/') => respond(200, content),
        _ => respond(404, "no such file"),
    })
}

/// Runs `git http-backend` as a CGI program.
async fn smart_http(root: &Path, request: Request<Vec<u8>>) -> Reply {
    let mut backend = tokio::process::Command::from(git());
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", root).env("GIT_HTTP_EXPORT_ALL", "1");
    backend.env("REQUEST_METHOD", request.method().as_str()).env("PATH_INFO", request.uri().path());
    backend.env("QUERY_STRING", request.uri().query().unwrap_or_default());
    for (header, variable) in [
        ("content-type", "CONTENT_TYPE"),
        ("content-encoding", "HTTP_CONTENT_ENCODING"),
        ("git-protocol", "GIT_PROTOCOL"),
    ] {
        if let Some(value) = request.headers().get(header) {
            backend.env(variable, value.to_str()?);
        }
    }
    let mut child =
        backend.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    child.stdin.take().context("git has no input")?.write_all(request.body()).await?;
    let output = child.wait_with_output().await?.stdout;

    let end =
        output.windows(4).position(|bytes| bytes == b"\r\n\r\n").context("git gave no answer")?;
    let mut response = respond(200, output[end + 4..].to_vec());
    for (name, value) in
        str::from_utf8(&output[..end])?.lines().filter_map(|it| it.split_once(": "))
    {
        if name == "Status" {
            *response.status_mut() = value.split(' ').next().unwrap_or_default().parse()?;
        } else {
            response.headers_mut().insert(HeaderName::try_from(name)?, value.parse()?);
        }
    }
    Ok(response)
}
