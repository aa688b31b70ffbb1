//! What becomes of the guarded objects that their charts have dropped.

use std::collections::BTreeMap;

use platform_mesh_api::GuardedObject;

use crate::model::content::{Content, Doomed, Revision};
use crate::model::profile::Blueprint;
use crate::object::{Key, Kind, ObjectRef};

/// Those of the `kept` objects whose deletion is to be offered for approval, by release. With `removal: Keep` or
/// `Forbid` a component's objects just stay.
pub(crate) fn deletable(
    kept: &[GuardedObject],
    in_force: &Revision,
    input: Option<&Blueprint>,
) -> BTreeMap<ObjectRef, Vec<Doomed>> {
    let doomed = |object: &GuardedObject| {
        let key =
            object.component.split_once('/').map(|(namespace, name)| Key::new(namespace, name))?;
        let component = in_force.content.enabled(&key)?;
        let policy =
            input.map(|input| input.removal_of(&key)).unwrap_or_default().max(component.removal);
        let is_approved = in_force.doomed.iter().any(|doomed| doomed.object.uid == object.uid);
        let (release, installation) =
            (component.release.as_ref()?.target().clone(), component.installation()?);
        (policy.is_default() && object.uid.is_some() && !is_approved).then(|| Doomed {
            object: object.clone(),
            release,
            installation,
            is_uninstalled: false,
        })
    };
    let mut by_release = BTreeMap::<_, Vec<_>>::new();
    for doomed in kept.iter().filter_map(doomed) {
        by_release.entry(doomed.release.clone()).or_default().push(doomed);
    }
    by_release
}

impl Doomed {
    /// Whether the approval still holds once `next` is in force. It does for an uninstall that `next` does not take
    /// back. Any other object that is left waits for a new approval.
    pub(crate) fn outlasts(&self, next: &Content) -> bool {
        let has_the_workloads = match self.release.kind {
            Kind::HELM_RELEASE => {
                next.components.values().filter_map(|entry| entry.installation()).any(|new| {
                    (&new.name, &new.namespace)
                        == (&self.installation.name, &self.installation.namespace)
                })
            }
            _ => next.object(&self.release).is_some(),
        };
        self.is_uninstalled && !has_the_workloads
    }
}
