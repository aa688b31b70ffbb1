//! What a kind of release must say about itself.

use std::any::Any;
use std::sync::Arc;

use platform_mesh_api::OPERATOR_CREATED_LABEL;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Installation;
use crate::base::is_on;
use crate::model::flux::status::{self, FluxStatus};
use crate::model::health::{Health, ReleaseObjects};
use crate::model::node::Node;
use crate::model::ocm::{Artifact, ImageFixes, ImageRole, images};
use crate::model::technology::Technology;
use crate::object::{ControllerRequest, DesiredObject, Key, Kind, Live, Rules};

pub(crate) struct ReleaseKind {
    pub kind: Kind,
    pub technology: Technology,
    /// Reads a service of this technology. `None` leaves the service to the next kind.
    pub read_service: fn(&ServiceEntry<'_>) -> Option<Box<dyn ReleaseSpec>>,
    /// Whether the kind's controller waits for a `dependsOn` of the same kind. For every other dependency the
    /// operator delays the release's creation.
    pub waits_for_own_kind: bool,
    pub health: fn(ReleaseObjects<'_>) -> Health,
    /// What a release installs, given the release and its source, which may be null.
    pub installation: fn(&Value, &Value) -> Installation,
    /// Whether a live release has what the operator always renders, besides its label.
    pub looks_rendered: fn(&Value) -> bool,
    /// The key of `spec` that says where Helm keeps its record, if the kind has one.
    pub storage_key: Option<&'static str>,
    /// The field that follows from a release's dependencies: a JSON pointer to a map, and a key in it.
    pub order_field: Option<(&'static str, &'static str)>,
    /// Whether the release's controller has yet to find out what there is to uninstall.
    pub is_unseen: fn(&Value) -> bool,
    /// What must change in a live release before it is deleted, if anything still must.
    pub prepare_deletion: fn(&Value, Deletion) -> Option<ControllerRequest>,
    /// JSON pointers to where a release may name its chart's version.
    pub version: &'static [&'static str],
    /// The finalizers that a release is rendered with.
    pub finalizers: &'static [&'static str],
    /// How a release is compared, written and suspended.
    pub rules: Rules,
    /// What the release's controller must be asked to do, besides following the spec. The flag says that
    /// the spec replaces a spec that has failed.
    pub request: fn(&Live, bool) -> Option<ControllerRequest>,
    /// Asks the controller to retry a failed release. The text tells one request from the next.
    pub retry: fn(&Live, &str) -> Option<ControllerRequest>,
    /// Asks the controller to apply a release that it takes for applied. The text tells one request from the next.
    pub apply_again: fn(&Live, &str) -> Option<ControllerRequest>,
    /// Puts the versions of users' own Resources into a user's release. `None` if a Resource cannot name this
    /// kind.
    pub set_versions: Option<SetVersions>,
}

/// The error says why an image does not fit into the values.
type SetVersions = fn(&mut Value, &VersionEdit<'_>) -> Result<(), String>;

/// What deleting a release does to its workloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Deletion {
    #[default]
    Uninstall,
    Orphan,
}

/// Flux uninstalls nothing when a suspended release is deleted.
pub(super) fn prepare_flux_deletion(
    release: &Value,
    deletion: Deletion,
) -> Option<ControllerRequest> {
    let is_suspended = release["spec"]["suspend"] == true;

    let must_change = match deletion {
        Deletion::Orphan => !is_suspended,
        // Resuming a release that has never run would install it, hooks and CRDs included.
        Deletion::Uninstall => is_suspended && has_flux_run(release),
    };
    must_change.then(|| ControllerRequest {
        field: "spec.suspend".into(),
        operations: vec![json!({"op": "add", "path": "/spec/suspend", "value": !is_suspended})],
    })
}

/// Flux uninstalls what the status tells it to, and a restore drops the status.
pub(super) fn is_unseen_by_flux(release: &Value) -> bool {
    is_on(&release["metadata"]["finalizers"])
        && release["spec"]["suspend"] != true
        && !has_flux_run(release)
}

