//! Helm keeps its record of a release in one namespace, by default that of the HelmRelease. A HelmRelease in
//! another namespace goes on with the same Helm release only if it names Helm's namespace.

use std::sync::Arc;

use super::impact::{Placed, successors};
use crate::model::content::Content;
use crate::model::release;
use crate::object::{DesiredObject, Key};

/// `desired`, in which each release has the storage namespace of its predecessor in `before`.
pub(super) fn keep_storage_namespaces(before: &Content, mut desired: Content) -> Content {
    let (mut leaving, mut kept) = (Vec::new(), Vec::<(Key, String)>::new());
    for (key, old) in before.not_shared_with(&desired) {
        let Some((release, field)) = old.release.as_ref().and_then(with_storage_key) else {
            continue;
        };
        if desired.object(release.target()).is_none() {
            leaving.extend(Placed::of(old));
        } else if release.json().contains(field) {
            // Only the few releases that have the field are parsed.
            kept.extend(old.installation().map(|own| (key.clone(), own.storage_namespace)));
        }
    }
    for (old, successor) in leaving.iter().zip(successors(&leaving, before, &desired)) {
        if let Some(new) = successor.filter(|new| before.object(new.release).is_none())
            && old.installation.can_be_handed_to(&new.installation)
        {
            kept.push((new.release.key.clone(), old.installation.storage_namespace.clone()));
        }
    }

    for (key, namespace) in kept {
        set_storage_namespace(&mut desired, &key, &namespace);
    }
    desired
}

/// Does nothing if the input has set a storage namespace.
pub(super) fn set_storage_namespace(content: &mut Content, key: &Key, namespace: &str) {
    if let Some(component) = content.components.get_mut(key)
        && let Some((release, field)) = component.release.as_ref().and_then(with_storage_key)
        && namespace != key.namespace()
        && release.value()["spec"][field].is_null()
    {
        let release = release.with_field("/spec", field, Some(namespace.into()));
        Arc::make_mut(component).release = Some(release);
    }
}

fn with_storage_key(object: &DesiredObject) -> Option<(&DesiredObject, &'static str)> {
    Some((object, release::find(object.target().kind)?.storage_key?))
}
