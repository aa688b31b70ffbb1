//! The releases that a plan changes, whole and as they are written, so that a command can render them.

use std::collections::BTreeSet;

use platform_mesh_api::{ImpactType, RolloutState};
use serde_json::Value;

use super::{Impact, Plan};
use crate::model::content::{Content, Revision};
use crate::model::guard::{ObjectNames, ObjectRecord, Protection, patches};
use crate::model::inventory::{GroupKind, Installer};
use crate::object::{DesiredObject, Key, Kind, Live};

pub struct ReleaseChange {
    pub component: Key,
    pub before: Option<WrittenRelease>,
    pub after: Option<WrittenRelease>,
    pub succession: Succession,
    protection: Protection,
    claim_owners: ObjectNames,
}

/// A HelmRelease, a Kustomization or an Application.
pub struct WrittenRelease {
    pub release: DesiredObject,
    /// The `spec` of `release`, unpacked once.
    pub spec: Value,
    pub source: Option<DesiredObject>,
    /// The name that Helm is given.
    pub name: String,
    /// The namespace of the objects that name none.
    pub namespace: String,
    pub cluster: WorkloadCluster,
    protection: Protection,
}

pub enum WorkloadCluster {
    /// The cluster that Flux or Argo CD runs in.
    Own,
    /// The cluster in the kubeconfig of the Secret with this name.
    Kubeconfig(String),
    /// Another destination of Argo CD.
    Unknown,
}

/// What becomes of the objects of the release before the plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Succession {
    /// The release after the plan goes on with the objects, and drops those that it lacks.
    Upgrade,
    Uninstall,
    LeftRunning,
}

impl Plan {
    /// The releases that the plan from `base` changes, those that still wait for their turn, and the other releases
    /// that are `also` wanted. A release and its successor are one change.
    pub fn release_changes(
        &self,
        base: Option<&Revision>,
        also: Option<&dyn Fn(&DesiredObject) -> bool>,
    ) -> Vec<ReleaseChange> {
        let planned = self.changes.iter().filter(|it| it.target.kind != Kind::APP_PROJECT);
        let mut keys = BTreeSet::from_iter(planned.map(|change| &change.target.key));
        // A change may be what lets a halted rollout go on.
        let members = base.filter(|_| !keys.is_empty()).into_iter().flat_map(Revision::members);
        keys.extend(
            members.filter(|(.., state)| *state == RolloutState::Waiting).map(|(key, ..)| key),
        );
        let start = base.map(|base| base.given_where(|key| keys.contains(key)));
        let (before, after) = (start.as_ref().map(|start| &start.content), &self.content);
        if let Some(also) = also {
            let wanted =
                after.components.iter().filter(|(_, it)| it.release.as_ref().is_some_and(also));
            keys.extend(wanted.map(|(key, _)| key));
        }
        let impacts = || {
            self.impacts
                .iter()
                .filter(|it| it.object.kind.is_release() && it.type_ != ImpactType::Deletion)
        };
        let moves = Vec::from_iter(
            impacts().filter_map(|it| Some((&it.object.key, &it.successor.as_ref()?.key))),
        );
        let change = |key: &Key| {
            let old_key = moves.iter().find(|(_, new)| *new == key).map_or(key, |(old, _)| old);
            let old = before.and_then(|content| WrittenRelease::of(content, old_key));
            let new = WrittenRelease::of(after, key);
            let impact = impacts().find(|impact| impact.object.key == *old_key);
            let protection = after
                .enabled(key)
                .or(before.and_then(|content| content.enabled(old_key)))?
                .protect
                .clone();
            (old.is_some() || new.is_some()).then(|| ReleaseChange {
                component: key.clone(),
                succession: impact
                    .map_or(Succession::Upgrade, |impact| succession(impact, before, after)),
                before: old,
                after: new,
                protection,
                claim_owners: ObjectNames::new(),
            })
        };
        keys.into_iter()
            .filter(|key| moves.iter().all(|(old, new)| old != key || new == key))
            .filter_map(change)
            .collect()
    }
}

fn succession(impact: &Impact, before: Option<&Content>, after: &Content) -> Succession {
    let installation = |content: &Content| content.enabled(&impact.object.key)?.installation();
    let is_relocated = || {
        let both = before.and_then(installation).zip(installation(after));
        both.is_some_and(|(old, new)| old.reason_to_relocate(&new).is_some())
    };
    match impact.type_ {
        // Another chart, and any reinstall under Argo CD, deletes only the objects that the new release lacks.
        ImpactType::Reinstall if impact.object.kind != Kind::HELM_RELEASE || !is_relocated() => {
            Succession::Upgrade
        }
        _ if impact.uninstalls => Succession::Uninstall,
        _ if impact.is_handover => Succession::Upgrade,
        _ => Succession::LeftRunning,
    }
}

impl WrittenRelease {
    /// `None` for a Module, which installs no objects.
    fn of(content: &Content, key: &Key) -> Option<Self> {
        let component = content.enabled(key)?;
        let release =
            component.release.as_ref().filter(|it| Installer::of(it.target().kind).is_some())?;
        let installation = component.installation()?;
        let cluster = match installation.kubeconfig.split('/').nth(1) {
            Some(secret) => WorkloadCluster::Kubeconfig(secret.into()),
            None if installation.is_remote => WorkloadCluster::Unknown,
            None => WorkloadCluster::Own,
        };
        let release = content.as_created(release);
        Some(Self {
            spec: release.value()["spec"].take(),
            release,
            source: component.source.as_ref().map(|source| content.as_created(source)),
            name: installation.name,
            namespace: installation.namespace,
            cluster,
            protection: component.protect.clone(),
        })
    }

    /// Whether an entry of a HelmRelease's `postRenderers` is the guard's, which is the last and only adds
    /// [`guard_annotations`](Self::guard_annotations). A command can add those faster than it can start Kustomize.
    pub fn is_guard(post_renderer: &Value) -> bool {
        patches::is_ours(post_renderer)
    }

    pub fn guard_annotations(
        &self,
        (group, kind): (&str, &str),
        object: &Value,
    ) -> Vec<(&'static str, &'static str)> {
        let is_guarded = self.release.target().kind == Kind::HELM_RELEASE
            && self.protection.covers(&GroupKind::new(kind, group));
        if is_guarded { patches::annotations_for(object) } else { Vec::new() }
    }
}

impl ReleaseChange {
    /// Whether the kind is guarded unless `protect` takes it off.
    pub fn holds_data(group: &str, kind: &str) -> bool {
        Protection::default().covers(&GroupKind::new(kind, group))
    }

    pub fn guards(&self, group: &str, kind: &str, name: &str) -> bool {
        let kind = GroupKind::new(kind, group);
        self.protection.covers(&kind)
            || (!self.protection.lifts(&kind) && self.claim_owners.contains(&(kind, name.into())))
    }

    /// Learns from the `live` release which of its objects are guarded because they own claims.
    pub fn note_claim_owners(&mut self, live: &Live) {
        self.claim_owners = ObjectRecord::CLAIM_OWNERS.of(live);
    }

    /// A change without releases, for a caller that has the objects from elsewhere.
    pub fn bare(component: Key, succession: Succession) -> Self {
        let (protection, claim_owners) = Default::default();
        Self { component, before: None, after: None, succession, protection, claim_owners }
    }
}
