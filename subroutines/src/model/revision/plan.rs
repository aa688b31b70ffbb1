//! The difference between a revision and what is desired, and its id.

use std::fmt;

use crate::base::digest::Digest;
use crate::model::content::{Component, Content, Counts, PlatformSettings, Revision, Start};
use crate::model::kinds;
use crate::object::{Comparison, DesiredObject, Kind, ObjectRef, Ownership, Strictness};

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

impl Plan {
    /// From `base`, or from nothing on a first install, to `desired`.
    pub fn new(base: Option<&Revision>, desired: &Content) -> Self {
        Self::to(base, desired, desired.digest())
    }

    /// `end` stands for `desired` in the id.
    pub(super) fn to(base: Option<&Revision>, desired: &Content, end: Digest) -> Self {
        let Some(base) = base else { return Self::between(0, &Content::default(), desired, end) };
        let mut plan = Self::between(base.number, &base.content, desired, end);
        if base.lost_settings.is_some() {
            plan.settings = Some((base.content.settings.clone(), desired.settings.clone()));
        }
        plan
    }

    /// Whether the two have the same objects and settings.
    pub(crate) fn is_empty_between(before: &Content, desired: &Content) -> bool {
        Self::between(0, before, desired, desired.digest()).is_empty()
    }

    fn between(number: i64, before: &Content, desired: &Content, end: Digest) -> Self {
        let removed = objects_to_compare(before, desired)
            .filter(|old| desired.object(old.target()).is_none())
            .map(|old| (Some(old.clone()), None));
        let others = objects_to_compare(desired, before).filter_map(|new| {
            let Some(old) = before.object(new.target()) else {
                return Some((None, Some(new.clone())));
            };
            let key = &new.target().key;
            let is_own = new.target().kind != Kind::APP_PROJECT;
            let changed = match before.components.get(key).zip(desired.components.get(key)) {
                Some((from, to)) if is_own => change_of((from, old), (to, new)),
                _ => (!equivalent(old, new)).then(|| (old.clone(), new.clone())),
            };
            changed.map(|(old, new)| (Some(old), Some(new)))
        });
        let change = |(before, after): (Option<DesiredObject>, Option<DesiredObject>)| {
            Some(Change {
                target: before.as_ref().or(after.as_ref())?.target().clone(),
                before,
                after,
            })
        };
        let mut changes: Vec<Change> = removed.chain(others).filter_map(change).collect();
        changes.sort_by(|a, b| a.target.cmp(&b.target));

        let settings_differ = before.settings != desired.settings;
        Self {
            id: Start { number, content: before.digest() }.plan_id(end),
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
}

fn objects_to_compare<'a>(
    content: &'a Content,
    other: &'a Content,
) -> impl Iterator<Item = &'a DesiredObject> {
    content.not_shared_with(other).flat_map(|(_, it)| it.objects()).chain(&content.project)
}

impl Start {
    pub(super) fn plan_id(self, end: Digest) -> String {
        let ends = [&self.number.to_be_bytes()[..], &self.content.bytes(), &end.bytes()];
        format!("plan-{}", Digest::of_parts(ends).short())
    }
}

/// An object of a component before and after, if it changes. A release's supplements follow from its
/// values, so they show only if nothing else changes, or if the release before has them in it.
pub(crate) fn change_of(
    (from, old): (&Component, &DesiredObject),
    (to, new): (&Component, &DesiredObject),
) -> Option<(DesiredObject, DesiredObject)> {
    let supplemented = from.beside(old, (to, new));
    let are_shown = !new.target().kind.is_release() || old == new || from.supplements.is_none();
    (!equivalent(&supplemented.0, &supplemented.1))
        .then(|| if are_shown { supplemented } else { (old.clone(), new.clone()) })
}

/// Whether two objects mean the same. One that was read back from a cluster may be spelled otherwise.
pub(crate) fn equivalent(old: &DesiredObject, new: &DesiredObject) -> bool {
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
