//! What every subroutine is given. Their results do not go through it, but as arguments.

use std::sync::Arc;
use std::time::Instant;

use platform_mesh_api::PlatformMesh;

use super::components::ComponentStates;
use crate::controllers::Context;
use crate::kcp::{KcpMemory, KcpPass, Session};
use crate::model::content::Revision;
use crate::object::{DesiredObject, Key, Live, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::apply::{Applier, PendingWrite};
use crate::runtime::cluster::{Failure, Fault};
use crate::settings::{Switches, Tenant};

pub(crate) struct Env<'a> {
    pub context: &'a Context,
    pub applier: &'a Applier,
    /// The PlatformMesh, as the server sent it and decoded.
    pub live: &'a Live,
    pub mesh: &'a PlatformMesh,
    /// Why its spec cannot be decoded. `mesh` then has an empty one.
    pub spec_error: Option<&'a Blocked>,
    /// For `status.components`. Subroutines only write to it.
    pub components: &'a ComponentStates,
}

impl<'a> Env<'a> {
    pub fn key(&self) -> &'a Key {
        &self.live.key
    }

    pub fn tenant(&self) -> Option<Tenant<'a>> {
        self.context.settings.tenancy.tenant(self.key().namespace())
    }

    /// Which subroutines run for this PlatformMesh.
    pub fn switches(&self) -> Switches {
        self.context.settings.switches_in(self.key().namespace())
    }

    /// Why a tenant's revision may not be delivered.
    pub fn objection_to(&self, revision: &Revision) -> Option<String> {
        let has_remote_runtime = self.context.settings.remote_runtime_secret.is_some();
        self.tenant()?.objection_to_revision(revision, has_remote_runtime)
    }

    /// Reads a Resource, source or release. The next pass starts when it changes.
    pub async fn get(&self, target: &ObjectRef) -> Result<Option<Arc<Live>>, Failure> {
        self.applier.reader.get(self.context.home_of(target.kind), target).await
    }

    /// The same, where a kind whose CRD is not installed has no objects.
    pub async fn get_if_installed(&self, target: &ObjectRef) -> Result<Option<Arc<Live>>, Failure> {
        match self.get(target).await {
            Err(Failure { fault: Fault::NotInstalled, .. }) => Ok(None),
            found => found,
        }
    }

    /// The write that would bring a source or release to `live` for the first time. Drift does not count.
    pub async fn pending_change(
        &self,
        desired: &DesiredObject,
        live: &Live,
    ) -> Result<Option<PendingWrite>, Blocked> {
        if desired.was_written_to(live) {
            return Ok(None);
        }
        self.applier.pending_write(&self.context.infra, desired).await
    }

    /// Starts a pass at that time at the latest, for what no watch tells.
    pub fn wake_at(&self, time: Instant) {
        self.applier.reader.signal().wake_at(time);
    }

    pub fn kcp(&self, memory: &'a KcpMemory, pass: &'a KcpPass) -> Session<'a> {
        self.context.kcp(self.applier, self.key(), memory, pass)
    }
}
