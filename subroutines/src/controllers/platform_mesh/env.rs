//! What every subroutine is given. The subroutines' results do not go through here, but as arguments.

use std::time::Instant;

use platform_mesh_api::PlatformMesh;

use super::survey::Survey;
use crate::controllers::Context;
use crate::delivery::{TargetAccess, WorkloadMemory};
use crate::kcp::Session;
use crate::object::{Key, Kind, Live};
use crate::runtime::{Applier, Subject};
use crate::settings::{Switches, Tenant};

pub(crate) struct Env<'a> {
    pub context: &'a Context,
    pub applier: &'a Applier,
    /// The PlatformMesh as the server sent it.
    pub live: &'a Live,
    pub mesh: &'a PlatformMesh,
    pub kcp: Session<'a>,
    pub workloads: &'a WorkloadMemory,
}

impl<'a> Env<'a> {
    pub fn key(&self) -> &'a Key {
        &self.live.key
    }

    pub fn subject(&self) -> Subject<'a> {
        Subject { cluster: &self.context.runtime, kind: Kind::PLATFORM_MESH, live: self.live }
    }

    pub fn survey(&self) -> Survey<'a> {
        Survey::new(self.context, self.applier, self.key())
    }

    /// Reads Resources, sources and releases.
    pub fn access(&self) -> TargetAccess<'a> {
        self.survey().access
    }

    pub fn tenant(&self) -> Option<Tenant<'a>> {
        self.access().tenant
    }

    pub fn switches(&self) -> Switches {
        self.context.settings.switches_in(self.key().namespace())
    }

    /// Starts a pass no later than `time`, for a change that no watch reports.
    pub fn wake_at(&self, time: Instant) {
        self.applier.reader.signal().wake_at(time);
    }
}
