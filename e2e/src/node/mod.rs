//! A real node: containerd, a kubelet, the scheduler and the controller manager, beside a control plane.
//!
//! The node has no kube-proxy and no DNS. Pods reach the API server, and whatever a test exposes.

mod confinement;
mod image;
mod programs;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use self::confinement::NODE_ADDRESS;
pub(crate) use self::confinement::{API_ADDRESS, is_confined};
pub use self::confinement::{confined, on_a_node};
pub use self::image::Image;
use self::programs::{NODE_NAME, SANDBOX_IMAGE, SOCKET};
use crate::kinds::{Kind, POD};
use crate::tools::run;
use crate::{
    Build, Cluster, ControlPlane, Credentials, Process, Tool, condition, eventually, repository,
};

/// What an API server needs for a node.
pub(crate) const API_SERVER_FLAGS: [&str; 2] =
    ["--service-cluster-ip-range=198.51.100.0/24", "--kubelet-preferred-address-types=InternalIP"];
const NODE: Kind = Kind::new("v1", "Node", "nodes");

/// Runs the Pods of a control plane. It must be started [`on_a_node`] or [`confined`].
pub struct Node {
    cluster: Cluster,
    kubeconfig: PathBuf,
    folder: PathBuf,
    processes: Vec<Process>,
    relays: Mutex<JoinSet<()>>,
}

impl Node {
    /// The script of a container that runs until it is stopped.
    pub const IDLE: &str = "trap exit TERM; while true; do sleep 3600 & wait; done";

    /// Returns once the node is Ready.
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        ensure!(is_confined(), "a node may only be started by `on_a_node` or `confined`");
        let (sandbox, kubeconfig) = (&plane.sandbox, plane.kubeconfig(Credentials::Admin)?);
        // The folder is not the sandbox's, which would delete it through the Pods' mounts.
        let folder = tempfile::tempdir()?.keep();
        let mut node = Self {
            cluster: plane.admin.clone(),
            kubeconfig,
            folder,
            processes: Vec::new(),
            relays: Mutex::default(),
        };
        node.relay(&format!("{API_ADDRESS}:443"), plane.url().trim_start_matches("https://"))
            .await?;

