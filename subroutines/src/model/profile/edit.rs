//! Follows an edit of the PlatformMesh without reading the profile again, if it changes only Helm
//! values or nothing that a Blueprint has. Whatever could give a finding is left to a whole reading.

use std::collections::BTreeSet;
use std::sync::Arc;

use platform_mesh_api::PlatformMeshSpec;
use serde_json::Value;

use super::Blueprint;
use super::input::services_in;
use super::values::{HelmValues, misfit_images, warn_of_replaced_tags};
use crate::base::yaml::MAX_DEPTH;
use crate::base::{Path, Size, Step, merge};
use crate::model::node::Findings;

impl Blueprint {
    /// The blueprint that the same ConfigMaps give with `spec`. `None` if the whole input must be read again.
    pub(crate) fn after_edit(self: &Arc<Self>, spec: &PlatformMeshSpec) -> Option<Arc<Self>> {
        let ((old_root, old), (new_root, new)) = (services_in(&self.spec), services_in(spec));
        if rest_of(&self.spec) != rest_of(spec) || old_root != new_root {
            return None;
        }
        let names = [old, new].into_iter().filter_map(Value::as_object).flat_map(|m| m.keys());
        let mut changed = BTreeSet::from_iter(names);
        changed.retain(|name| old.get(name) != new.get(name));
        if changed.is_empty() {
            return (self.spec.values == spec.values).then(|| self.clone());
        }
        let mut edited = Self { spec: Arc::new(spec.clone()), ..Self::clone(self) };
        for name in changed {
            if other_keys(old.get(name))? != other_keys(new.get(name))? {
                return None;
            }
            edited.set_values(name, new[name].get("values"))?;
        }
        Some(edited.into())
    }

    /// Merges `values`, which the spec has for this service, over the values of the lower layers.
    fn set_values(&mut self, name: &str, values: Option<&Value>) -> Option<()> {
        let (components, step) = (self.components.clone(), Step::Key(name.into()));
        let origin = Path::of(["components", "services", name]);
        let component = components.values().find(|c| c.origin == origin)?;
        let is_plain = |v: &Value| v.is_object() && !v.to_string().contains("{{");
        if !values.is_none_or(is_plain)
            || name == "overlay"
            || self.warnings().len() >= Findings::LIMIT
            || self.warnings().iter().any(|warning| warning.path.0.contains(&step))
        {
            return None;
        }
        let mut merged = self.below_spec.get(name).unwrap_or(&component.values).tree();
        if let Some(values) = values {
            merge(&mut merged, values.clone());
        }

        let (size, findings) = (Size::of(&merged), Findings::default());
        let bindings = || self.bindings.iter().filter(|b| b.release == component.key);
        warn_of_replaced_tags((&origin, &merged), bindings(), &findings);
        let total = self.size.after_edit(Size::of(&self.values_of(component).tree()), size)?;
        let is_sound = (merged.is_object() || merged.is_null())
            && size.depth + origin.0.len() < MAX_DEPTH
            && misfit_images(&merged, bindings()).is_empty()
            && findings.warnings.borrow().is_empty();
        is_sound.then(|| {
            self.size = total;
            self.edited_values.insert(component.key.clone(), HelmValues::of(&merged));
        })
    }
}

/// The spec without its services, and without the fields that only say what the operator may do.
fn rest_of(spec: &PlatformMeshSpec) -> PlatformMeshSpec {
    let mut rest = spec.clone();
    (rest.approval, rest.suspend, rest.rollback_to, rest.deletion_policy) = Default::default();
    match &mut rest.values {
        Some(Value::Object(values)) if values.get("services").is_some_and(Value::is_object) => {
            values.remove("services");
        }
        Some(Value::Object(_)) => rest.values = None,
        _ => {}
    }
    rest
}

