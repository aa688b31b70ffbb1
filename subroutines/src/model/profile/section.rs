//! The keys that `infra` and `components` share.

use super::overlay::Overlays;
use crate::base::{NAMESPACE, OBJECT_NAME, Rule};
use crate::model::node::Node;
use crate::model::release::application::LOCAL_SERVER;
use crate::model::technology::Technology;

/// What a section says is copied into each of its components, so it must be small.
const MAX_PATH_STEPS: usize = 32;
const MAX_SHARED_TEXT: usize = 253;
const SERVER: Rule =
    Rule { allows: |url| url.len() <= MAX_SHARED_TEXT, expected: "a URL of at most 253 bytes" };

const DEFAULT_OCM_NAME: &str = "platform-mesh";

pub(super) struct Section<'a> {
    /// The PlatformMesh's namespace, where Resources go.
    pub home: &'a str,
    pub technology: Option<Technology>,
    pub release_namespace: Option<String>,
    pub destination_server: String,
    pub argocd_namespace: Option<String>,
    pub ocm: OcmRoot,
    pub overlays: Overlays,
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

        let defaults = OcmRoot {
            repository: DEFAULT_OCM_NAME.into(),
            component: DEFAULT_OCM_NAME.into(),
            base_path: reference_path(&ocm.get("referencePath")).unwrap_or_default(),
        };
        let server = node.get("destinationServer").checked(SERVER);
        Self {
            home,
            technology: technology(&node.get("deploymentTechnology")),
            release_namespace: node.get("deploymentNamespace").checked(NAMESPACE),
            destination_server: server.unwrap_or_else(|| LOCAL_SERVER.into()),
            argocd_namespace: node.get("argocdNamespace").checked(NAMESPACE),
            ocm: defaults.with_names_of(&ocm),
            overlays: Overlays::of_section(node),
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
    let named = Technology::named(&node.text()?);
    if named.is_none() {
        node.slip("is neither `fluxcd` nor `argocd`");
    }
    Some(named.unwrap_or_default())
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
    if steps.len() > MAX_PATH_STEPS || steps.iter().any(|step| step.len() > MAX_SHARED_TEXT) {
        node.error(format!("must have at most {MAX_PATH_STEPS} steps of {MAX_SHARED_TEXT} bytes"));
        return None;
    }
    Some(steps).filter(|steps| !steps.is_empty())
}
