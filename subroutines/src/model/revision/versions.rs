//! The versions that a plan goes from and to.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Change;
use crate::model::content::{Component, Content};
use crate::model::ocm::Artifact;
use crate::object::Key;

/// The chart of a component that a plan touches, or one of its images that changes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct VersionChange {
    pub component: Key,
    /// For an image: the image's Resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Key>,
    /// `None` if the chart or image is added.
    pub from: Option<String>,
    /// `None` if the chart or image is removed.
    pub to: Option<String>,
}

pub(super) fn version_changes(
    objects: &[Change],
    before: &Content,
    after: &Content,
) -> Vec<VersionChange> {
    let touched: BTreeSet<&Key> = objects.iter().map(|change| &change.target.key).collect();
    let mut changes = Vec::new();
    for key in touched {
        let [old, new] = [before, after]
            .map(|content| content.components.get(key).filter(|c| !c.is_disabled).map(|c| &**c));
        if old.is_none() && new.is_none() {
            continue;
        }
        let [from, to] = [old, new].map(|component| component.map(|c| c.version.clone()));
        changes.push(VersionChange { component: key.clone(), image: None, from, to });

        // A component that was read back from the cluster does not know its images.
        let Some((old, new)) = old.zip(new).filter(|(old, _)| !old.artifacts.is_empty()) else {
            continue;
        };
        for resource in old.artifacts.keys().chain(new.artifacts.keys()).collect::<BTreeSet<_>>() {
            let [from, to] = [old, new].map(|component| image_tag(component, resource));
            if from != to {
                changes.push(VersionChange {
                    component: key.clone(),
                    image: Some(resource.clone()),
                    from,
                    to,
                });
            }
        }
    }
    changes
}

fn image_tag(component: &Component, resource: &Key) -> Option<String> {
    match &component.artifacts.get(resource)?.artifact {
        Artifact::Image { tag, .. } => Some(tag.clone()),
        _ => None,
    }
}
