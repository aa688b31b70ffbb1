//! Every version that objects go through, for what must not hold even for a moment.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::StreamExt;
use kube::runtime::watcher::Event;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::kinds::Kind;
use crate::stand_in::follow::events;
use crate::{Cluster, eventually};

/// Watches some kinds in all namespaces.
pub struct Recorder {
    cluster: Cluster,
    kinds: Vec<Kind>,
    versions: Arc<Mutex<Vec<Value>>>,
    /// How many of them existed at the start.
    at_start: usize,
    _watches: JoinSet<()>,
}

impl Recorder {
    /// Returns once it has the objects that exist.
    pub async fn start(cluster: &Cluster, kinds: &[Kind]) -> Self {
        let (versions, mut watches) = (Arc::<Mutex<Vec<Value>>>::default(), JoinSet::new());
        for &kind in kinds {
            let (mut events, versions) = (events(cluster, kind).boxed(), versions.clone());
            let record = move |event| {
                if let Event::Apply(object) | Event::InitApply(object) = event {
                    let mut object = json!(object);
                    object["kind"] = kind.kind.into();
                    versions.lock().push(object);
                }
            };
            while let Some(event) = events.next().await.filter(|it| !matches!(it, Event::InitDone))
            {
                record(event);
            }
            watches.spawn(events.map(record).collect());
        }
        let at_start = versions.lock().len();
        Self {
            cluster: cluster.clone(),
            kinds: kinds.to_vec(),
            versions,
            at_start,
            _watches: watches,
        }
    }

    /// The objects as they were when it started.
    pub fn first_versions(&self) -> Vec<Value> {
        self.versions.lock()[..self.at_start].to_vec()
    }

    /// The versions up to now. Those of one kind are in their order.
    pub async fn versions(&self) -> Result<Vec<Value>> {
        for &kind in &self.kinds {
            for object in self.cluster.list(kind, "").await? {
                let version = &object["metadata"]["resourceVersion"];
                eventually("the watch has caught up", || async {
                    let seen = self.versions.lock();
                    ensure!(seen.iter().any(|it| it["metadata"]["resourceVersion"] == *version));
                    Ok(())
                })
                .await?;
            }
        }
        Ok(self.versions.lock().clone())
    }
}
