//! The real `helm` behind the stand-in, so that a release has real objects. Each action runs in the background.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::cluster::{items, text};
use crate::real::charts::write_chart;
use crate::stand_in::steering::{Nudges, key};
use crate::{Artifact, ControlPlane, Credentials, Sandbox, Tool, output, parse_yaml};

/// Helm 4 takes only a plugin as its post-renderer. Each Kustomization in the working folder is one step.
const PLUGIN: &str = "apiVersion: v1
type: postrenderer/v1
name: kustomize
version: 1.0.0
runtime: subprocess
runtimeConfig: {platformCommand: [{command: '${HELM_PLUGIN_DIR}/render'}]}
";
const RENDER: &str = r#"#!/bin/sh
set -eu
cat > manifests.yaml
for step in step-*; do
    mv manifests.yaml "$step"
    "$KUBECTL" kustomize "$step" > manifests.yaml
done
cat manifests.yaml
"#;
const CLUSTER_SCOPED: [&str; 4] =
    ["Namespace", "PersistentVolume", "CustomResourceDefinition", "ClusterRoleBinding"];

pub struct Helm {
    program: PathBuf,
    kubectl: PathBuf,
    kubeconfig: PathBuf,
    home: PathBuf,
    sandbox: Arc<Sandbox>,
    /// By the release's `namespace/name`: what its latest action was for, and how the action has ended.
    actions: Mutex<HashMap<String, (String, Option<Outcome>)>>,
    nudges: Nudges,
}

pub enum HelmAction {
    Upgrade(Artifact),
    /// To the release version with this number.
    Rollback(Value),
    Uninstall,
}

#[derive(Clone, Default)]
pub struct Outcome {
    pub failure: Option<String>,
    /// The number of Helm's latest release version, and its objects as `status.inventory` lists them.
    pub record: Option<(Value, Value)>,
}

impl Helm {
    pub async fn new(plane: &ControlPlane, nudges: &Nudges) -> Result<Self> {
        let (sandbox, home) = (plane.sandbox.clone(), plane.sandbox.directory("helm")?);
        let plugin = home.join("plugins/kustomize");
        fs::create_dir_all(&plugin)?;
        fs::write(plugin.join("plugin.yaml"), PLUGIN)?;
        fs::write(plugin.join("render"), RENDER)?;
        fs::set_permissions(plugin.join("render"), fs::Permissions::from_mode(0o755))?;
        let (program, kubectl) = (Tool::Helm.path().await?, Tool::Kubectl.path().await?);
        let kubeconfig = plane.kubeconfig(Credentials::Admin)?;
        Ok(Self {
            program,
            kubectl,
            kubeconfig,
            home,
            sandbox,
            actions: Mutex::default(),
            nudges: nudges.clone(),
        })
    }

    /// Flux finishes an action before it reads a new spec.
    pub fn is_at_work_on(&self, release: &Value) -> bool {
        self.actions.lock().get(&key(release)).is_some_and(|(_, outcome)| outcome.is_none())
    }

    /// Starts the action, unless the release's latest action was for the same `purpose`. `None` until it has ended.
    pub fn outcome(
        self: &Arc<Self>,
        release: &Value,
        purpose: String,
        action: HelmAction,
    ) -> Option<Outcome> {
        let mut actions = self.actions.lock();
        if let Some((_, outcome)) =
            actions.get(&key(release)).filter(|(known, _)| *known == purpose)
        {
            return outcome.clone();
        }
        actions.insert(key(release), (purpose.clone(), None));
        let (helm, release) = (self.clone(), release.clone());
        // A thread of its own, since the runtime would wait for a blocking task when the test ends.
        std::thread::spawn(move || {
            let failure = helm
                .run(&release, &action)
                .err()
                .map(|error| format!("Helm action failed: {error:#}"));
            let outcome = Outcome { failure, record: helm.record(&release).ok() };
            helm.actions.lock().insert(key(&release), (purpose, Some(outcome)));
            let _ = helm.nudges.send(key(&release));
        });
        None
    }

