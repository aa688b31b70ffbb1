//! Finding a platform's objects without a revision, by their field managers.

use std::sync::Arc;

use futures::future::join_all;

use super::owners::Survey;
use crate::go_operator::Claims;
use crate::model::content::Content;
use crate::model::kinds;
use crate::model::managers::{is_from_a_platform, is_from_a_profile};
use crate::model::profile::Blueprint;
use crate::object::{Key, Kind, Live, Owner};
use crate::runtime::cluster::{Failure, Fault, Scope};

impl Survey<'_> {
    /// The Resources, sources and releases that belong to this PlatformMesh by their field managers.
    pub async fn own_objects(
        self,
        blueprint: Option<&Blueprint>,
    ) -> Result<Vec<(Kind, Arc<Live>)>, Failure> {
        let kinds = kinds::delivered()
            .filter(|kind| self.access.target.has_kind(*kind))
            .chain([Kind::RESOURCE]);
        let lists = kinds.map(|kind| async move { (kind, self.list_if_installed(kind).await) });
        let mut candidates = Vec::new();
        for (kind, listed) in join_all(lists).await {
            let is_in_use = blueprint.is_none_or(|blueprint| blueprint.may_use(kind));
            match listed {
                // RBAC may leave out the technology that a platform does not use.
                Err(Failure { fault: Fault::Status(403) | Fault::OutOfReach, .. })
                    if !is_in_use => {}
                listed => candidates.extend(listed?.into_iter().map(|live| (kind, live))),
            }
        }
        candidates.retain(|(_, live)| {
            !live.deleting && self.access.applier.owns(live) && is_from_a_platform(live)
        });

        let may_compete = |peer: &&Arc<Live>| {
            self.context.settings.tenancy.may_reach(peer.key.namespace(), self.mesh.namespace())
        };
        let meshes = self.access.applier.peers().all().iter().filter(may_compete).count();
        let claims = Claims::new(candidates.iter().map(|(_, live)| &**live), meshes);
        let is_named = |key: &Key| {
            blueprint.is_some_and(|input| {
                input.components.contains_key(key) || input.release_index.has_resource(key)
            })
        };
        candidates.retain(|(kind, live)| {
            live.has_manager(self.access.applier.manager())
                || ((is_named(&live.key) || claims.includes(&live.key))
                    && (is_from_a_profile(live) || !kind.is_release()))
                || (*kind == Kind::APP_PROJECT
                    && blueprint.is_some_and(|input| input.project.is_some()))
        });
        // Another PlatformMesh may have adopted an object without writing it.
        let mut own = Vec::new();
        for (kind, live) in candidates {
            if self.owner_of(kind, &live).await? == Owner::Us {
                own.push((kind, live));
            }
        }
        Ok(own)
    }

    /// Whether no source or release has the name of a component, and the AppProject does not exist either.
    pub async fn are_names_free(self, blueprint: &Blueprint, desired: &Content) -> bool {
        let is_in_use =
            |kind: &Kind| self.access.target.has_kind(*kind) && blueprint.may_use(*kind);
        let named = |kind: Kind| blueprint.components.keys().map(move |key| kind.at(key));
        let project = desired.project.iter().map(|project| project.target().clone());
        for target in
            Vec::from_iter(kinds::delivered().filter(is_in_use).flat_map(named).chain(project))
        {
            if !matches!(self.access.get_if_installed(&target).await, Ok(None)) {
                return false;
            }
        }
        true
    }

    /// The operator's objects of a kind whose CRD need not be installed.
    pub async fn list_if_installed(self, kind: Kind) -> Result<Vec<Arc<Live>>, Failure> {
        let (reader, cluster) = (&self.access.applier.reader, self.access.cluster_with(kind));
        match reader.list(cluster, Scope::all(kind), None).await {
            Err(Failure { fault: Fault::NotInstalled, .. }) => {
                // Every platform needs Resources, so a pass must start when their CRD comes.
                if kind != Kind::RESOURCE {
                    reader.forget(cluster, Scope::all(kind));
                }
                Ok(Vec::new())
            }
            listed => listed,
        }
    }
}
