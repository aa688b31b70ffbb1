//! Keeping away from a platform's objects after a restore. The objects may have lost the field managers that
//! tell them from users' objects, and may come back before their PlatformMesh does.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use platform_mesh_api::{OPERATOR_CREATED_LABEL, REVISION_SECRET_TYPE};

use super::targets::UserResource;
use crate::controllers::Context;
use crate::model::flux::SOURCE_KINDS;
use crate::model::managers::{is_from_a_profile, is_operator};
use crate::model::ocm::Role;
use crate::model::revision::History;
use crate::object::{Kind, ObjectRef};
use crate::runtime::Applier;
use crate::runtime::cluster::{Failure, Scope};
use crate::settings::Tenancy;

/// The revisions of every platform that a Resource could belong to or aim at.
pub(super) struct Recorded<'c> {
    /// Each platform's namespace and history.
    histories: Vec<(String, History)>,
    tenancy: &'c Tenancy,
}

impl<'c> Recorded<'c> {
    pub async fn read<'a>(
        context: &'c Context,
        applier: &'a Applier,
        inputs: impl Iterator<Item = &'a UserResource>,
    ) -> Result<Self, Failure> {
        let mut namespaces: BTreeSet<&str> =
            inputs.map(|input| input.resource.key.namespace()).collect();
        if !namespaces.is_empty() {
            namespaces.extend(applier.peers().all().iter().map(|mesh| mesh.key.namespace()));
        }
        let mut histories = Vec::new();
        for namespace in namespaces {
            let scope = Scope::secrets_of_type(namespace, REVISION_SECRET_TYPE);
            let secrets = applier.reader.list(&context.runtime, scope, None).await?;
            let found = History::all_in(secrets).into_iter();
            histories.extend(found.map(|history| (namespace.into(), history)));
        }
        Ok(Self { histories, tenancy: &context.settings.tenancy })
    }

    /// Whether a revision in force has the Resource, or what the Resource would write for `release`.
    pub fn has(&self, input: &UserResource, release: &ObjectRef) -> bool {
        let lists = |target: ObjectRef, uid| {
            self.histories.iter().any(|(home, history)| {
                self.tenancy.may_reach(home, target.key.namespace()) && history.lists(&target, uid)
            })
        };
        let named = |kind: Kind| kind.at(&release.key);
        let resource = Kind::RESOURCE.at(&input.resource.key);
        lists(release.clone(), None)
            || (!input.is_in_a_profile && lists(resource, Some(&input.resource.uid)))
            || (matches!(input.role, Role::Chart { .. })
                && SOURCE_KINDS.into_iter().any(|kind| lists(named(kind), None)))
    }
}

/// Since when each release has been missing, if no PlatformMesh is beside its Resources.
#[derive(Default)]
pub(super) struct MissingReleases(HashMap<ObjectRef, Instant>);

impl MissingReleases {
    pub fn retain(&mut self, is_still_named: impl Fn(&ObjectRef) -> bool) {
        self.0.retain(|release, _| is_still_named(release));
    }

    /// Whether `release` belongs to a platform, or may turn out to within the settle time.
    pub async fn may_belong_to_platform(
        &mut self,
        context: &Context,
        applier: &Applier,
        release: &ObjectRef,
        inputs: &[UserResource],
    ) -> Result<bool, Failure> {
        let is_alone = inputs.iter().all(|input| !input.is_beside_a_mesh);
        if let Some(live) = applier.reader.get_if_installed(&context.infra, release).await? {
            // A release of a profile may be in no revision: its PlatformMesh is gone, or yet to come.
            let has_label = live.label(OPERATOR_CREATED_LABEL).is_some();
            let was_set = live.managers.iter().any(|manager| is_operator(&live, manager));
            return Ok(is_from_a_profile(&live) || (is_alone && has_label && !was_set));
        }
        if !is_alone {
            return Ok(false);
        }
        let since = *self.0.entry(release.clone()).or_insert_with(Instant::now);
        let until = since + context.settings.settle_time;
        let is_early = Instant::now() < until;
        if is_early {
            applier.reader.signal().wake_at(until);
        }
        Ok(is_early)
    }
}
