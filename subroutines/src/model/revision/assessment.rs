//! A plan, together with what it does to the running platform.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use platform_mesh_api::{ImpactType, PlanStatus};

use super::helm_storage::{keep_storage_namespaces, set_storage_namespace};
use super::impact::{Impact, impacts, revocations};
use super::versions::{VersionChange, version_changes};
use super::{Plan, change_of};
use crate::base::digest::Digest;
use crate::model::argo::project::widened_project;
use crate::model::content::{Component, Content, Counts, RemovalPolicy, Revision};
use crate::model::release;
use crate::object::{DesiredObject, Key, Kind, ObjectRef};
use crate::settings::KcpSettings;

/// The status must fit in one object, however large the platform is.
const MAX_IMPACTS_IN_STATUS: usize = 200;

/// The whole change from a revision to some content.
#[derive(Clone, Debug)]
pub struct Assessment {
    /// The objects and settings that change.
    pub plan: Plan,
    /// The changes that are more than an update.
    pub impacts: Vec<Impact>,
    /// The components whose `removal` changes, with what it was and what it becomes.
    pub policies: Vec<(Key, RemovalPolicy, RemovalPolicy)>,
    /// The components that it touches, with their versions.
    pub versions: Vec<VersionChange>,
    /// What would be in force afterwards.
    pub(crate) content: Content,
    /// What the plan's id knows of that.
    pub(super) end: Digest,
}

impl Assessment {
    /// An object that the plan adds, as the operator will write it.
    pub fn as_created(&self, object: &DesiredObject) -> DesiredObject {
        self.content.as_created(object)
    }

    /// From `base`, or from nothing on a first install, to `desired`.
    pub fn new(base: Option<&Revision>, desired: &Content, flags: &KcpSettings) -> Self {
        // The storage namespaces follow from the start, so they need not enter the id.
        let end = desired.digest();
        let Some(base) = base else {
            let (plan, content) = (Plan::to(None, desired, end), desired.clone());
            let versions = version_changes(&plan, None, &content);
            return Self {
                plan,
                impacts: Vec::new(),
                policies: Vec::new(),
                versions,
                content,
                end,
            };
        };
        let end = with_new_supplements(end, &base.content, desired);
        let content = keep_storage_namespaces(
            &base.content,
            without_unplanned_supplements(&base.content, desired),
        );
        let policy = |(key, new): (&Key, &Arc<Component>)| {
            let old = base.content.components.get(key).filter(|old| old.release.is_some())?;
            (new.release.is_some() && old.removal != new.removal)
                .then(|| (key.clone(), old.removal, new.removal))
        };
        let plan = Plan::to(Some(base), &content, end);
        Self {
            versions: version_changes(&plan, Some(&base.content), &content),
            plan,
            impacts: impacts(base, &content, flags),
            policies: content.not_shared_with(&base.content).filter_map(policy).collect(),
            content,
            end,
        }
    }

