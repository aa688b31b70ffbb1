//! What the work in kcp remembers: for the process, for one reconciler, and for one pass.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::clients::Clients;
use crate::base::Digest;
use crate::model::kcp::manifest::{Folder, Manifests, Renderer};
use crate::model::kcp::token::Token;
use crate::model::kcp::{Address, WorkspacePath};
use crate::object::Key;
use crate::runtime::Blocked;

/// What all controllers share, so that they also share their watches.
#[derive(Default)]
pub(crate) struct KcpConnection {
    pub(super) clients: Mutex<Option<Arc<Clients>>>,
    pub(super) probes: Probes,
}

/// What one reconciler keeps between passes.
#[derive(Default)]
pub(crate) struct KcpMemory {
    /// The rendered manifests, by the name of the tree.
    pub(super) manifests: Mutex<HashMap<&'static str, CachedManifests>>,
    /// The objects whose write ran into its deadline: when to try again, and the failure.
    pub(super) hanging: Mutex<HashMap<Digest, (Instant, Blocked)>>,
    /// The latest token for each Secret, and when it is due by our own clock. So neither a Secret
    /// that cannot be written nor a clock that differs from kcp's causes a stream of requests.
    pub(super) tokens: Mutex<HashMap<Key, (Token, Instant)>>,
    /// The Secrets whose token kcp refuses.
    pub(super) refusals: Mutex<HashMap<Key, Refusal>>,
    /// Since when kcp's admission has refused each object for want of a prerequisite.
    pub(super) lagging: Mutex<BTreeMap<Address, Instant>>,
    /// Since when each object has waited for its kind to be served.
    pub(super) unserved: Mutex<BTreeMap<Address, Instant>>,
}

#[derive(Default)]
pub(crate) struct KcpPass {
    /// The desired state of each object that the pass has applied, by workspace, kind and key.
    pub(super) desired: Mutex<HashMap<(WorkspacePath, &'static str, Key), Digest>>,
    pub(super) budget: Budget,
}

/// When kcp last checked a token. One accepted token answers for all tokens of the same signing key.
#[derive(Default)]
pub(super) struct Probes {
    /// All passes find the answer too old at the same moment. One pass asks, and the others wait.
    pub turn: tokio::sync::Mutex<()>,
    pub accepted_keys: Mutex<HashMap<String, Instant>>,
    pub refused_tokens: Mutex<HashMap<Digest, Instant>>,
}

pub(super) struct Refusal {
    /// The latest token that was to be replaced.
    pub replaced: Digest,
    pub pause: Duration,
    pub next_replacement: Instant,
    /// Whether a replacement has been refused as well.
    pub is_repeated: bool,
}

/// The latest rendering of a tree, with all that it depends on.
pub(super) struct CachedManifests {
    pub folders: Vec<Folder>,
    pub renderer: Renderer,
    pub content: Arc<Manifests>,
}

/// The time that a pass has waited.
#[derive(Default)]
pub(super) struct Budget {
    pub is_unlimited: bool,
    pub spent: Mutex<Duration>,
    pub cut_short: Mutex<bool>,
}