        let containerd =
            sandbox.spawn("containerd", &mut programs::containerd(&node.folder).await?)?;
        let pause = Image::shell(Self::IDLE).await?;
        containerd
            .wait_until("containerd has the sandbox image", || node.load(SANDBOX_IMAGE, &pause))
            .await?;
        let mut manager =
            programs::controller(Tool::KubeControllerManager, &node.kubeconfig).await?;
        manager.arg("--root-ca-file").arg(sandbox.write("ca.crt", plane.ca())?);
        manager.arg("--flex-volume-plugin-dir").arg(node.folder.join("volume-plugins"));
        manager.args([
            "--kube-api-qps=200",
            "--kube-api-burst=400",
            "--pvclaimbinder-sync-period=1s",
        ]);
        node.processes = vec![
            containerd,
            sandbox.spawn("kube-controller-manager", &mut manager)?,
            sandbox.spawn(
                "kube-scheduler",
                &mut programs::controller(Tool::KubeScheduler, &node.kubeconfig).await?,
            )?,
        ];
        let kubelet = sandbox
            .spawn("kubelet", &mut programs::kubelet(&node.folder, &node.kubeconfig).await?)?;
        let is_ready = || async {
            let found = plane.admin.get(NODE, "", NODE_NAME).await?;
            ensure!(
                condition(&found, "Ready")["status"] == "True" && found["spec"]["taints"].is_null(),
                "{}",
                found["status"]["conditions"]
            );
            Ok(())
        };
        kubelet.wait_until("the node is Ready", is_ready).await?;
        node.processes.push(kubelet);
        Ok(node)
    }

    /// Gives containerd an image under this name. Any other image cannot be pulled.
    pub async fn load(&self, name: &str, image: &Image) -> Result<()> {
        let archive = tempfile::NamedTempFile::new()?;
        image.save(name, archive.path())?;
        let mut command = Command::new(Tool::Containerd.path().await?.with_file_name("ctr"));
        command
            .args(["--address", SOCKET, "--namespace", "k8s.io", "images", "import"])
            .arg(archive.path());
        run(command).await.map(drop)
    }

    /// Makes a volume that binds a claim without a storage class, and returns the volume's folder. The folder is deleted
    /// with the claim.
    pub async fn add_volume(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join(format!("volume-{name}"));
        fs::create_dir(&folder)?;
        let spec = json!({
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "persistentVolumeReclaimPolicy": "Delete",
            "hostPath": {"path": folder},
        });
        self.cluster.apply_object(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})).await?;
        Ok(folder)
    }

    /// Lets Pods reach an HTTP server on loopback. Returns what `url` is for a Pod.
    pub async fn expose(&self, url: &str) -> Result<String> {
        let url: http::Uri = url.parse()?;
        let port = self
            .relay(
                &format!("{NODE_ADDRESS}:0"),
                url.authority().context("the URL has no host")?.as_str(),
            )
            .await?;
        Ok(format!("http://{NODE_ADDRESS}:{port}{}", url.path()))
    }

    /// Installs the operator's chart into `platform-mesh-system`, with these further `values`, and waits for its Pods.
    pub async fn install_operator(&self, build: Build, values: Value) -> Result<()> {
        self.load("example.com/operator:test", &Image::operator(build).await?).await?;
        let mut all =
            json!({"image": {"registry": "example.com", "repository": "operator", "tag": "test"}});
        json_patch::merge(&mut all, &values);
        if all["modules"]["enabled"] == true {
            self.load("example.com/operator-runner:test", &Image::runner(build).await?).await?;
        }
        fs::write(self.folder.join("values.json"), all.to_string())?;
        let mut helm = programs::command(Tool::Helm).await?;
        helm.args(["upgrade", "--install", "platform-mesh-operator"])
            .arg(repository().join("charts/platform-mesh-operator"));
        helm.args([
            "--namespace=platform-mesh-system",
            "--create-namespace",
            "--wait",
            "--timeout=3m",
            "--take-ownership",
            "--force-conflicts",
        ]);
        helm.arg("--values")
            .arg(self.folder.join("values.json"))
            .env("KUBECONFIG", &self.kubeconfig)
            .env("HOME", &self.folder);
        run(helm).await.map(drop)
    }

    /// Runs `kubectl` as the admin.
    pub async fn kubectl(&self, arguments: &str) -> Result<String> {
        let mut kubectl = programs::command(Tool::Kubectl).await?;
        kubectl
            .args(arguments.split_whitespace())
            .env("KUBECONFIG", &self.kubeconfig)
            .env("HOME", &self.folder);
        run(kubectl).await
    }

    /// Evicts a Pod, as a drain does.
    pub async fn evict(&self, namespace: &str, name: &str) -> Result<()> {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"namespace": namespace, "name": name}});
        self.cluster
            .post(&format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction"), &eviction)
            .await
            .map(drop)
    }

    /// Waits until the label `app` has Pods that are all ready, and returns them.
    pub async fn ready_pods(&self, namespace: &str, app: &str) -> Result<Vec<Value>> {
        eventually(&format!("the Pods of {app} are ready"), || async {
            let mut pods = self.cluster.list(POD, namespace).await?;
            pods.retain(|pod| pod["metadata"]["labels"]["app"] == app);
            let is_ready = |pod: &Value| {
                condition(pod, "Ready")["status"] == "True"
                    && pod["metadata"]["deletionTimestamp"].is_null()
            };
            ensure!(
                !pods.is_empty() && pods.iter().all(is_ready),
                "{:#}",
                Value::from_iter(pods.iter().map(|pod| pod["status"].clone()))
            );
            Ok(pods)
        })
        .await
    }

    /// Passes the connections to one address on to another. Returns the first address's port.
    async fn relay(&self, from: &str, to: &str) -> Result<u16> {
        let (listener, to) = (TcpListener::bind(from).await?, to.to_owned());
        let port = listener.local_addr()?.port();
        self.relays.lock().spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                if let Ok(mut server) = TcpStream::connect(&to).await {
                    tokio::spawn(async move {
                        tokio::io::copy_bidirectional(&mut client, &mut server).await
                    });
                }
            }
        });
        Ok(port)
    }
}

impl Drop for Node {
    /// A program that has died explains why a test waited in vain.
    fn drop(&mut self) {
        for error in self.processes.iter().filter_map(|process| process.ensure_running().err()) {
            eprintln!("{error}");
        }
    }
}
