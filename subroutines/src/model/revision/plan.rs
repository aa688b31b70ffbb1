//! The difference between a revision and what is desired, and its id.

use std::fmt;

use platform_mesh_api::PlanStatus;

use crate::base::digest::Digest;
use crate::model::content::{Content, Counts, PlatformSettings, Revision, Start};
use crate::model::{kinds, release};
use crate::object::{Comparison, DesiredObject, Key, ObjectRef, Ownership, Strictness};

/// What must happen to get from a revision to some content.
#[derive(Clone, Debug)]
pub struct Plan {
    /// `plan-` and 12 hex digits. Only the start and the end enter it, so approving a plan cannot
    /// change it; and the start's number does, so a used id cannot match a later plan.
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
    pub before: Option<DesiredObject>,
    /// `None` if it is removed.
    pub after: Option<DesiredObject>,
}

impl Change {
    /// Whether it changes which installation a release stands for. Flux or Argo CD then removes
    /// the old one and makes a new one.
    pub fn changes_identity(&self) -> bool {
        let (Some(release), Some(before), Some(after)) =
            (release::find(self.target.kind), &self.before, &self.after)
        else {
            return false;
        };
        let (before, after) = (before.value(), after.value());
        release.identity.iter().any(|field| before.pointer(field) != after.pointer(field))
    }
}

impl Plan {
    /// From `base`, or from nothing on a first install, to `desired`.
    pub fn new(base: Option<&Revision>, desired: &Content) -> Self {
        let nothing = Content::default();
        let (number, before) = base.map_or((0, &nothing), |base| (base.number, &base.content));
        Self::between(number, before, desired)
    }

    pub(crate) fn between(number: i64, before: &Content, desired: &Content) -> Self {
        let removed = before.objects().filter(|old| desired.object(old.target()).is_none());
        let removed = removed.map(|old| (old.target(), Some(old), None));
        let others =
            desired.objects().map(|new| (new.target(), before.object(new.target()), Some(new)));
        let mut changes: Vec<Change> = (removed.chain(others))
            .filter(|(_, old, new)| !old.zip(*new).is_some_and(|(old, new)| equivalent(old, new)))
            .map(|(target, old, new)| Change {
                target: target.clone(),
                before: old.cloned(),
                after: new.cloned(),
            })
            .collect();
        changes.sort_by(|a, b| a.target.cmp(&b.target));

        let settings_differ = before.settings != desired.settings;
        Self {
            id: Start { number, content: before.digest() }.plan_id(desired),
            changes,
            settings: settings_differ.then(|| (before.settings.clone(), desired.settings.clone())),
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
    pub(super) fn plan_id(self, desired: &Content) -> String {
        let ends =
            [&self.number.to_be_bytes()[..], &self.content.bytes(), &desired.digest().bytes()];
        format!("plan-{}", Digest::of_parts(ends).short())
    }
}

/// Whether two objects mean the same. One that was read back from a cluster may be spelled otherwise.
pub(super) fn equivalent(old: &DesiredObject, new: &DesiredObject) -> bool {
    old == new || {
        let (old_value, new_value) = (old.value(), new.value());
        let comparison = Comparison::new(kinds::rules(new.target().kind), Strictness::Exact);
        comparison.differences(&new_value, &old_value, &Ownership::all_ours()).is_empty()
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to add, {} to change, {} to remove", self.add, self.change, self.remove)
    }
}
