//! Stands in for the scheduler and the kubelet. It runs a Pod's own command as a process, with the token
//! of the Pod's ServiceAccount. It has no image and no isolation.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use kube::runtime::watcher::Event;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::follow::events;
use super::is_deleted;
use crate::cluster::{items, text};
use crate::control_plane::pki::{Login, kubeconfig};
use crate::kinds::POD;
use crate::{Cluster, ControlPlane, Process, Sandbox, eventually_within};

/// The others stay Pending, as on a node that is full.
const PODS_AT_ONCE: usize = 4;
const LONGEST_RUN: Duration = Duration::from_secs(3600);

pub struct Kubelet {
    cluster: Cluster,
    sandbox: Arc<Sandbox>,
    /// The API server's URL and CA.
    server: (String, String),
    /// What the image would have: the folder with its programs, and its variables.
    programs: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    room: Semaphore,
    /// While it is false, Pods stay in `ImagePullBackOff`.
    pub has_image: watch::Sender<bool>,
    /// The UID of each Pod that runs. Only that Pod's processes have it as `POD_UID`.
    running: Mutex<HashSet<String>>,
    pub logs: Mutex<Vec<String>>,
}

impl Kubelet {
    pub fn new(
        plane: &ControlPlane,
        programs: PathBuf,
        variables: Vec<(&'static str, OsString)>,
    ) -> Arc<Self> {
        Arc::new(Self {
            cluster: plane.admin.as_manager("kubelet-stand-in"),
            sandbox: plane.sandbox.clone(),
            server: (plane.url(), plane.ca()),
            programs,
            variables,
            room: Semaphore::new(PODS_AT_ONCE),
            has_image: watch::Sender::new(true),
            running: Mutex::default(),
            logs: Mutex::default(),
        })
    }

    pub async fn run(self: Arc<Self>) {
        let (mut pods, mut tasks) = (HashMap::new(), JoinSet::new());
        let mut events = events(&self.cluster, POD).boxed();
        while let Some(event) = events.next().await {
            let (Event::Apply(pod) | Event::InitApply(pod)) = event else { continue };
            let pod = json!(pod);
            let deleted = pods.entry(text(&pod, "/metadata/uid").to_owned()).or_insert_with(|| {
                let deleted = CancellationToken::new();
                tasks.spawn(self.clone().look_after(pod.clone(), deleted.clone()));
                deleted
            });
            if is_deleted(&pod) {
                deleted.cancel();
            }
        }
    }

    /// SIGKILL for every process of every Pod, as when a container runs out of memory.
    pub fn kill_all(&self) {
        self.running.lock().iter().for_each(|uid| kill_processes_of(uid));
    }

    async fn look_after(self: Arc<Self>, pod: Value, deleted: CancellationToken) {
        let (namespace, name) = (text(&pod, "/metadata/namespace"), text(&pod, "/metadata/name"));
        if let Err(error) = self.run_pod(&pod, &deleted).await {
            eprintln!("The kubelet stand-in gives up on Pod {name}: {error:#}");
        }
        deleted.cancelled().await;
        // The job controller may have removed it meanwhile.
        let _ = self.cluster.delete(POD, namespace, &format!("{name}?gracePeriodSeconds=0")).await;
    }

    async fn run_pod(&self, pod: &Value, deleted: &CancellationToken) -> Result<()> {
        let (namespace, name) = (text(pod, "/metadata/namespace"), text(pod, "/metadata/name"));
        let binding = json!({"metadata": {"name": name}, "target": {"name": "stand-in"}});
        let bind =
            http::Request::post(format!("/api/v1/namespaces/{namespace}/pods/{name}/binding"));
        self.cluster.client().request_text(bind.body(binding.to_string().into())?).await?;
        if !*self.has_image.borrow() {
            self.report(pod, "Pending", json!({"waiting": {"reason": "ImagePullBackOff"}})).await?;
        }
        let turn = async {
            self.has_image.subscribe().wait_for(|it| *it).await.map(drop)?;
            anyhow::Ok(self.room.acquire().await?)
        };
        let Some(_room) = deleted.run_until_cancelled(turn).await.transpose()? else {
            return self.report(pod, "Failed", json!({"terminated": {"exitCode": 137}})).await;
        };

        // Every real Pod has an empty /tmp. Here that holds for the Pods of one Module, which run one after another.
        let (uid, module) = (
            text(pod, "/metadata/uid"),
            text(pod, "/metadata/labels/core.platform-mesh.io~1module"),
        );
        let folder = self.sandbox.folder().join(format!("pod-{namespace}-{module}"));
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir(&folder)?;
        let process = self.start(pod, &folder).await?;
        self.running.lock().insert(uid.into());
        self.report(pod, "Running", json!({"running": {}})).await?;
        let exit = match deleted.run_until_cancelled(exit_of(&process)).await {
            Some(exit) => exit?,
            None => {
                // It may have ended just now.
                let _ = process.signal(Signal::SIGTERM);
                exit_of(&process).await?
            }
        };
        kill_processes_of(uid);
        self.running.lock().remove(uid);
        self.logs.lock().push(process.log());
        let code = exit.code().unwrap_or(128 + exit.signal().unwrap_or_default());
        let (phase, reason, message) = match code {
            0 => ("Succeeded", "Completed", String::new()),
            _ => ("Failed", "Error", process.log_tail(80)),
        };
        self.report(
            pod,
            phase,
            json!({"terminated": {"exitCode": code, "reason": reason, "message": message}}),
        )
        .await
    }

    async fn start(&self, pod: &Value, folder: &std::path::Path) -> Result<Process> {
        let (namespace, account) =
            (text(pod, "/metadata/namespace"), text(pod, "/spec/serviceAccountName"));
        let token = self.cluster.service_account_token(namespace, account).await?;
        let login = kubeconfig(&self.server.0, &self.server.1, Login::Token(&token));
        let login = self.sandbox.write("kubeconfig", login)?;
        let mut words = items(pod, "/spec/containers/0/command").iter().map(|it| text(it, ""));
        let mut command =
            Command::new(self.programs.join(words.next().context("it has no command")?));
        command.args(words).env_clear().envs(self.variables.clone());
        command.env("PATH", format!("{}:/usr/bin:/bin", self.programs.display()));
        command.env("HOSTNAME", text(pod, "/metadata/name")).env("TMPDIR", folder);
        command.env("POD_UID", text(pod, "/metadata/uid"));
        // In place of the token's file, for the runner and for the provider `kubernetes`.
        command.env("KUBECONFIG", &login).env("KUBE_CONFIG_PATH", &login);
        self.sandbox.spawn("pod", &mut command)
    }

    async fn report(&self, pod: &Value, phase: &str, state: Value) -> Result<()> {
        let (namespace, name) = (text(pod, "/metadata/namespace"), text(pod, "/metadata/name"));
        let container = &pod["spec"]["containers"][0];
        let container =
            json!({"name": container["name"], "image": container["image"], "state": state});
        let status = json!({"phase": phase, "containerStatuses": [container]});
        let patch = || self.cluster.patch_status(POD, namespace, name, status.clone());
        crate::eventually("the Pod has its status", patch).await.map(drop)
    }
}

async fn exit_of(process: &Process) -> Result<ExitStatus> {
    eventually_within(LONGEST_RUN, "the Pod ends", || process.exited()).await
}

fn kill_processes_of(uid: &str) {
    let mark = format!("POD_UID={uid}");
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let variables = fs::read(entry.path().join("environ")).unwrap_or_default();
        if variables.split(|byte| *byte == 0).any(|it| it == mark.as_bytes())
            && let Ok(id) = entry.file_name().to_string_lossy().parse()
        {
            let _ = kill(Pid::from_raw(id), Signal::SIGKILL);
        }
    }
}
