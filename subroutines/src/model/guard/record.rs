//! Lists of a release's objects, which the operator keeps in annotations of that release. A list only grows.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::model::flux::{CLAIM_OWNERS, RETAINS_CLAIMS};
use crate::model::inventory::GroupKind;
use crate::object::{ControllerRequest, Live, annotate_operations};

const MAX_OBJECTS: usize = 100;

/// Each object by its kind and its name.
pub(crate) type ObjectNames = BTreeSet<(GroupKind, String)>;

/// The annotation that holds a list.
#[derive(Clone, Copy)]
pub(crate) struct ObjectRecord(&'static str);

impl ObjectRecord {
    pub const CLAIM_OWNERS: Self = Self(CLAIM_OWNERS);
    pub const RETAINS_CLAIMS: Self = Self(RETAINS_CLAIMS);

    pub fn of(self, release: &Live) -> ObjectNames {
        let entries = release.annotation(self.0).into_iter().flat_map(|list| list.split(','));
        let is_plain =
            |entry: &&str| entry.chars().all(|c| c.is_ascii_alphanumeric() || "./-".contains(c));
        entries
            .filter(is_plain)
            .filter_map(|entry| entry.split_once('/'))
            .map(|(kind, name)| (kind.to_owned().into(), name.into()))
            .collect()
    }

    /// Adds the `found` objects to the release's list, unless the list has them.
    pub fn request(self, release: &Live, found: &ObjectNames) -> Option<ControllerRequest> {
        let known = self.of(release);
        let all = known.iter().chain(found.difference(&known)).take(MAX_OBJECTS);
        let list = all.map(|(kind, name)| format!("{kind}/{name}")).join(",");
        (known.len() < MAX_OBJECTS && !found.is_subset(&known)).then(|| ControllerRequest {
            field: "metadata.annotations".into(),
            operations: annotate_operations(release.has_annotations(), self.0, &list),
        })
    }
}
