use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use platform_mesh_api::DEBUG_LABEL;

use crate::cluster::{Cluster, Fence, Signal};
use crate::object::{Key, Kind, Live};
use crate::profile::Directory;
use crate::settings::Settings;

/// What all reconcilers share.
pub struct Context {
    /// The cluster with the PlatformMeshes, their profiles and the OCM Resources.
    pub runtime: Arc<Cluster>,
    /// The cluster with Flux or Argo CD.
    pub infra: Arc<Cluster>,
    /// The flags.
    pub settings: Settings,
    /// Wakes the reconciler of users' own Resources.
    pub steering: Arc<Signal>,
    pub(crate) fence: Fence,
    /// Each PlatformMesh's releases by its latest valid input, which users' Resources are aimed by.
    pub(crate) directories: Mutex<BTreeMap<Key, Arc<Directory>>>,
}

impl Context {
    /// Pass the same cluster twice if there is only one.
    pub fn new(
        runtime: Arc<Cluster>,
        infra: Arc<Cluster>,
        settings: Settings,
        fence: Fence,
    ) -> Self {
        Self {
            runtime,
            infra,
            settings,
            steering: Arc::default(),
            fence,
            directories: Mutex::default(),
        }
    }

    /// Whether an object's debug label gives it to this operator.
    pub fn handles(&self, live: &Live) -> bool {
        live.label(DEBUG_LABEL).unwrap_or_default() == self.settings.debug_label_value
    }

    /// The cluster that a Resource, source or release is on.
    pub(crate) fn home_of(&self, kind: Kind) -> &Arc<Cluster> {
        if kind == Kind::RESOURCE { &self.runtime } else { &self.infra }
    }

    pub(super) fn publish(&self, mesh: &Key, directory: Option<Arc<Directory>>) {
        let mut directories = self.directories.lock();
        let before = match directory.clone() {
            Some(directory) => directories.insert(mesh.clone(), directory),
            None => directories.remove(mesh),
        };
        if before != directory {
            self.steering.noticed();
        }
    }
}
