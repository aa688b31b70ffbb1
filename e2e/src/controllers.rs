//! What a scenario needs from OCM, Flux and Argo CD, be they real or stand-ins.

use std::ops::Deref;

use anyhow::Result;
use serde_json::Value;

use crate::cluster::text;
use crate::{Cluster, ControlPlane};

/// A control plane with controllers that deliver charts. It dereferences to the admin's view.
pub trait Controllers: Deref<Target = Cluster> {
    /// Whether they are the real ones, and not stand-ins.
    const ARE_REAL: bool;

    /// The servers.
    fn plane(&self) -> &ControlPlane;

    /// Publishes a version of the OCM component for `namespace`, which no Component asks for yet.
    fn offer(
        &self,
        namespace: &str,
        version: &str,
        artifacts: &[Artifact],
    ) -> impl Future<Output = Result<()>>;

    /// Publishes a version of the OCM component `platform-mesh`, and makes the Resources in
    /// `namespace` resolve from it.
    fn publish(
        &self,
        namespace: &str,
        version: &str,
        artifacts: &[Artifact],
    ) -> impl Future<Output = Result<()>>;

    /// What the release `name` has put into `namespace`, if anything.
    fn installed(
        &self,
        namespace: &str,
        name: &str,
    ) -> impl Future<Output = Result<Option<Installed>>>;

    /// What the releases have put into `namespace`, by name and oldest first. For real Flux it is Helm's
    /// history, with the attempts that failed. Real Argo CD shows only the latest of each release.
    fn history(&self, namespace: &str) -> impl Future<Output = Result<Vec<(String, Installed)>>>;

    /// Tells one installation of that from the next, as the UID of an object with data in it does.
    fn installation_id(
        &self,
        namespace: &str,
        name: &str,
    ) -> impl Future<Output = Result<Option<String>>>;

    /// Deletes Helm's records in `namespace`, which a restore leaves out. The workloads stay.
    fn lose_helm_records(&self, namespace: &str) -> impl Future<Output = Result<()>>;

    /// Lets the minutes pass that Argo CD waits between its retries. The real one takes its time.
    fn skip_backoff(&self) {}
}

/// Where a chart is kept.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Source {
    Oci,
    Helm,
    Git,
}

/// A resource of an OCM component.
#[derive(Clone, Debug, PartialEq)]
pub struct Artifact {
    /// The references that lead to its component.
    pub path: Vec<String>,
    /// Its name in that component.
    pub resource: String,
    /// Its name in the registry or repository.
    pub name: String,
    /// Its tag or chart version. A chart in git keeps one version in its `Chart.yaml`.
    pub version: String,
    /// What it is.
    pub content: Content,
    /// A broken chart has an object that the API server refuses. A broken image was never pushed.
    pub is_broken: bool,
    /// The name in `Chart.yaml` of a chart in git, if that differs from `name`.
    pub renamed_to: Option<String>,
}

/// What an [`Artifact`] is.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// A chart with one ConfigMap, which is named after the release. In git it is at `chart`.
    Chart(Source),
    /// A chart in the registry that also makes its ServiceAccounts admins of the cluster.
    ClusterRoleBinding,
    /// That ConfigMap as a plain manifest in git, at `manifests`.
    Manifests {
        /// The ConfigMap's namespace.
        namespace: String,
    },
    /// An OpenTofu module in the registry, with this `main.tf`.
    Module(String),
    /// An image.
    Image,
}

impl Artifact {
    /// The chart of a service, where the profile looks for it by default.
    pub fn chart(service: &str, source: Source, version: &str) -> Self {
        Self::new(&[service, "chart"], "chart", service, version, Content::Chart(source))
    }

    /// The image of a service, where the profile looks for it by default.
    pub fn image(service: &str, version: &str) -> Self {
        Self::new(&[service, "image"], "image", service, version, Content::Image)
    }

    /// Any artifact that works.
    pub fn new(path: &[&str], resource: &str, name: &str, version: &str, content: Content) -> Self {
        Self {
            path: path.iter().map(|&step| step.into()).collect(),
            resource: resource.into(),
            name: name.into(),
            version: version.into(),
            content,
            is_broken: false,
            renamed_to: None,
        }
    }

    pub(crate) fn chart_name(&self) -> &str {
        self.renamed_to.as_deref().unwrap_or(&self.name)
    }

    /// The same artifact, broken.
    pub fn broken(self) -> Self {
        Self { is_broken: true, ..self }
    }
}

/// What a chart's ConfigMap holds, and what Helm has on record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Installed {
    /// The version of the [`Artifact`].
    pub chart: String,
    /// The Helm value `image.tag`.
    pub image: String,
    /// The Helm value `greeting`.
    pub greeting: String,
    /// The number of Helm's latest release. It is 0 where Helm keeps no record.
    pub helm_revision: u32,
}

impl Installed {
    pub(crate) fn by(config_map: &Value, helm_revision: u32) -> Self {
        let [chart, image, greeting] =
            ["chart", "image", "greeting"].map(|key| text(&config_map["data"][key], "").into());
        Self { chart, image, greeting, helm_revision }
    }
}
