//! A component's Helm values, and how they must fit its images.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::ResourceBinding;
use crate::base::{Path, Step, is_on};
use crate::model::node::{Findings, Node};
use crate::model::ocm::{Role, images};
use crate::object::Key;

/// The values are kept as JSON text, which takes a tenth of the memory of a tree.
#[derive(Clone, Default)]
pub(crate) struct HelmValues(Option<Arc<RawValue>>);

impl HelmValues {
    pub fn of(values: &Value) -> Self {
        Self(is_on(values).then(|| to_raw_value(values).unwrap_or_default().into()))
    }

    pub(super) fn read(node: &Node<'_>) -> Self {
        if node.entries().next().is_some() { Self::of(node.value) } else { Self::default() }
    }

    /// Null if there are no values.
    pub fn tree(&self) -> Value {
        self.0.as_ref().and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    /// Whether `other` is a clone of these values, and not merely equal.
    pub fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

/// The image Resources among `bindings` whose `path` does not fit `values`, each with the reason.
pub(crate) fn misfit_images<'a>(
    values: &Value,
    bindings: impl IntoIterator<Item = &'a ResourceBinding>,
) -> Vec<(&'a Key, String)> {
    let roles = bindings.into_iter().filter_map(|binding| match &binding.role {
        Role::Image(role) => Some((&binding.resource, role)),
        Role::Chart { .. } => None,
    });
    images::misfits(values, roles)
}

/// Warns of the tags in the `values` of the entry at `origin` that an image Resource replaces.
pub(super) fn warn_of_replaced_tags<'a>(
    (origin, values): (&Path, &Value),
    bindings: impl IntoIterator<Item = &'a ResourceBinding>,
    findings: &Findings,
) {
    for ResourceBinding { resource, role, .. } in bindings {
        if let Role::Image(image) = role
            && let Ok(path) = images::place(values, &image.path)
            && path.find(values).is_some_and(is_on)
        {
            let name = resource.name();
            findings.warning(
                origin.join(&[Step::Key("values".into())]).join(&path.0),
                format!("is replaced by the image of Resource {name}; remove this value, or set spec.pins.{name}.version"),
            );
        }
    }
}