    /// From a revision to itself.
    pub(crate) fn none(revision: &Revision) -> Self {
        let (content, end) = (revision.content.clone(), revision.content.digest());
        let plan = Plan { settings: None, ..Plan::to(Some(revision), &content, end) };
        Self { plan, impacts: Vec::new(), policies: Vec::new(), versions: Vec::new(), content, end }
    }

    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.plan.is_empty() && self.policies.is_empty()
    }

    /// The impacts that `removal: Forbid` rules out. While there is one, no approval counts.
    pub fn forbidden(&self) -> impl Iterator<Item = &Impact> {
        self.impacts.iter().filter(|impact| impact.is_forbidden)
    }

    /// The sources and releases that it adds. Someone else may have objects of these names.
    pub fn additions(&self) -> impl Iterator<Item = &ObjectRef> {
        let added = self.plan.changes.iter().filter(|change| change.before.is_none());
        added.map(|change| &change.target).filter(|target| target.kind != Kind::APP_PROJECT)
    }

    pub(crate) fn status(&self) -> PlanStatus {
        let Counts { add, change, remove } = self.plan.counts();
        let [add, change, remove] = [add, change, remove].map(|n| n.try_into().unwrap_or(i64::MAX));
        let uninstalled = self.impacts.iter().filter(|impact| impact.uninstalls);
        PlanStatus {
            id: self.plan.id.clone(),
            add,
            change,
            remove,
            removals: uninstalled.map(|impact| impact.object.key.to_string()).collect(),
            impacts: self.impacts.iter().take(MAX_IMPACTS_IN_STATUS).map(Impact::status).collect(),
        }
    }

    /// Only its updates: whatever has an impact stays as it is in `base`.
    pub(crate) fn updates_only(&self, base: &Revision, flags: &KcpSettings) -> Self {
        let releases = self.impacts.iter().filter(|it| it.type_ != ImpactType::Revocation);
        let keys = releases.map(|impact| impact.object.key.clone()).collect();
        let mut rest = self.content_without(Some(base), keys);

        let (old, is_revoking) = (&base.content.settings, |it: &Content| {
            !revocations(base, &it.settings, flags).is_empty()
        });
        if is_revoking(&rest) {
            rest.settings.kcp.provider_connections = old.kcp.provider_connections.clone();
            rest.settings.kcp.extra_provider_connections =
                old.kcp.extra_provider_connections.clone();
        }
        // A feature toggle can bring a connection too.
        if is_revoking(&rest) {
            rest.settings.feature_toggles = old.feature_toggles.clone();
        }
        if base.lost_settings.is_none() {
            return Self::new(Some(base), &rest, flags);
        }
        // Lost settings are replaced whole or not at all.
        rest.settings = old.clone();
        Self::new(Some(&Revision { lost_settings: None, ..base.clone() }), &rest, flags)
    }

    /// The same change, except that these components stay as they are in `base`, or stay out.
    pub(crate) fn without(
        &self,
        base: Option<&Revision>,
        components: &BTreeSet<Key>,
        flags: &KcpSettings,
    ) -> Self {
        Self::new(base, &self.content_without(base, components.clone()), flags)
    }

    /// The same change, in which these new releases go on with Helm's records in these namespaces.
    pub(crate) fn storing_in(mut self, namespaces: &BTreeMap<Key, String>) -> Self {
        for (key, namespace) in namespaces {
            set_storage_namespace(&mut self.content, key, namespace);
        }
        for change in self.plan.changes.iter_mut().filter(|change| change.before.is_none()) {
            change.after = self.content.object(&change.target).cloned();
        }
        self
    }

    /// Adds the impacts on releases that it adds and that exist already, each with its cause.
    pub(crate) fn reinstalling(mut self, releases: &BTreeMap<ObjectRef, String>) -> Self {
        for (release, cause) in releases {
            if let Some(new) =
                self.content.object(release).and(self.content.components.get(&release.key))
            {
                self.impacts.push(Impact::reinstall(release, cause.clone(), new.removal));
            }
        }
        self
    }

    fn content_without(&self, base: Option<&Revision>, mut held: BTreeSet<Key>) -> Content {
        // Half a move would be a removal, or a second release for the same workloads.
        for impact in &self.impacts {
            let is_added = |new: &&ObjectRef| self.additions().any(|added| added == *new);
            if let Some(new) = impact.successor.as_ref().filter(is_added)
                && (held.contains(&impact.object.key) || held.contains(&new.key))
            {
                held.extend([impact.object.key.clone(), new.key.clone()]);
            }
        }
        let mut rest = self.content.clone();
        rest.components.retain(|key, _| !held.contains(key));
        let Some(before) = base.map(|base| &base.content) else { return rest };

        for (key, new) in &mut rest.components {
            let Some(old) = before.components.get(key) else { continue };
            if old.depends_on.iter().any(|it| held.contains(it) && !new.depends_on.contains(it)) {
                keep_dependencies(old, Arc::make_mut(new));
            }
        }
        let kept = held.iter().filter_map(|key| before.components.get_key_value(key));
        rest.components.extend(kept.map(|(key, entry)| (key.clone(), entry.clone())));
        rest.project = widened_project(self.content.project.as_ref(), before.project.as_ref());
        rest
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

/// A dependency is cut when it goes, and not before.
fn keep_dependencies(old: &Component, new: &mut Component) {
    let Some((before, after)) = old.release.as_ref().zip(new.release.as_ref()) else { return };
    if let Some((map, key)) = release::find(before.target().kind).and_then(|kind| kind.order_field)
    {
        let value = before.value().pointer(map).and_then(|map| map.get(key)).cloned();
        new.release = Some(after.with_field(map, key, value));
    }
    (new.depends_on, new.install_after, new.wave) =
        (old.depends_on.clone(), old.install_after.clone(), old.wave);
}
