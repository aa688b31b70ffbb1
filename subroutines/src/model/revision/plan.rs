//! The difference between a revision and what is desired, what that does to the platform, and its id.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use platform_mesh_api::{GuardedObject, ImpactType, PlanStatus, RolloutState};
use serde_json::{Value, json};

use super::changes::{change_of, changes_between, has_same_objects};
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
    pub safeguards: Vec<SafeguardChange>,
    /// The components that the plan touches, with their versions.
    pub versions: Vec<VersionChange>,
    /// The components whose change has yet to reach them, and is taken back.
    pub withdrawn: Vec<Key>,
    /// What would be in force afterwards.
    pub(crate) content: Content,
    /// The digest of `content` that enters the id.
    pub(super) end: Digest,
}

/// A change of a component's `protect` or `automaticRollback`, which shows in no object.
#[derive(Clone, Debug)]
pub struct SafeguardChange {
    pub component: Key,
    pub key: &'static str,
    pub before: Value,
    pub after: Value,
}

impl Plan {
    /// The plan from `base`, or from nothing on a first install, to `desired`. A component that waits for its
    /// turn and is to get something else starts from what it was last given.
    pub fn new(base: Option<&Revision>, desired: &Content, flags: &KcpSettings) -> Self {
        let nothing = Revision::default();
        let (asked, is_first) = (base.unwrap_or(&nothing), base.is_none());
        // The storage namespaces follow from the start, so they need not enter the id.
        let mut end = with_new_supplements(desired.digest(), &asked.content, desired);
        let mut content = following(&asked.content, desired);
        let differs =
            |from: &Content, to: &Content, key: &Key| match (from.enabled(key), to.enabled(key)) {
                (Some(old), Some(new)) => !has_same_objects(old, new),
                (old, new) => old.is_some() != new.is_some(),
            };
        let impacts_from = |start: &Revision, content: &Content| {
            if is_first { Vec::new() } else { impacts(start, content, flags) }
        };

        let mut found = impacts_from(asked, &content);
        let (mut start, mut withdrawn) =
            (asked.given_where(|key| differs(&asked.content, &content, key)), Vec::new());
        if let Cow::Owned(given) = &mut start {
            given.content.project.clone_from(&asked.content.project);
            content = following(&given.content, &content);
            let waiting = asked
                .members()
                .filter(|(_, _, state)| *state == RolloutState::Waiting)
                .map(|(key, ..)| key);
            withdrawn.extend(
                waiting
                    .filter(|key| {
                        differs(&asked.content, &content, key)
                            && !differs(&given.content, &content, key)
                    })
                    .cloned(),
            );
            // The id stays while the rollout goes on, unless a step changes what the plan would destroy.
            let real = impacts_from(given, &content);
            if real != found {
                end = Digest::of_parts([&end.bytes()[..], real.iter().join("\n").as_bytes()]);
            }
            found = real;
        }

        let before = &start.content;
        let policy = |(key, new): (&Key, &Arc<Component>)| {
            let old = before.components.get(key).filter(|old| old.release.is_some())?;
            (new.release.is_some() && old.removal != new.removal)
                .then(|| (key.clone(), old.removal, new.removal))
        };
        let changes = changes_between(before, &content);
        let has_new_settings = before.settings != content.settings || asked.lost_settings.is_some();
        Self {
            id: Start { number: asked.number, content: asked.content.digest() }.plan_id(end),
            versions: version_changes(&changes, before, &content),
            changes,
            settings: has_new_settings.then(|| (before.settings.clone(), content.settings.clone())),
            impacts: found,
            policies: content.not_shared_with(before).filter_map(policy).collect(),
            safeguards: safeguard_changes(before, &content),
            withdrawn,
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
        self.changes.is_empty()
            && self.settings.is_none()
            && self.policies.is_empty()
            && self.safeguards.is_empty()
            && self.dropped_objects().next().is_none()
    }

    /// An object that the plan adds, as the operator will write it.
    pub fn as_created(&self, object: &DesiredObject) -> DesiredObject {
        self.content.as_created(object)
    }

    pub fn counts(&self) -> Counts {
        let add = self.changes.iter().filter(|change| change.before.is_none()).count();
        let remove = self.changes.iter().filter(|change| change.after.is_none()).count();
        Counts {
            add,
            change: self.changes.len() - add - remove,
            remove: remove + self.dropped_objects().count(),
        }
    }

    /// The objects that their releases have dropped, and that the plan deletes.
    pub fn dropped_objects(&self) -> impl Iterator<Item = &GuardedObject> {
        self.impacts
            .iter()
            .filter(|impact| impact.type_ == ImpactType::Deletion)
            .flat_map(Impact::deleted_objects)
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
            doomed: self
                .impacts
                .iter()
                .flat_map(|impact| &impact.doomed)
                .filter(|doomed| doomed.object.uid.is_some())
                .cloned()
                .collect(),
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
            outputs: Vec::new(),
        }
    }
}

fn safeguard_changes(before: &Content, after: &Content) -> Vec<SafeguardChange> {
    let mut changes = Vec::new();
    for (component, new) in after.not_shared_with(before).filter(|(_, new)| new.release.is_some()) {
        let Some(old) = before.enabled(component) else { continue };
        let mut add = |key, before, after| {
            changes.push(SafeguardChange { component: component.clone(), key, before, after });
        };
        if old.protect != new.protect {
            add("protect", json!(old.protect), json!(new.protect));
        }
        if old.never_goes_back != new.never_goes_back {
            add("automaticRollback", json!(!old.never_goes_back), json!(!new.never_goes_back));
        }
    }
    changes
}

/// `desired`, with what each component keeps from its entry in `before`.
fn following(before: &Content, desired: &Content) -> Content {
    keep_storage_namespaces(before, without_unplanned_supplements(before, desired))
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
