//! Keeping a chart's defaults from changing the image that the values ask for.
//!
//! A chart's default digest would make the old image run under the new tag, and some charts ignore
//! `registry`. The operator opens no chart, and a strict schema refuses a value that the chart lacks.
//! So a value is emptied only where the chart is known to have it, and a post-renderer does the rest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::images::{has_coordinates_beside, place};
use super::{Artifact, Coordinates, ImageRole};
use crate::base::{Digest, Step, is_on};

/// Kubernetes pulls from this registry if an image names none.
const DEFAULT_REGISTRY: &str = "docker.io";

/// What one release needs besides its images' values. Revisions store this type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ImageFixes {
    /// The empty values that hide the chart's defaults, by their JSON pointers in the Helm values.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    blanks: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rewrites: Vec<Rewrite>,
}

/// An entry of Kustomize's `images`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Rewrite {
    /// The name includes the tag, so that the chart's other images from that repository stay as they are.
    name: String,
    new_name: Option<String>,
    /// Setting the tag also drops the digest.
    new_tag: Option<String>,
}

impl ImageFixes {
    pub fn is_empty(&self) -> bool {
        self.blanks.is_empty() && self.rewrites.is_empty()
    }

    pub fn digest(&self) -> Digest {
        Digest::of(serde_json::to_vec(self).unwrap_or_default())
    }

    /// Records the fixes for an image that is about to be put into `values`.
    pub fn add(&mut self, values: &Value, role: &ImageRole, artifact: &Artifact) {
        let (Artifact::Image { tag, coordinates }, Ok(mut image)) =
            (artifact, place(values, &role.path))
        else {
            return;
        };
        if !has_coordinates_beside(&image) {
            return;
        }
        let is_beside_tag = image.0.pop() == Some(Step::Key("tag".into()));
        let beside = |key: &str| image.join(&[Step::Key(key.into())]);
        let own = |key| beside(key).find(values).filter(|own| !own.is_object() && !own.is_array());
        let own_blank = |key| own(key).filter(|own| !is_on(own)).cloned();
        let mut blank = |key, value: Option<Value>| {
            self.blanks.extend(value.map(|value| (beside(key).pointer(), value)));
        };
        let is_digest_unset = beside("digest").find(values).is_none();
        let hides_default = role.takes_digest && is_beside_tag && is_digest_unset;

        let Some(Coordinates { registry, repository, digest }) = coordinates else {
            return blank("digest", hides_default.then(|| "".into()));
        };
        let drops_digest = role.combined || digest.is_none();
        if role.combined {
            blank("registry", own_blank("registry"));
        }
        if drops_digest {
            let has_key = hides_default || (!role.combined && own("digest").is_some());
            blank("digest", own_blank("digest").or_else(|| has_key.then(|| "".into())));
        }

        let full = format!("{registry}/{repository}");
        let new_tag = drops_digest.then(|| tag.clone());
        // Kustomize reads a name as a regular expression.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-/:".contains(c);
        if !full.chars().chain(tag.chars()).all(is_plain) {
            return;
        }
        if drops_digest {
            let name = format!("{full}:{tag}");
            self.rewrites.push(Rewrite { name, new_name: None, new_tag: new_tag.clone() });
        }
        if !role.combined && registry != DEFAULT_REGISTRY {
            let name = format!("{repository}:{tag}");
            self.rewrites.push(Rewrite { name, new_name: Some(full), new_tag });
        }
    }

    pub fn add_blanks_to(&self, values: &mut Value) {
        for (pointer, blank) in &self.blanks {
            if let Some((map, key)) = pointer.rsplit_once('/')
                && let Some(Value::Object(map)) = values.pointer_mut(map)
            {
                map.insert(key.to_owned(), blank.clone());
            }
        }
    }

    pub fn has_blank_in(&self, values: &Value) -> bool {
        self.blanks.iter().any(|(pointer, blank)| values.pointer(pointer) == Some(blank))
    }

    pub fn post_renderer(&self) -> Option<Value> {
        (!self.rewrites.is_empty()).then(|| json!({"kustomize": {"images": self.rewrites}}))
    }

    /// Whether an entry of `postRenderers` has the form that [`post_renderer`](Self::post_renderer) gives.
    pub fn is_post_renderer(entry: &Value) -> bool {
        let rewrites = Vec::<Rewrite>::deserialize(&entry["kustomize"]["images"]);
        entry["kustomize"]["patches"].is_null()
            && rewrites.is_ok_and(|all| {
                all.iter().all(|rewrite| {
                    rewrite.name.rsplit_once(':').is_some_and(|(_, tag)| !tag.contains('/'))
                })
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ocm::Role;
    use crate::model::ocm::images::inject;

    /// The values of the image, and what the post-renderer gets.
    fn fixed(own: Value, combined: bool, digest: Option<&str>) -> (Value, Value) {
        let setting = |key: &str| match key {
            "artifact" => Some("image"),
            "image-ref" => combined.then_some("combined"),
            _ => None,
        };
        let Ok(Some(Role::Image(mut role))) = Role::of("api-image", setting) else { panic!() };
        role.takes_digest = !combined;
        let (registry, repository) = ("example.com".into(), "team/api".into());
        let coordinates =
            Some(Coordinates { registry, repository, digest: digest.map(Into::into) });
        let artifact = Artifact::Image { tag: "2".into(), coordinates };

        let (mut values, mut fixes) = (json!({"image": own}), ImageFixes::default());
        fixes.add(&values, &role, &artifact);
        inject(&mut values, &role, &artifact).unwrap();
        fixes.add_blanks_to(&mut values);
        let mut post_renderer = fixes.post_renderer().unwrap();
        assert!(ImageFixes::is_post_renderer(&post_renderer));
        (values["image"].take(), post_renderer["kustomize"]["images"].take())
    }

    #[test]
    fn a_dropped_digest_hides_the_default_of_the_chart() {
        let (image, rewrites) = fixed(json!({}), false, None);
        assert_eq!(image["digest"], "");
        assert_eq!(
            rewrites,
            json!([
                {"name": "example.com/team/api:2", "newTag": "2"},
                {"name": "team/api:2", "newName": "example.com/team/api", "newTag": "2"},
            ])
        );
    }

    #[test]
    fn an_image_with_a_digest_only_gets_its_registry_back() {
        let (image, rewrites) = fixed(json!({}), false, Some("sha256:a"));
        assert_eq!(image["digest"], "sha256:a");
        assert_eq!(rewrites, json!([{"name": "team/api:2", "newName": "example.com/team/api"}]));
    }

    #[test]
    fn a_combined_image_gets_no_value_that_a_strict_chart_would_refuse() {
        let (image, rewrites) = fixed(json!({"registry": "old"}), true, Some("sha256:a"));
        assert_eq!(image, json!({"repository": "example.com/team/api", "tag": "2"}));
        assert_eq!(rewrites, json!([{"name": "example.com/team/api:2", "newTag": "2"}]));
    }

    #[test]
    fn the_empty_values_of_the_user_stay() {
        let (image, _) = fixed(json!({"digest": "", "registry": null}), true, Some("sha256:a"));
        assert_eq!(
            (image.get("digest"), image.get("registry")),
            (Some(&json!("")), Some(&Value::Null))
        );
    }
}
