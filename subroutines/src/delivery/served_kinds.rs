//! Which of the guarded kinds a cluster serves. Watching a kind that is not served would be a poll.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::base::Digest;
use crate::model::inventory::GroupKind;
use crate::object::Kind;
use crate::runtime::cluster::{Cluster, Failure, Fault};

/// By cluster.
#[derive(Default)]
pub(super) struct ServedKinds(Mutex<HashMap<Digest, Discovery>>);

struct Discovery {
    time: Instant,
    groups: HashMap<String, Vec<String>>,
    kinds: HashMap<GroupKind, Option<Kind>>,
}

impl ServedKinds {
    /// Those of the `wanted` kinds that `cluster` serves. The answer is at most `max_age` old.
    pub async fn among(
        &self,
        cluster: &Cluster,
        wanted: &[GroupKind],
        max_age: Duration,
    ) -> Result<Vec<Kind>, Failure> {
        let mut all = self.0.lock().await;
        let mut known =
            match all.remove(&cluster.id()).filter(|known| known.time.elapsed() < max_age) {
                Some(known) => known,
                None => Discovery {
                    time: Instant::now(),
                    groups: cluster.api_groups().await?,
                    kinds: HashMap::new(),
                },
            };
        let mut served = Vec::new();
        for kind in wanted {
            served.extend(known.find(cluster, kind).await?);
        }
        all.insert(cluster.id(), known);
        Ok(served)
    }

    /// Notes that `cluster` serves these kinds, whose CRDs may be newer than the answer.
    pub async fn add(&self, cluster: &Cluster, kinds: &[Kind]) {
        if let Some(known) = self.0.lock().await.get_mut(&cluster.id()) {
            known.kinds.extend(kinds.iter().map(|kind| (GroupKind::from(*kind), Some(*kind))));
        }
    }
}

impl Discovery {
    async fn find(
        &mut self,
        cluster: &Cluster,
        wanted: &GroupKind,
    ) -> Result<Option<Kind>, Failure> {
        if let Some(known) = self.kinds.get(wanted) {
            return Ok(*known);
        }
        let versions = if wanted.group.is_empty() {
            vec!["v1".into()]
        } else {
            self.groups.get(&wanted.group).cloned().unwrap_or_default()
        };
        let mut found = None;
        for api_version in &versions {
            match cluster.discover(api_version, &wanted.kind).await {
                Err(Failure { fault: Fault::NotInstalled, .. }) => {}
                kind => found = found.or(Some(kind?)),
            }
        }
        Ok(*self.kinds.entry(wanted.clone()).or_insert(found))
    }
}
