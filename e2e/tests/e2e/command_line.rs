//! Running the command line, and comparing what it prints with a snapshot.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::{Build, Controllers, Credentials, Sandbox, Tool, output, repository};
use serde_json::Value;

/// Runs in a folder of its own, so that the files it names have short, stable names.
pub struct CommandLine {
    pub binary: PathBuf,
    pub kubeconfig: PathBuf,
    pub sandbox: Arc<Sandbox>,
}

#[derive(Debug, PartialEq)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CommandLine {
    pub async fn without_cluster() -> Result<Self> {
        let sandbox = Sandbox::new()?;
        Ok(Self { binary: Build::Debug.binary().await?, kubeconfig: "none".into(), sandbox })
    }

    pub async fn on(platform: &impl Controllers, credentials: Credentials<'_>) -> Result<Self> {
        Ok(Self {
            kubeconfig: platform.plane().kubeconfig(credentials)?,
            ..Self::without_cluster().await?
        })
    }

    /// Puts Helm, kubectl and git on the PATH. Without them, `plan` tries none of the stand-ins' invented addresses.
    pub async fn with_programs(self) -> Result<Self> {
        Tool::link_into(
            &[Tool::Helm, Tool::Kubectl, Tool::Git],
            &self.sandbox.folder().join("bin"),
        )
        .await?;
        Ok(self)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.sandbox.folder().join(name);
        fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
        Ok(fs::write(path, content)?)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments.split_whitespace()).current_dir(self.sandbox.folder());
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("HOME", self.sandbox.folder())
            .env("PATH", self.sandbox.folder().join("bin"))
            .env_remove("XDG_CACHE_HOME")
            .env_remove("XDG_CONFIG_HOME")
            .env_remove("HTTPS_PROXY")
            .env_remove("https_proxy");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub async fn run(&self, arguments: &str) -> Result<Run> {
        self.run_with_input(arguments, "").await
    }

    pub async fn run_with_input(&self, arguments: &str, input: &str) -> Result<Run> {
        let mut child = self.command(arguments).spawn()?;
        // A command that fails early does not read it.
        let _ = child.stdin.take().context("no input")?.write_all(input.as_bytes());
        // The stand-ins run on this thread.
        let output = tokio::task::spawn_blocking(|| child.wait_with_output()).await??;
        let (stdout, stderr) =
            (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        Ok(Run { code: output.status.code().context("a signal ended it")?, stdout, stderr })
    }

    /// Installs a chart with the ConfigMap `their-data`, as someone does by hand.
    pub async fn helm_install(&self, namespace: &str, name: &str) -> Result<()> {
        self.write("other/Chart.yaml", "{apiVersion: v2, name: other, version: 1.0.0}")?;
        let data = "{apiVersion: v1, kind: ConfigMap, metadata: {name: their-data}}";
        self.write("other/templates/data.yaml", data)?;
        let mut helm = Tool::Helm.command().await?;
        helm.args(["install", name, "other", "--namespace", namespace]);
        helm.env("HOME", self.sandbox.folder()).env("KUBECONFIG", &self.kubeconfig);
        output(helm.current_dir(self.sandbox.folder())).map(drop)
    }

    /// Compares the command, its output and its exit code with `snapshots/<name>.txt`.
    /// `UPDATE_SNAPSHOTS=1` writes that file.
    pub async fn snapshot(&self, name: &str, arguments: &str) -> Result<Run> {
        let run = self.run(arguments).await?;
        let found =
            steady(&format!("$ {arguments}\n{}{}[exit {}]\n", run.stdout, run.stderr, run.code));
        let path = repository().join(format!("e2e/tests/e2e/snapshots/{name}.txt"));
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            fs::write(&path, &found)?;
        }
        let expected = fs::read_to_string(&path)
            .with_context(|| format!("no snapshot {name} for:\n{found}"))?;
        ensure!(
            found == expected,
            "snapshot {name} is:\n{expected}\nbut this was printed:\n{found}"
        );
        Ok(run)
    }

    /// Fails unless the command exits 1 with one line that has `text`.
    pub async fn assert_refused(&self, arguments: &str, text: &str) -> Result<()> {
        let run = self.run(arguments).await?;
        let is_one_line = run.stderr.lines().count() == 1;
        ensure!(run.code == 1 && is_one_line && run.stderr.contains(text), "{arguments}: {run:#?}");
        Ok(())
    }
}

impl Run {
    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("{self:#?}"))
    }
}

/// Without times and plan ids.
pub fn steady(text: &str) -> String {
    let word = |word: &str| {
        let shape: String =
            word.chars().map(|c| if c.is_ascii_hexdigit() { '0' } else { c }).collect();
        match shape.as_str() {
            "0000-00-00" | "00:00:00" => shape,
            "pl0n-000000000000" => "plan-000000000000".into(),
            _ => word.into(),
        }
    };
    let part = |part: &str| {
        let body = part.trim_end_matches([' ', '\n', ':', '.', ',', '"', ';']);
        word(body) + &part[body.len()..]
    };
    text.split_inclusive([' ', '\n', '"']).map(part).collect()
}
