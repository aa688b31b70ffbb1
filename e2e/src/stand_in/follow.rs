//! The loop that every stand-in runs.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use anyhow::Result;
use futures::stream::FuturesUnordered;
use futures::{Stream, StreamExt};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use serde_json::{Value, json};
use tokio::sync::broadcast;

use super::Change;
use super::steering::{ALL, key, selects};
use crate::Cluster;
use crate::cluster::text;
use crate::kinds::{APPLICATION, Kind};

const CONCURRENCY: usize = 16;
const RETRY: Duration = Duration::from_millis(250);

/// Watches a kind for ever, and makes the changes that `decide` asks for.
pub async fn follow(
    cluster: Cluster,
    kind: Kind,
    mut nudges: broadcast::Receiver<String>,
    decide: impl Fn(&Value) -> Option<Change>,
) {
    let mut events = events(&cluster, kind).boxed();
    let mut objects = HashMap::<String, Value>::new();
    let mut due = VecDeque::new();
    // The objects with a write under way, and those of them that came up again meanwhile.
    let (mut busy, mut again) = (HashSet::new(), HashSet::new());
    let mut writes = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(event) = events.next() => match event {
                Event::Apply(object) | Event::InitApply(object) => {
                    let object = json!(object);
                    due.push_back(key(&object));
                    objects.insert(key(&object), object);
                }
                Event::Delete(object) => drop(objects.remove(&key(&json!(object)))),
                Event::Init => objects.clear(),
                Event::InitDone => {}
            },
            nudge = nudges.recv(), if !nudges.is_closed() => {
                let selector = nudge.unwrap_or(ALL.into());
                due.extend(objects.keys().filter(|key| selects(&selector, key)).cloned());
            }
            Some((key, failed)) = writes.next() => {
                busy.remove(&key);
                if again.remove(&key) || failed {
                    due.push_back(key);
                }
            }
        }
        while writes.len() < CONCURRENCY
            && let Some(key) = due.pop_front()
        {
            if busy.contains(&key) {
                again.insert(key);
            } else if let Some(object) = objects.get(&key)
                && let Some(change) = decide(object)
            {
                busy.insert(key.clone());
                let (cluster, metadata) = (&cluster, object["metadata"].clone());
                writes.push(async move {
                    let failed = write(cluster, kind, &metadata, change).await.is_err();
                    if failed {
                        tokio::time::sleep(RETRY).await;
                    }
                    (key, failed)
                });
            }
        }
    }
}

/// The events of a kind, through a missing CRD and a server that is down.
pub fn events(cluster: &Cluster, kind: Kind) -> impl Stream<Item = Event<DynamicObject>> + use<> {
    let (group, version) = kind.group_and_version();
    let gvk = GroupVersionKind::gvk(group, version, kind.kind);
    let api =
        Api::all_with(cluster.client(), &ApiResource::from_gvk_with_plural(&gvk, kind.plural));
    watcher::watcher(api, watcher::Config::default()).filter_map(|event| async {
        if event.is_err() {
            tokio::time::sleep(RETRY).await;
        }
        event.ok()
    })
}

async fn write(cluster: &Cluster, kind: Kind, metadata: &Value, change: Change) -> Result<Value> {
    let (namespace, name) = (text(metadata, "/namespace"), text(metadata, "/name"));
    match change {
        Change::Status(status) => {
            let path = if kind == APPLICATION { name.into() } else { format!("{name}/status") };
            let operations = json!([
                {"op": "test", "path": "/metadata/uid", "value": metadata["uid"]},
                {"op": "add", "path": "/status", "value": status},
            ]);
            cluster.json_patch(kind, namespace, &path, operations).await
        }
        Change::Finalizers(finalizers) => {
            let version = &metadata["resourceVersion"];
            let patch = json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}});
            cluster.patch(kind, namespace, name, patch).await
        }
    }
}
