//! The objects in which two contents differ.

use crate::model::content::{Component, Content};
use crate::model::kinds;
use crate::object::{Comparison, DesiredObject, Kind, ObjectRef, Ownership, Strictness};

#[derive(Clone, Debug)]
pub struct Change {
    pub target: ObjectRef,
    /// `None` if the object is added.
    pub before: Option<DesiredObject>,
    /// `None` if the object is removed.
    pub after: Option<DesiredObject>,
}

/// The changes are sorted by kind, namespace and name.
pub(super) fn changes_between(before: &Content, desired: &Content) -> Vec<Change> {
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
        Some(Change { target: before.as_ref().or(after.as_ref())?.target().clone(), before, after })
    };
    let mut changes: Vec<Change> = removed.chain(others).filter_map(change).collect();
    changes.sort_by(|a, b| a.target.cmp(&b.target));
    changes
}

/// Whether the two contents have the same objects and settings.
pub(crate) fn have_same_effect(before: &Content, desired: &Content) -> bool {
    before.settings == desired.settings && changes_between(before, desired).is_empty()
}

/// Whether the two entries of a component have the same source and the same release.
pub(crate) fn has_same_objects(old: &Component, new: &Component) -> bool {
    std::ptr::eq(old, new)
        || (old.objects().count() == new.objects().count()
            && old.objects().zip(new.objects()).all(|(before, after)| {
                before.target() == after.target()
                    && change_of((old, before), (new, after)).is_none()
            }))
}

fn objects_to_compare<'a>(
    content: &'a Content,
    other: &'a Content,
) -> impl Iterator<Item = &'a DesiredObject> {
    content.not_shared_with(other).flat_map(|(_, c)| c.objects()).chain(&content.project)
}

/// An object of a component before and after, if it changes. A release's supplements follow from its values,
/// so they show only if nothing else changes, or if the release before contains them.
pub(crate) fn change_of(
    (from, old): (&Component, &DesiredObject),
    (to, new): (&Component, &DesiredObject),
) -> Option<(DesiredObject, DesiredObject)> {
    let supplemented = from.beside(old, (to, new));
    let are_shown = !new.target().kind.is_release() || old == new || from.supplements.is_none();
    (!equivalent(&supplemented.0, &supplemented.1))
        .then(|| if are_shown { supplemented } else { (old.clone(), new.clone()) })
}

/// Whether two objects mean the same. An object read back from a cluster may be spelled otherwise.
pub(crate) fn equivalent(old: &DesiredObject, new: &DesiredObject) -> bool {
    old == new || {
        let (old_value, new_value) = (old.value(), new.value());
        let comparison = Comparison::new(kinds::rules(new.target().kind), Strictness::Exact);
        comparison.differences(&new_value, &old_value, &Ownership::all_ours()).is_empty()
    }
}
