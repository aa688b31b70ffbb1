//! One reconciler's access to kcp and to the Secrets around it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::budget::Budget;
use super::clients::Clients;
use super::inputs::CachedManifests;
use super::secret::Secret;
use super::token_check::{Probes, Refusal};
use crate::base::digest::Digest;
use crate::model::kcp::token::Token;
use crate::model::kcp::{Address, WorkspacePath};
use crate::object::{Key, Kind, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::apply::Applier;
use crate::runtime::cluster::Cluster;
use crate::settings::KcpSettings;

/// What all controllers share, so that they also share their watches.
#[derive(Default)]
pub(crate) struct KcpConnection {
    pub(super) clients: Mutex<Option<Arc<Clients>>>,
    pub(super) probes: Probes,
}

/// What one reconciler keeps between passes.
#[derive(Default)]
pub(crate) struct KcpMemory {
    /// By the name of the tree.
    pub(super) manifests: Mutex<HashMap<&'static str, CachedManifests>>,
    /// The objects whose write ran into its deadline: when to try again, and the failure.
    pub(super) hanging: Mutex<HashMap<Digest, (Instant, Blocked)>>,
    /// The latest token for each Secret, and when it is due by our own clock. So neither a Secret
    /// that cannot be written nor a clock that differs from kcp's causes a stream of requests.
    pub(super) tokens: Mutex<HashMap<Key, (Token, Instant)>>,
    /// The Secrets whose token kcp refuses.
    pub(super) refusals: Mutex<HashMap<Key, Refusal>>,
    /// Since when kcp's admission has refused each object for want of another.
    pub(super) lagging: Mutex<BTreeMap<Address, Instant>>,
    /// Since when each object has waited for its kind to be served.
    pub(super) unserved: Mutex<BTreeMap<Address, Instant>>,
}

/// What lasts for one pass.
#[derive(Default)]
pub(crate) struct KcpPass {
    /// The desired state of each object that it has applied, by workspace, kind and key.
    pub(super) desired: Mutex<HashMap<(WorkspacePath, &'static str, Key), Digest>>,
    pub(super) budget: Budget,
}

#[derive(Clone, Copy)]
pub(crate) struct Session<'a> {
    /// The cluster that kcp runs on, which has the Secrets.
    pub runtime: &'a Arc<Cluster>,
    pub flags: &'a KcpSettings,
    pub applier: &'a Applier,
    /// The object that is reconciled.
    pub owner: &'a Key,
    pub connection: &'a KcpConnection,
    pub memory: &'a KcpMemory,
    pub pass: &'a KcpPass,
}

impl Session<'_> {
    /// For what no watch tells.
    pub fn wake_in(self, delay: Duration) {
        self.applier.reader.signal().wake_at(Instant::now() + delay);
    }

    pub async fn find_secret(self, key: Key) -> Result<Option<Secret>, Blocked> {
        let target = ObjectRef { kind: Kind::SECRET, key };
        let found = self.applier.reader.get(self.runtime, &target).await?;
        found.map(|live| Secret::decode(&live)).transpose()
    }

    /// A Secret that someone else makes, and that is waited for.
    pub async fn secret(self, namespace: &str, name: &str) -> Result<Secret, Blocked> {
        let key = Key::new(namespace, name);
        let absent = Blocked::waiting(format!("Secret {key} does not exist yet"));
        self.find_secret(key).await?.ok_or(absent)
    }

    /// Waits until kcp's operator says that kcp is up.
    pub async fn kcp_is_available(self) -> Result<(), Blocked> {
        let flags = self.flags;
        for (kind, name) in [
            (Kind::ROOT_SHARD, &flags.root_shard_name),
            (Kind::FRONT_PROXY, &flags.front_proxy_name),
        ] {
            let target = ObjectRef::new(kind, &flags.namespace, name);
            let why = match self.applier.reader.get(self.runtime, &target).await? {
                None => "does not exist yet",
                Some(live) if live.status(&target)?.is_true("Available") => continue,
                Some(_) => "is not Available",
            };
            return Err(Blocked::waiting(format!("{kind} is not ready: {} {why}", target.key)));
        }
        Ok(())
    }
}