fn has_flux_run(release: &Value) -> bool {
    let traces = ["storageNamespace", "history", "inventory", "lastAttemptedRevision"];
    traces.iter().any(|key| is_on(&release["status"][key]))
}

impl ReleaseKind {
    pub(super) fn flux_status(&self, release: &Live) -> Option<Arc<FluxStatus>> {
        (self.technology == Technology::Flux).then(|| status::of(self.kind, &self.rules, release))
    }
}

/// What the input says about one release: everything but its versions and values.
pub(crate) trait ReleaseSpec: Any + Send + Sync {
    fn kind(&self) -> &'static ReleaseKind;

    fn render(&self, input: ReleaseInput<'_>) -> DesiredObject;

    /// The release's source, given the source that a chart would have.
    fn source(&self, for_a_chart: DesiredObject) -> DesiredObject {
        for_a_chart
    }

    /// Whether the input keeps the release suspended.
    fn is_suspended(&self) -> bool {
        false
    }
}

/// An entry of `components.services`, with what its section says.
pub(crate) struct ServiceEntry<'a> {
    pub name: &'a str,
    pub node: &'a Node<'a>,
    /// The PlatformMesh's namespace.
    pub home: &'a str,
    pub destination_server: &'a str,
    pub timeout: Option<&'a str>,
}

impl ServiceEntry<'_> {
    pub(super) fn text(&self, key: &str) -> Option<String> {
        // Infra-style profiles have a map under `chart`, which says nothing.
        let node = self.node.get(key);
        if node.value.is_object() { None } else { node.text() }
    }

    /// The chart's path, if it is in a git repository.
    pub(super) fn git_path(&self) -> String {
        self.text("path").unwrap_or_else(|| self.name.to_owned())
    }
}

/// What a release is rendered with, besides its [`ReleaseSpec`].
pub(crate) struct ReleaseInput<'a> {
    pub key: &'a Key,
    pub chart: &'a Artifact,
    /// The Helm values, with the image tags in them.
    pub values: Value,
    /// The dependencies that the release's controller waits for. An empty list is written too.
    pub depends_on: Option<Vec<&'a Dependency>>,
    /// A Resource lifts the suspension that the input sets.
    pub unsuspend: bool,
    /// The name and the key of the Secret through which Flux reaches a remote runtime cluster.
    pub remote_runtime: Option<(&'a str, Option<&'a str>)>,
}

impl ReleaseInput<'_> {
    /// The release with this spec, and the label by which users select the operator's releases.
    pub(super) fn object(&self, kind: Kind, mut metadata: Value, spec: Value) -> DesiredObject {
        metadata["labels"] = json!({OPERATOR_CREATED_LABEL: "true"});
        // `json!` would copy the spec.
        let body = Value::from_iter([("metadata", metadata), ("spec", spec)]);
        DesiredObject::new(kind.at(self.key), body)
    }

    pub(super) fn flux_object(&self, kind: Kind, mut spec: Value) -> DesiredObject {
        if let Some((name, key)) = self.remote_runtime {
            spec["kubeConfig"]["secretRef"]["name"] = name.into();
            if let Some(key) = key {
                spec["kubeConfig"]["secretRef"]["key"] = key.into();
            }
        }
        self.object(kind, json!({}), spec)
    }
}

/// An entry of `dependsOn`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Dependency {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

impl Dependency {
    pub fn key(&self, default_namespace: &str) -> Key {
        Key::new(self.namespace.as_deref().unwrap_or(default_namespace), &self.name)
    }
}

/// What users' own Resources have resolved for one user's release.
pub(crate) struct VersionEdit<'a> {
    pub chart: Option<&'a Artifact>,
    pub images: Vec<(&'a ImageRole, &'a Artifact)>,
    pub unsuspend: bool,
}

impl VersionEdit<'_> {
    pub(super) fn inject_images(&self, values: &mut Value) -> Result<(), String> {
        let mut fixes = ImageFixes::default();
        for (role, artifact) in &self.images {
            fixes.add(values, role, artifact);
            images::inject(values, role, artifact)?;
        }
        fixes.add_blanks_to(values);
        Ok(())
    }
}
