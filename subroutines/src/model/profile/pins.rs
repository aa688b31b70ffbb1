//! Reads `spec.pins`, and checks the pins of the profile's own Resources.

use std::collections::BTreeMap;

use platform_mesh_api::Pin;

use super::{Input, ResourceBinding};
use crate::base::Path;
use crate::model::node::Findings;
use crate::model::ocm::Pinned;
use crate::object::Key;

/// The pins by Resource. A pin of a user's own Resource can be checked only once that Resource is known.
pub(super) fn read(
    input: Input<'_>,
    bindings: &[ResourceBinding],
    findings: &Findings,
) -> BTreeMap<Key, Pin> {
    let needs: BTreeMap<_, _> = bindings.iter().map(|b| (&b.resource, b.need)).collect();
    let mut pins = BTreeMap::new();
    for (name, pin) in &input.spec.pins {
        let (namespace, resource) = name.split_once('/').unwrap_or((input.namespace, name));
        let (resource, path) = (Key::new(namespace, resource), Path::of(["spec", "pins", name]));
        if let Some(Err(why)) = needs.get(&resource).map(|need| Pinned::new(pin, *need)) {
            findings.error(path, why);
        } else if pins.insert(resource, pin.clone()).is_some() {
            findings.error(path, "names a Resource that another pin names too");
        }
    }
    pins
}
