//! Plans that follow from another plan: a part of it, or the same plan on a cluster that has some of its objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use platform_mesh_api::ImpactType;

use super::helm_storage::set_storage_namespace;
use super::impact::revocations;
use super::{Impact, Plan};
use crate::base::Digest;
use crate::model::argo::project::widened_project;
use crate::model::content::{Component, Content, Doomed, Revision, Start};
use crate::model::release;
use crate::object::{Key, ObjectRef};
use crate::settings::KcpSettings;

impl Plan {
    /// Only the updates: whatever has an impact stays as it is in `base`.
    pub(crate) fn updates_only(&self, base: &Revision, flags: &KcpSettings) -> Self {
        let releases = self.impacts.iter().filter(|i| i.type_ != ImpactType::Revocation);
        let keys = releases.map(|impact| impact.object.key.clone()).collect();
        let mut rest = self.content_without(Some(base), keys);

        let old = &base.content.settings;
        let is_revoking = |next: &Content| !revocations(base, &next.settings, flags).is_empty();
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

    /// The same plan, except that these components stay as they are in `base`, or stay out.
    pub(crate) fn without(
        &self,
        base: Option<&Revision>,
        components: &BTreeSet<Key>,
        flags: &KcpSettings,
    ) -> Self {
        Self::new(base, &self.content_without(base, components.clone()), flags)
    }

    /// The same plan, in which these new releases go on with Helm's records in these namespaces.
    pub(crate) fn storing_in(mut self, namespaces: &BTreeMap<Key, String>) -> Self {
        for (key, namespace) in namespaces {
            set_storage_namespace(&mut self.content, key, namespace);
        }
        for change in self.changes.iter_mut().filter(|change| change.before.is_none()) {
            change.after = self.content.object(&change.target).cloned();
        }
        self
    }

    /// Adds the impacts on releases that the plan adds and that exist already, each with its cause.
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

    /// The same plan, in which each uninstall lists the guarded objects of its release. The id stays, so that a
    /// user who may not read those objects computes the operator's id.
    pub(crate) fn listing(mut self, guarded: &BTreeMap<ObjectRef, Vec<Doomed>>) -> Self {
        for impact in self.impacts.iter_mut().filter(|impact| impact.uninstalls) {
            impact.doomed = guarded.get(&impact.object).cloned().unwrap_or_default();
        }
        self
    }

    /// The plan that deletes what the releases of `base` have `dropped`, and does nothing else. So the approval of an
    /// edit never deletes a kept object, and a kept object changes the id of no edit.
    pub(crate) fn deleting(base: &Revision, dropped: &BTreeMap<ObjectRef, Vec<Doomed>>) -> Self {
        let objects = dropped
            .values()
            .flatten()
            .map(|Doomed { object, .. }| format!("{object} {:?}", object.uid));
        let (start, end) = (
            Start { number: base.number, content: base.content.digest() },
            Digest::of_parts(objects),
        );
        let impacts = dropped
            .iter()
            .map(|(release, doomed)| Impact::deletion(release, doomed.clone()))
            .collect();
        Self { id: start.plan_id(end), impacts, end, ..Self::none(base) }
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
            if old.depends_on.iter().any(|d| held.contains(d) && !new.depends_on.contains(d)) {
                keep_dependencies(old, Arc::make_mut(new));
            }
        }
        let kept = held.iter().filter_map(|key| before.components.get_key_value(key));
        rest.components.extend(kept.map(|(key, entry)| (key.clone(), entry.clone())));
        rest.project = widened_project(self.content.project.as_ref(), before.project.as_ref());
        rest
    }
}

/// A release keeps a dependency until the dependency is removed.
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
