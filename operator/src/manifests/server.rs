//! What the cluster with the workloads serves.

use std::time::Duration;

use kube::Client;
use kube::api::{Api, DynamicObject};
use kube::core::{ApiResource, GroupVersionKind};
use kube::discovery::{Discovery, Scope};
use serde_json::Value;

const DEADLINE: Duration = Duration::from_secs(30);

/// Without a cluster, these kinds and those whose names begin with `Cluster` count as cluster-scoped.
const CLUSTER_SCOPED: &str = "APIService CSIDriver CustomResourceDefinition GatewayClass IngressClass \
    MutatingWebhookConfiguration Namespace PersistentVolume PriorityClass RuntimeClass StorageClass \
    ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration";

/// What Helm tells a chart about the cluster.
#[derive(Clone, Default)]
pub(crate) struct Capabilities {
    pub version: Option<String>,
    /// Each as `group/version`, or as `group/version/Kind`.
    pub api_versions: Vec<String>,
}

pub(super) struct WorkloadServer {
    client: Client,
    discovery: Discovery,
    pub capabilities: Capabilities,
}

impl WorkloadServer {
    pub async fn discover(client: &Client) -> Result<Self, String> {
        let answers = async {
            tokio::try_join!(
                client.apiserver_version(),
                Discovery::new(client.clone()).run_aggregated()
            )
        };
        let (version, discovery) = in_time(answers)
            .await
            .map_err(|error| format!("the cluster's kinds cannot be listed: {error}"))?;
        let mut api_versions = Vec::new();
        for group in discovery.groups() {
            for resources in group.versions().map(|version| group.versioned_resources(version)) {
                api_versions
                    .extend(resources.first().map(|(resource, _)| resource.api_version.clone()));
                api_versions.extend(
                    resources.iter().map(|(it, _)| format!("{}/{}", it.api_version, it.kind)),
                );
            }
        }
        Ok(Self {
            client: client.clone(),
            discovery,
            capabilities: Capabilities { version: Some(version.git_version), api_versions },
        })
    }

    fn resolve(&self, object: &Value) -> Option<(ApiResource, bool)> {
        let (group, version) = group_and_version(object);
        let kind = GroupVersionKind::gvk(group, version, object["kind"].as_str()?);
        let (resource, capabilities) = self.discovery.resolve_gvk(&kind)?;
        Some((resource, capabilities.scope == Scope::Namespaced))
    }

    /// `None` if the server does not serve the object's kind at that version.
    pub fn api_for(&self, object: &Value, namespace: &str) -> Option<Api<DynamicObject>> {
        Some(match self.resolve(object)? {
            (resource, true) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            (resource, false) => Api::all_with(self.client.clone(), &resource),
        })
    }
}

pub(super) fn is_namespaced(object: &Value, server: Option<&WorkloadServer>) -> bool {
    if let Some((_, is_namespaced)) = server.and_then(|server| server.resolve(object)) {
        return is_namespaced;
    }
    let kind = object["kind"].as_str().unwrap_or_default();
    !(CLUSTER_SCOPED.split(' ').any(|own| own == kind)
        || (kind.starts_with("Cluster") && kind != "Cluster"))
}

pub(super) fn group_and_version(object: &Value) -> (&str, &str) {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// The answer to a request, or an error if none comes.
pub(crate) async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    let silence = |_| kube::Error::Service(format!("no answer in {DEADLINE:?}").into());
    tokio::time::timeout(DEADLINE, Box::pin(request)).await.map_err(silence)?
}
