//! The difference between a revision and what is desired, what that does to the platform, and its id.

use std::fmt;
use std::sync::Arc;

use platform_mesh_api::PlanStatus;

use super::changes::{change_of, changes_between};
use super::helm_storage::keep_storage_namespaces;
use super::impact::impacts;
use super::versions::version_changes;
use super::{Change, Impact, VersionChange};
use crate::base::Digest;
use crate::model::content::{
    Cause, Component, Content, Counts, PlatformSettings, RemovalPolicy, Revision, Start,
};
use crate::object::{DesiredObject, Key, Kind, ObjectRef};
use crate::settings::KcpSettings;

/// The status must fit in one object, however large the platform is.
const MAX_IMPACTS_IN_STATUS: usize = 200;

/// What must happen to get from a revision to the desired content.
#[derive(Clone, Debug)]
pub struct Plan {
    /// `plan-` and 12 hex digits. Only the start and the end enter the id, so an approval cannot
    /// change the id. The start's number enters too, so a used id cannot match a later plan.
    pub id: String,
    pub changes: Vec<Change>,
    /// The settings before and after, if they differ.
    pub settings: Option<(PlatformSettings, PlatformSettings)>,
    /// The changes that are more than an update.
    pub impacts: Vec<Impact>,
    /// The components whose `removal` changes, each with the old and the new policy.
    pub policies: Vec<(Key, RemovalPolicy, RemovalPolicy)>,
    /// The components that the plan touches, with their versions.
    pub versions: Vec<VersionChange>,
    /// What would be in force afterwards.
    pub(crate) content: Content,
    /// The digest of `content` that enters the id.
    pub(super) end: Digest,
}

impl Plan {
    /// The plan from `base`, or from nothing on a first install, to `desired`.
    pub fn new(base: Option<&Revision>, desired: &Content, flags: &KcpSettings) -> Self {
        let nothing = Content::default();
        let before = base.map_or(&nothing, |base| &base.content);
        // The storage namespaces follow from the start, so they need not enter the id.
        let end = with_new_supplements(desired.digest(), before, desired);
        let content =
            keep_storage_namespaces(before, without_unplanned_supplements(before, desired));
        let policy = |(key, new): (&Key, &Arc<Component>)| {
            let old = before.components.get(key).filter(|old| old.release.is_some())?;
            (new.release.is_some() && old.removal != new.removal)
                .then(|| (key.clone(), old.removal, new.removal))
        };
        let start = Start { number: base.map_or(0, |base| base.number), content: before.digest() };
        let changes = changes_between(before, &content);
        let has_new_settings = before.settings != content.settings
            || base.is_some_and(|base| base.lost_settings.is_some());
        Self {
            id: start.plan_id(end),
            versions: version_changes(&changes, before, &content),
            changes,
            settings: has_new_settings.then(|| (before.settings.clone(), content.settings.clone())),
            impacts: base.map(|base| impacts(base, &content, flags)).unwrap_or_default(),
            policies: content.not_shared_with(before).filter_map(policy).collect(),
            content,
            end,
        }
    }

    /// The empty plan from a revision to itself.
    pub(crate) fn none(revision: &Revision) -> Self {
        let plan = Self::new(Some(revision), &revision.content, &KcpSettings::default());
        Self { settings: None, impacts: Vec::new(), ..plan }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.settings.is_none() && self.policies.is_empty()
    }

    /// An object that the plan adds, as the operator will write it.
    pub fn as_created(&self, object: &DesiredObject) -> DesiredObject {
        self.content.as_created(object)
    }

    pub fn counts(&self) -> Counts {
        let add = self.changes.iter().filter(|change| change.before.is_none()).count();
        let remove = self.changes.iter().filter(|change| change.after.is_none()).count();
        Counts { add, change: self.changes.len() - add - remove, remove }
    }

    /// The impacts that `removal: Forbid` rules out. While such an impact exists, no approval counts.
    pub fn forbidden(&self) -> impl Iterator<Item = &Impact> {
        self.impacts.iter().filter(|impact| impact.is_forbidden)
    }

    /// The sources and releases that the plan adds. Someone else may have objects of these names.
    pub(crate) fn additions(&self) -> impl Iterator<Item = &ObjectRef> {
        let added = self.changes.iter().filter(|change| change.before.is_none());
        added.map(|change| &change.target).filter(|target| target.kind != Kind::APP_PROJECT)
    }

    /// The revision that would put the plan in force.
    pub(crate) fn draft(&self, cause: Cause) -> Revision {
        Revision {
            content: self.content.clone(),
            counts: self.counts(),
            cause,
            ..Revision::default()
        }
    }

    pub(crate) fn status(&self) -> PlanStatus {
        let Counts { add, change, remove } = self.counts();
        let [add, change, remove] = [add, change, remove].map(|n| n.try_into().unwrap_or(i64::MAX));
        let uninstalled = self.impacts.iter().filter(|impact| impact.uninstalls);
        PlanStatus {
            id: self.id.clone(),
            add,
            change,
            remove,
            removals: uninstalled.map(|impact| impact.object.key.to_string()).collect(),
            impacts: self.impacts.iter().take(MAX_IMPACTS_IN_STATUS).map(Impact::status).collect(),
        }
    }
}

/// `desired`, in which a component of version 0.1 gets no supplements until it changes.
/// Supplements could upgrade the component's release, and no plan would show that.
fn without_unplanned_supplements(before: &Content, desired: &Content) -> Content {
    let mut content = desired.clone();
    for (key, old) in before.not_shared_with(desired).filter(|(_, old)| old.supplements.is_none()) {
        if let Some(new) = content.components.get_mut(key)
            && new.supplements.is_some()
            && old.objects().eq(new.objects())
        {
            Arc::make_mut(new).supplements = None;
        }
    }
    content
}

/// `end`, and the supplements of the components in which only they change. Otherwise a tag that OCM
/// verifies with yet another digest would keep the plan's id.
fn with_new_supplements(end: Digest, before: &Content, desired: &Content) -> Digest {
    desired.not_shared_with(before).fold(end, |end, (key, new)| {
        let Some(old) = before.components.get(key) else { return end };
        let same = old.objects().zip(new.objects()).filter(|(before, after)| before == after);
        let changed = same.filter_map(|(before, after)| change_of((old, before), (new, after)));
        changed.fold(end, |end, (_, after)| Digest::of_parts([end.bytes(), after.digest().bytes()]))
    })
}

impl Start {
    pub(super) fn plan_id(self, end: Digest) -> String {
        let ends = [&self.number.to_be_bytes()[..], &self.content.bytes(), &end.bytes()];
        format!("plan-{}", Digest::of_parts(ends).short())
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to add, {} to change, {} to remove", self.add, self.change, self.remove)
    }
}
