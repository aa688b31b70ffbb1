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
pub(crate) enum Takeover {
    /// Helm checks the chart without the `objects`. A release version above `after` shows that the check has passed.
    Checking { objects: Vec<ChartObject>, after: i64 },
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
    pub owner: Option<String>,
}

impl Takeover {
    pub fn of(release: &Live) -> Option<Self> {
        serde_json::from_str(release.annotation(TAKES_OBJECTS)?).ok()
    }

    /// The takeover that goes on from `current`, and also leaves `object` out.
    pub fn also_without(current: Option<Self>, object: &ChartObject, after: i64) -> Self {
        let mut objects = match current {
            Some(Self::Checking { objects, .. }) => objects,
            _ => Vec::new(),
        };
        objects.extend((!objects.contains(object)).then(|| object.clone()));
        Self::Checking { objects, after }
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

    /// The entry of `postRenderers` that this stage needs, for a release with the target namespace `home`.
    pub fn post_renderer(&self, home: &str) -> Option<Value> {
        let Self::Checking { objects, .. } = self else { return None };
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

/// Whether Helm installs the `release` without some objects of its chart.
pub(super) fn leaves_objects_out(release: &Live) -> bool {
    release.json().contains(LEAVE_OUT)
}

/// Kustomize reads a target's fields as regular expressions.
fn literally(text: &str) -> String {
    let escaped =
        |c: char| (c.is_ascii_punctuation() && c != '-').then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escaped).collect()
}

impl RefusedObject {
    /// Reads Helm's error for the release `name`.
    pub(super) fn in_message(message: &str, name: &str) -> Option<Self> {
        let (before, causes) = message.split_once(REFUSAL)?;
        let quote = |text: &str| clipped(text.to_owned(), MAX_QUOTE);
        let current = |key: &str| {
            let (_, rest) = causes.split_once(&format!("key \"meta.helm.sh/{key}\" must equal"))?;
            let (_, value) = rest.split_once("current value is \"")?;
            value.split('"').next().map(quote)
        };
        // A release of the same name in another namespace is another release.
        let namesake = || current("release-namespace").map(|_| name.to_owned());
        // Helm's words are `Kind "name" in namespace "namespace"`.
        let mut parts = before.rsplit(": ").next()?.split('"').map(quote);
        let (kind, object, namespace) = (parts.next()?, parts.next()?, parts.nth(1)?);
        Some(Self {
            object: ChartObject { kind: kind.trim().into(), key: Key::new(&namespace, &object) },
            owner: current("release-name").or_else(namesake),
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
        let refused = RefusedObject::in_message(&message, "db").unwrap();
        assert_eq!(refused.object, object("Service", "data", "db"));
        refused.owner
    }

    #[test]
    fn a_refusal_names_the_object_and_its_helm_release() {
        let missing = "annotation validation error: missing key \"meta.helm.sh/release-name\": must be set to \"db\"";
        assert_eq!(owner(missing), None);
        let other = "annotation validation error: key \"meta.helm.sh/release-name\" must equal \"db\": current value is \"old\"";
        assert_eq!(owner(other).unwrap(), "old");
        let elsewhere =
            "key \"meta.helm.sh/release-namespace\" must equal \"data\": current value is \"x\"";
        assert_eq!(owner(elsewhere).unwrap(), "db");
        assert_eq!(RefusedObject::in_message("timeout waiting for the condition", "db"), None);
    }

    #[test]
    fn a_patch_leaves_out_one_object_and_not_its_namesakes() {
        let objects = vec![
            object("ClusterRole", "", "db:admin.v1"),
            object("Service", "data", "db-0"),
            object("Service", "other", "db"),
        ];
        let entry = Takeover::Checking { objects, after: 0 }.post_renderer("data").unwrap();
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
