//! The difference between a revision and what is wanted, and its id.

use std::fmt;

use platform_mesh_api::PlanStatus;

use super::{Content, Counts, PlatformSettings, Revision, Start};
use crate::digest::Digest;
use crate::object::{Comparison, Key, Object, ObjectRef, Ownership, Strictness};

/// What must happen to get from a revision to some content.
#[derive(Clone, Debug)]
pub struct Plan {
    /// `plan-` and 12 hex digits. Only the start and the end enter it, so approving a plan cannot
    /// change it; and the start's number does, so a spent approval never fits again.
    pub id: String,
    /// By kind, namespace and name.
    pub changes: Vec<Change>,
    /// The settings before and after, if they differ.
    pub settings: Option<(PlatformSettings, PlatformSettings)>,
}

/// What happens to one object.
#[derive(Clone, Debug)]
pub struct Change {
    /// The object.
    pub target: ObjectRef,
    /// `None` if it is added.
    pub before: Option<Object>,
    /// `None` if it is removed.
    pub after: Option<Object>,
}

impl Plan {
    /// From `base`, or from nothing on a first install, to `wanted`.
    pub fn new(base: Option<&Revision>, wanted: &Content) -> Self {
        let nothing = Content::default();
        let (number, before) = base.map_or((0, &nothing), |base| (base.number, &base.content));
        Self::between(number, before, wanted)
    }

    pub(crate) fn between(number: i64, before: &Content, wanted: &Content) -> Self {
        let removed = before.objects().filter(|old| wanted.object(old.target()).is_none());
        let removed = removed.map(|old| (old.target(), Some(old), None));
        let others =
            wanted.objects().map(|new| (new.target(), before.object(new.target()), Some(new)));
        let mut changes: Vec<Change> = (removed.chain(others))
            .filter(|(_, old, new)| !old.zip(*new).is_some_and(|(old, new)| equivalent(old, new)))
            .map(|(target, old, new)| Change {
                target: target.clone(),
                before: old.cloned(),
                after: new.cloned(),
            })
            .collect();
        changes.sort_by(|a, b| a.target.cmp(&b.target));

        let settings_differ = before.settings != wanted.settings;
        Self {
            id: Start { number, content: before.digest() }.plan_id(wanted),
            changes,
            settings: settings_differ.then(|| (before.settings.clone(), wanted.settings.clone())),
        }
    }

    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.settings.is_none()
    }

    /// How many objects it touches.
    pub fn counts(&self) -> Counts {
        let add = self.changes.iter().filter(|change| change.before.is_none()).count();
        let remove = self.changes.iter().filter(|change| change.after.is_none()).count();
        Counts { add, change: self.changes.len() - add - remove, remove }
    }

    /// The releases that it uninstalls.
    pub(crate) fn removed_releases(&self) -> impl Iterator<Item = &Key> {
        let removals = self.changes.iter().filter(|change| change.after.is_none());
        removals.filter(|change| change.target.kind.is_release()).map(|change| &change.target.key)
    }

    pub(crate) fn status(&self) -> PlanStatus {
        let Counts { add, change, remove } = self.counts();
        let [add, change, remove] = [add, change, remove].map(|n| n.try_into().unwrap_or(i64::MAX));
        let removals = self.removed_releases().map(Key::to_string).collect();
        PlanStatus { id: self.id.clone(), add, change, remove, removals }
    }
}

impl Start {
    pub(super) fn plan_id(self, wanted: &Content) -> String {
        let ends =
            [&self.number.to_be_bytes()[..], &self.content.bytes(), &wanted.digest().bytes()];
        format!("plan-{}", Digest::of_parts(ends).short())
    }
}

/// Whether two wishes make the same object. One read back from a cluster may be spelled otherwise.
pub(super) fn equivalent(old: &Object, new: &Object) -> bool {
    old == new || {
        let (old_value, new_value) = (old.value(), new.value());
        let comparison = Comparison::new(new.target().kind, Strictness::Exact);
        comparison.differences(&new_value, &old_value, &Ownership::all_ours()).is_empty()
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to add, {} to change, {} to remove", self.add, self.change, self.remove)
    }
}
