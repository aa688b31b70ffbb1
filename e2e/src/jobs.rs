//! What runs Modules' Jobs: Kubernetes' own job controller, a stand-in for the kubelet, and the real
//! OpenTofu with real providers.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::task::JoinSet;

use crate::stand_in::kubelet::Kubelet;
use crate::{
    Build, Cluster, ControlPlane, Credentials, Process, Tool, eventually, parse_yaml, repository,
};

/// The host of the providers' addresses. They all come from a folder.
const PROVIDER_HOST: &str = "providers.example.com";
const RUNNER_ROLE: &str = "charts/platform-mesh-operator/templates/module-runner-role.yaml";

/// Lets a test stop a run just before one of OpenTofu's commands.
const TOFU: &str = r#"#!/bin/sh
here=${0%/*}
# For `HttpBackend`, since a process here has the machine's hostname and not the Pod's.
export TF_HTTP_USERNAME=$HOSTNAME
while [ -e "$here/hold-$1" ]; do : > "$here/held"; sleep 0.1; done
exec "$here/real-tofu" "$@"
"#;

/// Runs the Jobs of a control plane that is [new](ControlPlane::start_new).
pub struct Jobs {
    _task: JoinSet<()>,
    _controllers: Process,
    kubelet: Arc<Kubelet>,
    programs: PathBuf,
    cluster: Cluster,
}

impl Jobs {
    /// The flags that switch the operator's Module controller on.
    pub const FLAGS: [&str; 2] = ["--modules-enabled", "--module-runner-image=stand-in"];

    /// The Pods run this build of the operator.
    pub async fn start(plane: &ControlPlane, build: Build) -> Result<Self> {
        let (sandbox, tofu) = (&plane.sandbox, Tool::Tofu.path().await?);
        let programs = sandbox.directory("image")?;
        symlink(build.binary().await?, programs.join("platform-mesh-operator"))?;
        symlink(&tofu, programs.join("real-tofu"))?;
        fs::write(programs.join("tofu"), TOFU)?;
        fs::set_permissions(programs.join("tofu"), fs::Permissions::from_mode(0o755))?;
        let mirror = sandbox.directory("providers")?;
        link_folders(&providers_beside(&tofu)?, &mirror.join(PROVIDER_HOST), 4)?;
        // With no other way to install one, OpenTofu asks no registry.
        let config =
            format!("provider_installation {{\n  filesystem_mirror {{ path = {mirror:?} }}\n}}\n");
        let config = sandbox.write("tofurc", config)?;

        let mut controllers = Tool::KubeControllerManager.command().await?;
        controllers.args([
            "--controllers=job,garbagecollector",
            "--secure-port=0",
            "--leader-elect=false",
        ]);
        controllers.arg("--kubeconfig").arg(plane.kubeconfig(Credentials::Admin)?);
        let controllers = sandbox.spawn("kube-controller-manager", &mut controllers)?;
        let kubelet =
            Kubelet::new(plane, programs.clone(), vec![("TF_CLI_CONFIG_FILE", config.into())]);
        let mut task = JoinSet::new();
        task.spawn(kubelet.clone().run());
        Ok(Self {
            _task: task,
            _controllers: controllers,
            kubelet,
            programs,
            cluster: plane.admin.clone(),
        })
    }

    /// Has the Pods that start from now on run this binary of the operator.
    pub fn set_runner(&self, binary: &Path) -> Result<()> {
        let link = self.programs.join("platform-mesh-operator");
        fs::remove_file(&link)?;
        Ok(symlink(binary, link)?)
    }

    /// Makes a namespace that admits only restricted Pods, and in it the ServiceAccount `provisioner`
    /// with the rules of the chart's role for runners.
    pub async fn prepare(&self, namespace: &str) -> Result<()> {
        let template = fs::read_to_string(repository().join(RUNNER_ROLE))?;
        let plain: Vec<_> = template.lines().filter(|line| !line.contains("{{")).collect();
        let rules = parse_yaml(&plain.join("\n"))?.pop().context("no rules")?;
        let (group, name) = ("rbac.authorization.k8s.io", "provisioner");
        let (rbac, metadata) =
            (format!("{group}/v1"), json!({"namespace": namespace, "name": name}));
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        for object in [
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}}),
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
            json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": rules}),
            json!({
                "apiVersion": rbac, "kind": "RoleBinding", "metadata": metadata,
                "roleRef": {"apiGroup": group, "kind": "Role", "name": name},
                "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
            }),
        ] {
            self.cluster.as_manager("jobs").apply_object(&object).await?;
        }
        Ok(())
    }

    /// Makes runs wait before this command of OpenTofu's, until [`Self::let_go`].
    pub fn hold_before(&self, command: &str) -> Result<()> {
        Ok(fs::write(self.programs.join(format!("hold-{command}")), "")?)
    }

    /// Waits until a run is held.
    pub async fn held(&self) -> Result<()> {
        let is_held = || async {
            ensure!(self.programs.join("held").exists(), "no run has come that far");
            Ok(())
        };
        eventually("a run is held", is_held).await
    }

    /// Undoes [`Self::hold_before`], once a run is held.
    pub fn let_go(&self, command: &str) -> Result<()> {
        fs::remove_file(self.programs.join(format!("hold-{command}")))?;
        Ok(fs::remove_file(self.programs.join("held"))?)
    }

    /// Sends SIGKILL to every process of every Pod that runs.
    pub fn kill(&self) {
        self.kubelet.kill_all();
    }

    /// While it is false, Pods stay in `ImagePullBackOff`.
    pub fn set_has_image(&self, has_image: bool) {
        self.kubelet.has_image.send_replace(has_image);
    }

    /// The logs of the Pods that have ended.
    pub fn logs(&self) -> String {
        self.kubelet.logs.lock().concat()
    }
}

/// The folder that has a folder for each publisher of providers.
fn providers_beside(tofu: &Path) -> Result<PathBuf> {
    let plugins = tofu.ancestors().nth(2).context("tofu has no prefix")?.join("plugins");
    Ok(fs::read_dir(plugins)?.next().context("there are no providers")??.path())
}

/// OpenTofu follows a link only below the folders for publisher, name and version.
fn link_folders(from: &Path, to: &Path, depth: u8) -> Result<()> {
    if depth == 0 {
        return Ok(symlink(from, to)?);
    }
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        link_folders(&entry.path(), &to.join(entry.file_name()), depth - 1)?;
    }
    Ok(())
}
