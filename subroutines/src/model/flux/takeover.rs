//! Letting Helm take over some objects that exist, and no others.
//!
//! Helm's ownership check is on or off for a whole chart, and names only the first object that it refuses. So a
//! post-renderer leaves each object that may be taken out of the chart, until the rest has passed the check. One
//! upgrade without the check then adds the objects that were left out.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::TAKES_OBJECTS;
use crate::base::{Path, clipped};
use crate::object::{ControllerRequest, Key, Live, annotate_operations, remove_operations};

const REFUSAL: &str = " exists and cannot be imported into the current release";
const MAX_QUOTE: usize = 300;
/// With a target, Kustomize ignores the patch's own kind and name. So the name can mark the patch as ours.
const LEAVE_OUT: &str = "{$patch: delete, kind: Any, metadata: {name: left-out-until-taken-over}}";

/// How far a HelmRelease is with taking over objects. The annotation [`TAKES_OBJECTS`] holds this until the
/// release is Ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Takeover {
    pub objects: Vec<ChartObject>,
    /// Whether the release had run before the takeover. The install of a part of the chart does not count.
    pub has_run: bool,
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Stage {
    /// Helm checks the chart without the objects. A release version above this number shows that the check has passed.
    CheckingAfter(i64),
    /// Helm's check is off for the content with this digest.
    Taking(String),
}

/// An object as Helm names it, which is without its API group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChartObject {
    pub kind: String,
    pub key: Key,
}

/// An existing object that Helm refuses to import into a release.
#[derive(Debug, PartialEq)]
pub(crate) struct RefusedObject {
    pub object: ChartObject,
    /// The Helm release that owns the object, if any.
    pub owner: Option<Key>,
}

impl Takeover {
    pub fn of(release: &Live) -> Option<Self> {
        serde_json::from_str(release.annotation(TAKES_OBJECTS)?).ok()
    }

    /// The takeover of a release that has none yet.
    pub fn new(has_run: bool) -> Self {
        Self { objects: Vec::new(), has_run, stage: Stage::CheckingAfter(0) }
    }

    pub fn is_checking(&self) -> bool {
        matches!(self.stage, Stage::CheckingAfter(_))
    }

    /// Leaves the `refused` object out too. Leaving out an object that Helm has taken would delete that object, so
    /// a check after an upgrade starts anew.
    pub fn also_without(self, refused: &ChartObject, latest_version: i64) -> Self {
        let mut objects = if self.is_checking() { self.objects } else { Vec::new() };
        objects.extend((!objects.contains(refused)).then(|| refused.clone()));
        Self { objects, stage: Stage::CheckingAfter(latest_version), ..self }
    }

    /// Moves the `release` on to this stage. `None` if the release is there already.
    pub fn request(&self, release: &Live) -> Option<ControllerRequest> {
        let operations =
            annotate_operations(release.has_annotations(), TAKES_OBJECTS, &json!(self).to_string());
        (Self::of(release).as_ref() != Some(self))
            .then(|| ControllerRequest { field: "metadata.annotations".into(), operations })
    }

    /// Ends the takeover of the `release`. The takeover's retry strategy goes too, whoever manages that field
    /// after a restore.
    pub fn ending_request(release: &Value) -> ControllerRequest {
        let fields = [["metadata", "annotations", TAKES_OBJECTS], ["spec", "upgrade", "strategy"]];
        let operations = remove_operations(release, fields.map(Path::of));
        ControllerRequest { field: "metadata.annotations".into(), operations }
    }

    /// Whether the `release` has been written for this stage.
    pub fn is_in(&self, release: &Value) -> bool {
        let mut entries = release["spec"]["postRenderers"].as_array().into_iter().flatten();
        entries.find(|entry| is_post_renderer(entry)) == self.post_renderer(release).as_ref()
    }

    /// The entry of `postRenderers` that the `release` needs in this stage.
    pub fn post_renderer(&self, release: &Value) -> Option<Value> {
        let objects = Some(&self.objects).filter(|all| self.is_checking() && !all.is_empty())?;
        let home =
            release.pointer("/spec/targetNamespace").unwrap_or(&release["metadata"]["namespace"]);
        let patch = |ChartObject { kind, key }: &ChartObject| {
            let mut target = json!({
                "kind": literally(kind),
                "name": literally(key.name()),
                "annotationSelector": "!helm.sh/hook",
            });
            match key.namespace() {
                "" => {}
                // Kustomize puts an object without a namespace into `default`.
                own if own == home => target["namespace"] = format!("({own}|default)").into(),
                other => target["namespace"] = other.into(),
            }
            json!({"target": target, "patch": LEAVE_OUT})
        };
        Some(json!({"kustomize": {"patches": Value::from_iter(objects.iter().map(patch))}}))
    }
}