/// `None` for an entry that is no map.
fn other_keys(entry: Option<&Value>) -> Option<Vec<(&String, &Value)>> {
    let Some(entry) = entry else { return Some(Vec::new()) };
    Some(entry.as_object()?.iter().filter(|(key, _)| *key != "values").collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::super::tests::{read, rendered};
    use super::*;
    use crate::base::generators::any_value;

    const PROFILE: &str = "components: {services: {
        a: {enabled: true, values: {a: {b: '{{ .port }}'}, list: [1]}},
        b: {enabled: true, imageResources: [{annotations: {artifact: image, repo: oci, path: a.b}}]},
        c: {values: {a: 1}}}}";

    fn after(blueprint: &Arc<Blueprint>, spec: &Value) -> Option<Arc<Blueprint>> {
        blueprint.after_edit(&serde_json::from_value(spec.clone()).unwrap())
    }

    #[test]
    fn an_edit_of_values_or_an_approval_needs_no_whole_reading() {
        let first = Arc::new(read(json!({}), PROFILE, "").unwrap());
        let approved = after(&first, &json!({"approval": {"mode": "Manual"}, "suspend": true}));
        assert!(Arc::ptr_eq(&approved.unwrap(), &first));
        let edit = json!({"values": {"a": {"values": {"x": 1}}}});
        assert!(after(&after(&first, &edit).unwrap(), &json!({})).is_some());
        for other in
            [json!({"values": {"a": {"enabled": false}}}), json!({"exposure": {"port": 1}})]
        {
            assert!(after(&first, &other).is_none());
        }
    }

    #[test]
    fn an_edit_that_a_whole_reading_refuses_for_its_size_is_not_followed() {
        let deep = (0..50).fold(json!(vec![0; 20_000]), |inner, _| json!({"a": inner}));
        let patch = json!([{"kustomize": {"patches": [{"patch": "x".repeat(900_000)}]}}]);
        for (infra, entry, values) in [
            (json!({"deploymentTechnology": "argocd"}), json!({"enabled": true}), deep),
            (
                json!({}),
                json!({"enabled": true, "postRenderers": patch}),
                json!({"a": "x".repeat(900_000)}),
            ),
        ] {
            let profile =
                json!({"infra": infra, "components": {"services": {"a": entry}}}).to_string();
            let (first, edit) =
                (read(json!({}), &profile, ""), json!({"values": {"a": {"values": values}}}));
            assert!(read(edit.clone(), &profile, "").is_err());
            assert!(after(&Arc::new(first.unwrap()), &edit).is_none());
        }
    }

    fn any_spec() -> impl Strategy<Value = Value> {
        let values = prop_oneof![
            any_value(),
            any_value().prop_map(|value| json!({"a": value})),
            any_value().prop_map(|value| json!({"a": {"b": value}})),
        ];
        let entry = (prop::sample::select(&["a", "a", "b", "b", "c", "d"][..]), values);
        (prop::collection::vec(entry, 0..3), prop::bool::weighted(0.1)).prop_map(
            |(entries, is_nested)| {
                let all = Value::from_iter(
                    entries.into_iter().map(|(name, values)| (name, json!({"values": values}))),
                );
                json!({"values": if is_nested { json!({"services": all}) } else { all }})
            },
        )
    }

    proptest! {
        #[test]
        fn an_edit_gives_what_a_whole_reading_gives(specs in prop::collection::vec(any_spec(), 1..6)) {
            let mut latest = Arc::new(read(json!({}), PROFILE, "").unwrap());
            for spec in specs {
                let (whole, quick) = (read(spec.clone(), PROFILE, ""), after(&latest, &spec));
                if let Some(quick) = &quick {
                    let whole = whole.as_ref().map_err(|e| TestCaseError::fail(e.to_string()))?;
                    prop_assert_eq!(rendered(quick).content, rendered(whole).content);
                    prop_assert_eq!(quick.warnings(), whole.warnings());
                }
                latest = quick.or(whole.ok().map(Arc::new)).unwrap_or(latest);
            }
        }
    }
}
