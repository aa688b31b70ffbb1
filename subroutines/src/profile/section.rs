//! The keys that `infra` and `components` share.

use super::Technology;
use super::node::Node;
use crate::names::{NAMESPACE, OBJECT_NAME};

const DEFAULT_OCM_NAME: &str = "platform-mesh";

pub(super) const SECTION_KEYS: &str =
    "deploymentTechnology deploymentNamespace destinationServer ocm";

pub(super) struct Section<'a> {
    /// The PlatformMesh's namespace, where Resources go.
    pub home: &'a str,
    pub technology: Option<Technology>,
    pub release_namespace: Option<String>,
    pub destination_server: String,
    pub ocm: OcmRoot,
}

/// Where OCM starts looking.
#[derive(Clone)]
pub(super) struct OcmRoot {
    pub repository: String,
    pub component: String,
    pub base_path: Vec<String>,
}

impl<'a> Section<'a> {
    pub fn read(node: &Node<'_>, home: &'a str) -> Self {
        let ocm = node.get("ocm");
        ocm.warn_of_typos("repo component referencePath");
        let defaults = OcmRoot {
            repository: DEFAULT_OCM_NAME.into(),
            component: DEFAULT_OCM_NAME.into(),
            base_path: reference_path(&ocm.get("referencePath")).unwrap_or_default(),
        };
        let server = node.get("destinationServer").text();
        Self {
            home,
            technology: technology(&node.get("deploymentTechnology")),
            release_namespace: node.get("deploymentNamespace").checked(NAMESPACE),
            destination_server: server.unwrap_or_else(|| "https://kubernetes.default.svc".into()),
            ocm: defaults.with_names_of(&ocm),
        }
    }

    pub fn technology(&self) -> Technology {
        self.technology.unwrap_or_default()
    }

    pub fn release_namespace(&self) -> &str {
        self.release_namespace.as_deref().unwrap_or(self.home)
    }
}

fn technology(node: &Node<'_>) -> Option<Technology> {
    let name = node.text()?.to_lowercase();
    if name != "argocd" && name != "fluxcd" {
        node.warn("is neither `fluxcd` nor `argocd`, so Flux is used");
    }
    Some(if name == "argocd" { Technology::Argo } else { Technology::Flux })
}

impl OcmRoot {
    pub fn with_names_of(mut self, ocm: &Node<'_>) -> Self {
        let name = |key| ocm.get(key).get("name").checked(OBJECT_NAME);
        self.repository = name("repo").unwrap_or(self.repository);
        self.component = name("component").unwrap_or(self.component);
        self
    }
}

/// A list of `{name}`; `None` if it is absent or empty.
pub(super) fn reference_path(node: &Node<'_>) -> Option<Vec<String>> {
    let steps: Vec<String> = node.items().map(|step| step.get("name").required(None)).collect();
    Some(steps).filter(|steps| !steps.is_empty())
}