    fn run(&self, release: &Value, action: &HelmAction) -> Result<()> {
        let (spec, folder) = (&release["spec"], self.sandbox.directory("action")?);
        let (verb, mut command) = match action {
            HelmAction::Uninstall => ("uninstall", self.command(release, &["uninstall"])),
            HelmAction::Rollback(version) => {
                let mut command = self.command(release, &["rollback"]);
                command.args([&version.to_string(), "--force-conflicts"]);
                ("rollback", command)
            }
            HelmAction::Upgrade(chart) => {
                write_chart(&folder.join("chart"), chart, &chart.version, &chart.version)?;
                fs::write(folder.join("values.json"), spec["values"].to_string())?;
                write_steps(release, &folder)?;
                let mut command = self.command(release, &["upgrade", "--install"]);
                command.args([
                    "./chart",
                    "--values=values.json",
                    "--post-renderer=kustomize",
                    "--force-conflicts",
                ]);
                command.args(
                    (spec["upgrade"]["disableTakeOwnership"] != true).then_some("--take-ownership"),
                );
                ("upgrade", command)
            }
        };
        command.args((spec[verb]["disableWait"] != true).then_some("--wait"));
        output(
            command
                .arg(format!("--timeout={}", spec["timeout"].as_str().unwrap_or("5m")))
                .current_dir(folder),
        )
        .map(drop)
    }

    fn record(&self, release: &Value) -> Result<(Value, Value)> {
        let record: Value = serde_json::from_str(&output(
            self.command(release, &["status"]).arg("--output=json"),
        )?)?;
        let entry = |object: Value| {
            let (kind, name, api_version) = (
                text(&object, "/kind"),
                text(&object, "/metadata/name"),
                text(&object, "/apiVersion"),
            );
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            let home =
                if CLUSTER_SCOPED.contains(&kind) { "" } else { text(&record, "/namespace") };
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or(home);
            json!({"id": format!("{namespace}_{name}_{group}_{kind}"), "v": version})
        };
        let objects =
            parse_yaml(record["manifest"].as_str().context("the record has no manifest")?)?;
        Ok((
            record["version"].clone(),
            json!({"entries": Value::from_iter(objects.into_iter().map(entry))}),
        ))
    }

    /// Unlike Flux, the command keeps Helm's record in the target namespace.
    fn command(&self, release: &Value, verb: &[&str]) -> Command {
        let [namespace, name] =
            [("targetNamespace", "namespace"), ("releaseName", "name")].map(|(field, default)| {
                release["spec"][field]
                    .as_str()
                    .or(release["metadata"][default].as_str())
                    .unwrap_or_default()
            });
        let mut command = Command::new(&self.program);
        command
            .args(verb)
            .args([name, "--namespace", namespace])
            .env_clear()
            .env("PATH", "/usr/bin:/bin");
        command.env("HOME", &self.home).env("HELM_PLUGINS", self.home.join("plugins"));
        command.env("KUBECONFIG", &self.kubeconfig).env("KUBECTL", &self.kubectl);
        command
    }
}

/// The release's post-renderers, and then Flux's own, which adds its labels.
fn write_steps(release: &Value, folder: &std::path::Path) -> Result<()> {
    let [namespace, name] = ["namespace", "name"].map(|key| &release["metadata"][key]);
    let labels = json!({"labels": [{"pairs": {"helm.toolkit.fluxcd.io/namespace": namespace, "helm.toolkit.fluxcd.io/name": name}}]});
    let steps = items(release, "/spec/postRenderers")
        .iter()
        .map(|entry| entry["kustomize"].clone())
        .chain([labels]);
    for (index, mut step) in steps.enumerate() {
        let folder = folder.join(format!("step-{index}"));
        step["resources"] = json!(["manifests.yaml"]);
        fs::create_dir(&folder)?;
        fs::write(folder.join("kustomization.yaml"), step.to_string())?;
    }
    Ok(())
}
