//! Providers and ManagedProviders.

mod charts;
mod examples;
mod managed;
mod provider;
mod takeover;

use platform_mesh_e2e::condition;
use platform_mesh_e2e::kcp::kinds::{PROVIDER, WORKSPACE};
use platform_mesh_e2e::kinds::{CONFIG_MAP, HELM_RELEASE, MANAGED_PROVIDER};

use super::*;

const PROVIDERS: &str = "root:providers";
const HOME: &str = "root:providers:system";
const OWNER: &str = "providers.platform-mesh.io/owner";

/// The example with its feature for providers, and without what they do not need.
async fn with_providers(flavour: Flavour) -> Result<Scene> {
    let mut scene = Scene::example(flavour).await?;
    for folder in ["kcp/02-root", "kcp/03-orgs"] {
        std::fs::remove_dir_all(scene.manifest(folder))?;
    }
    scene.kcp.install().await?;
    scene.edit(toggles(&["feature-providers"])).await?;
    Ok(scene)
}

/// One object, on the cluster or in a workspace.
struct Handle {
    cluster: Cluster,
    kind: Kind,
    namespace: String,
    name: String,
}

impl Handle {
    fn new(cluster: &Cluster, kind: Kind, namespace: &str, name: &str) -> Self {
        Self { cluster: cluster.clone(), kind, namespace: namespace.into(), name: name.into() }
    }

    fn managed(cluster: &Cluster, name: &str) -> Self {
        Self::new(cluster, MANAGED_PROVIDER, NAMESPACE, name)
    }

    fn object(&self, mut body: Value) -> Value {
        (body["apiVersion"], body["kind"]) = (self.kind.api_version.into(), self.kind.kind.into());
        body["metadata"]["name"] = self.name.as_str().into();
        if !self.namespace.is_empty() {
            body["metadata"]["namespace"] = self.namespace.as_str().into();
        }
        body
    }

    /// kcp serves a kind a moment after it has bound it.
    async fn create(self, body: Value) -> Result<Self> {
        let object = self.object(body);
        eventually("it is created", || self.cluster.create(&object)).await?;
        Ok(self)
    }

    async fn get(&self) -> Result<Value> {
        self.cluster.get(self.kind, &self.namespace, &self.name).await
    }

    async fn exists(&self) -> Result<bool> {
        Ok(self.cluster.find(self.kind, &self.namespace, &self.name).await?.is_some())
    }

    async fn patch(&self, patch: Value) -> Result<Value> {
        self.cluster.patch(self.kind, &self.namespace, &self.name, patch).await
    }

    async fn delete(&self) -> Result<()> {
        self.cluster.delete(self.kind, &self.namespace, &self.name).await
    }

    async fn gone(&self) -> Result<()> {
        eventually(&format!("{} {} is gone", self.kind.kind, self.name), || async {
            let found = self.cluster.find(self.kind, &self.namespace, &self.name).await?;
            ensure!(found.is_none(), "it has {}", found.unwrap_or_default()["status"]);
            Ok(())
        })
        .await
    }

    /// Waits until `check` accepts the object.
    async fn until(&self, what: &str, check: impl Fn(&Value) -> bool) -> Result<Value> {
        eventually(&format!("{} {} {what}", self.kind.kind, self.name), || async {
            let object = self.get().await?;
            ensure!(check(&object), "it has {} and {}", object["spec"], object["status"]);
            Ok(object)
        })
        .await
    }

    /// Waits for this phase, and for a `Ready` with this reason and text, at the current generation.
    async fn shows(&self, phase: &str, reason: &str, text: &str) -> Result<Value> {
        self.until(&format!("is {phase}, {reason} with {text:?}"), |it| {
            let ready = condition(it, "Ready");
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
                && (it["status"]["phase"] == phase && ready["reason"] == reason)
                && ready["message"].as_str().is_some_and(|message| message.contains(text))
        })
        .await
    }

    async fn ready(&self) -> Result<Value> {
        self.shows("Ready", "Complete", "").await
    }

    /// Waits until an edit of a ManagedProvider waits with this text, and approves the edit.
    async fn approve(&self, text: &str) -> Result<Value> {
        let waiting = self.shows("AwaitingApproval", "AwaitingApproval", text).await?;
        let message = condition(&waiting, "Ready")["message"].as_str().unwrap_or_default();
        let approval = json!({"core.platform-mesh.io/approve-plan": message.split(' ').next()});
        self.patch(json!({"metadata": {"annotations": approval}})).await
    }

    /// Of a Secret.
    async fn kubeconfig(&self) -> Result<String> {
        decoded(&self.get().await?["data"]["kubeconfig"])
    }

    /// Waits until a Secret has another kubeconfig than this one.
    async fn next_kubeconfig(&self, present: &str) -> Result<String> {
        eventually("there is a new kubeconfig", || async {
            Some(self.kubeconfig().await?).filter(|it| it != present).context("it is the same")
        })
        .await
    }
}

/// The admin's view of a workspace, once it is Ready.
async fn enter(scene: &Scene<impl Controllers>, path: &str) -> Result<Cluster> {
    let (parent, name) = path.rsplit_once(':').context("it has no parent")?;
    eventually(&format!("{path} is Ready"), || async {
        let workspace = scene.kcp.workspace(parent).await?.get(WORKSPACE, "", name).await?;
        ensure!(workspace["status"]["phase"] == "Ready");
        scene.kcp.workspace(path).await
    })
    .await
}

/// The Workspace of the Provider `name` that is in the child `home` of `root:providers`.
async fn workspace_of(scene: &Scene<impl Controllers>, home: &str, name: &str) -> Result<Handle> {
    let providers = scene.kcp.workspace(PROVIDERS).await?;
    let id = providers.get(WORKSPACE, "", home).await?["spec"]["cluster"].take();
    Ok(Handle::new(&providers, WORKSPACE, "", &format!("{name}-{}", id.as_str().context("no id")?)))
}

fn server_in(kubeconfig: &str) -> Result<String> {
    let server = parse_yaml(kubeconfig)?[0]["clusters"][0]["cluster"]["server"].take();
    server.as_str().map(String::from).context("it has no server")
}

async fn log_in(kubeconfig: &str) -> Result<Cluster> {
    connect_at(kubeconfig, &server_in(kubeconfig)?).await
}

fn flux(chart: &str, more: Value) -> Value {
    let mut flux =
        json!({"registry": "registry.example.com/charts", "chart": chart, "version": "1.0.0"});
    flux.as_object_mut()
        .into_iter()
        .for_each(|it| it.extend(more.as_object().cloned().unwrap_or_default()));
    json!({"flux": flux})
}

fn with_charts(entries: Value) -> Value {
    json!({"spec": {"platformMeshRef": {"name": NAME}, "runtimeDeployments": entries}})
}
