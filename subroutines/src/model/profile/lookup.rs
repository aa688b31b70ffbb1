//! The OCM Resources that a profile asks for.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::overlay::Overlays;
use super::section::OcmRoot;
use crate::base::{OBJECT_NAME, Path};
use crate::model::node::Node;
use crate::model::ocm::{Role, SourceKind};
use crate::object::{DesiredObject, Kind, ObjectRef};

/// A Resource before it is an object.
#[derive(Default)]
pub(super) struct LookupSpec {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub resource_name: String,
    pub resource_type: Option<&'static str>,
    pub path: Vec<String>,
    /// The parts of an image's reference that OCM is to put in the status.
    pub status_fields: &'static [&'static str],
}

pub(super) const WITH_DIGEST: &[&str] = &["registry", "repository", "tag", "digest"];
pub(super) const WITHOUT_DIGEST: &[&str] = &["registry", "repository", "tag"];

/// A Resource of the profile.
pub(crate) struct Lookup {
    pub object: DesiredObject,
    pub role: Option<Role>,
    /// The key that asks for the Resource.
    pub(super) origin: Path,
}

pub(super) fn pairs<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub(super) fn chart_labels(source: SourceKind) -> BTreeMap<String, String> {
    pairs([("artifact", "chart"), ("repo", source.setting())])
}

impl LookupSpec {
    pub fn build(
        self,
        namespace: &str,
        ocm: &OcmRoot,
        overlays: &Overlays,
        origin: &Node<'_>,
    ) -> Lookup {
        if !(OBJECT_NAME.allows)(&self.name) {
            origin.error(format!("the Resource's name must be {}", OBJECT_NAME.expected));
        }
        let steps: Vec<ReferenceStep<'_>> =
            self.path.iter().map(|name| ReferenceStep { name }).collect();
        let mut body = json!({"spec": {
            "componentRef": {"name": ocm.component},
            "ocmConfig": [{
                "apiVersion": Kind::RESOURCE.api_version(),
                "kind": "Repository",
                "name": ocm.repository,
                "namespace": namespace,
            }],
            "resource": {"byReference": {
                "referencePath": steps,
                "resource": {"name": self.resource_name},
            }},
        }});
        if let Some(resource_type) = self.resource_type {
            body["spec"]["resource"]["byReference"]["resource"]["type"] = resource_type.into();
        }
        for field in self.status_fields {
            let expression = format!("resource.access.imageReference.toOCI().{field}");
            body["spec"]["additionalStatusFields"][field] = expression.into();
        }
        for (field, entries) in [("labels", self.labels), ("annotations", self.annotations)] {
            if !entries.is_empty() {
                body["metadata"][field] = Value::from_iter(entries);
            }
        }
        overlays.merge_over(Kind::RESOURCE, &mut body);

        let setting = |key: &str| {
            let given =
                ["annotations", "labels"].map(|field| body["metadata"][field][key].as_str());
            given.into_iter().flatten().find(|value| !value.is_empty())
        };
        let mut role = Role::of(&self.name, setting).unwrap_or_else(|error| {
            origin.error(error);
            None
        });
        if let Some(Role::Image(image)) = &mut role {
            image.takes_digest = self.status_fields.contains(&"digest") && !image.combined;
        }
        let object =
            DesiredObject::new(ObjectRef::new(Kind::RESOURCE, namespace, &self.name), body);
        Lookup { object, role, origin: origin.path() }
    }
}

#[derive(Serialize)]
struct ReferenceStep<'a> {
    name: &'a str,
}