/// Whether an entry of `postRenderers` comes from [`Takeover::post_renderer`].
pub(crate) fn is_post_renderer(entry: &Value) -> bool {
    entry["kustomize"]["patches"][0]["patch"] == LEAVE_OUT
}

/// Kustomize reads a target's fields as regular expressions.
fn literally(text: &str) -> String {
    let escaped =
        |c: char| (c.is_ascii_punctuation() && c != '-').then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escaped).collect()
}

impl RefusedObject {
    /// Reads Helm's error for the Helm release `own`.
    pub(super) fn in_message(message: &str, own: &Key) -> Option<Self> {
        let (before, causes) = message.split_once(REFUSAL)?;
        let quote = |text: &str| clipped(text.to_owned(), MAX_QUOTE);
        let current = |key: &str| {
            let (_, rest) = causes.split_once(&format!("key \"meta.helm.sh/{key}\" must equal"))?;
            let (_, value) = rest.split_once("current value is \"")?;
            value.split('"').next().map(quote)
        };
        // Helm names only what differs.
        let owner = match (current("release-namespace"), current("release-name")) {
            (None, None) => None,
            (namespace, name) => Some(Key::new(
                namespace.as_deref().unwrap_or(own.namespace()),
                name.as_deref().unwrap_or(own.name()),
            )),
        };
        // Helm's words are `Kind "name" in namespace "namespace"`.
        let mut parts = before.rsplit(": ").next()?.split('"').map(quote);
        let (kind, object, namespace) = (parts.next()?, parts.next()?, parts.nth(1)?);
        Some(Self {
            object: ChartObject { kind: kind.trim().into(), key: Key::new(&namespace, &object) },
            owner,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(kind: &str, namespace: &str, name: &str) -> ChartObject {
        ChartObject { kind: kind.into(), key: Key::new(namespace, name) }
    }

    fn owner(causes: &str) -> Option<String> {
        let message = format!(
            "Helm install failed for release data/db with chart db@1.0.0: unable to continue with \
             install: Service \"db\" in namespace \"data\"{REFUSAL}: invalid ownership metadata; {causes}"
        );
        let refused = RefusedObject::in_message(&message, &Key::new("data", "db")).unwrap();
        assert_eq!(refused.object, object("Service", "data", "db"));
        refused.owner.as_ref().map(Key::to_string)
    }

    #[test]
    fn a_refusal_names_the_object_and_its_helm_release() {
        let missing = "annotation validation error: missing key \"meta.helm.sh/release-name\": must be set to \"db\"";
        assert_eq!(owner(missing), None);
        let other = "annotation validation error: key \"meta.helm.sh/release-name\" must equal \"db\": current value is \"old\"";
        assert_eq!(owner(other).unwrap(), "data/old");
        let elsewhere =
            "key \"meta.helm.sh/release-namespace\" must equal \"data\": current value is \"x\"";
        assert_eq!(owner(elsewhere).unwrap(), "x/db");
        assert_eq!(
            RefusedObject::in_message("timeout waiting for the condition", &Key::default()),
            None
        );
    }

    #[test]
    fn a_patch_leaves_out_one_object_and_not_its_namesakes() {
        let objects = vec![
            object("ClusterRole", "", "db:admin.v1"),
            object("Service", "data", "db-0"),
            object("Service", "other", "db"),
        ];
        let entry = Takeover { objects, ..Takeover::new(false) }
            .post_renderer(&json!({"spec": {"targetNamespace": "data"}}))
            .unwrap();
        assert!(is_post_renderer(&entry));
        let patches = entry["kustomize"]["patches"].as_array().unwrap().iter();
        assert_eq!(
            Value::from_iter(
                patches.map(|it| json!([it["target"]["namespace"], it["target"]["name"]]))
            ),
            json!([[null, r"db\:admin\.v1"], ["(data|default)", "db-0"], ["other", "db"]])
        );
    }
}
