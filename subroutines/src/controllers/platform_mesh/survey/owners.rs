//! Finding an object's owner, with what the clusters say about the other PlatformMeshes.

use platform_mesh_api::REVISION_SECRET_TYPE;

use crate::controllers::Context;
use crate::delivery::TargetAccess;
use crate::model::owner::Claimant;
use crate::model::revision::History;
use crate::object::{Key, Kind, Live, Owner};
use crate::runtime::Applier;
use crate::runtime::cluster::{Failure, Scope};

/// Reads the clusters for one PlatformMesh, and writes nothing.
#[derive(Clone, Copy)]
pub(crate) struct Survey<'a> {
    pub context: &'a Context,
    pub access: TargetAccess<'a>,
    pub mesh: &'a Key,
}

impl<'a> Survey<'a> {
    pub fn new(context: &'a Context, applier: &'a Applier, mesh: &'a Key) -> Self {
        Self { context, access: context.access(applier, mesh.namespace()), mesh }
    }

    pub async fn history(self) -> Result<History, Failure> {
        self.history_of(self.mesh).await
    }

    /// Finds the owner of objects that the revision in force lists, or that the PlatformMesh has written.
    pub fn claimant(self) -> Claimant<'a> {
        let applier = self.access.applier;
        Claimant { manager: applier.manager(), peers: applier.peers(), others: &[] }
    }

    pub async fn owner_of(self, kind: Kind, live: &Live) -> Result<Owner, Failure> {
        let target = kind.at(&live.key);
        if live.has_manager(self.claimant().manager)
            || self.history().await?.lists(&target, Some(&live.uid))
        {
            return Ok(self.claimant().owner_of(kind, live, true));
        }
        let others = &self.other_histories(live).await?;
        Ok(Claimant { others, ..self.claimant() }.owner_of(kind, live, false))
    }

    /// The revisions of the other PlatformMeshes that may have a claim on `live`.
    pub(super) async fn other_histories(self, live: &Live) -> Result<Vec<(Key, History)>, Failure> {
        let (tenancy, mut others) = (&self.context.settings.tenancy, Vec::new());
        // A tenant reads no revision of another namespace, and a tenant's revisions claim nothing there.
        let counts = |other: &Key| {
            other != self.mesh
                && tenancy.may_reach(self.mesh.namespace(), other.namespace())
                && tenancy.may_reach(other.namespace(), live.key.namespace())
        };
        for other in self.access.applier.peers().all().iter().filter(|other| counts(&other.key)) {
            others.push((other.key.clone(), self.history_of(&other.key).await?));
        }
        Ok(others)
    }

    async fn history_of(self, mesh: &Key) -> Result<History, Failure> {
        let scope = Scope::secrets_of_type(mesh.namespace(), REVISION_SECRET_TYPE);
        Ok(History::new(
            mesh,
            self.access.applier.reader.list(&self.context.runtime, scope, None).await?,
        ))
    }
}
