//! The loop that every stand-in runs.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::stream::FuturesUnordered;
use futures::{Stream, StreamExt};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::Catalog;
use super::steering::{ALL, Nudges, key, nudges, selects};
use crate::Cluster;
use crate::cluster::{items, text};
use crate::kinds::{APPLICATION, Kind};

const CONCURRENCY: usize = 16;
const RETRY: Duration = Duration::from_millis(250);

/// What a stand-in does next about one object.
pub enum Change {
    Status(Value),
    Finalizers(Vec<Value>),
    /// Removes the field at this JSON pointer.
    Remove(String),
    /// Applies another object, of this kind.
    Apply(Kind, Value),
    /// Looks again after this time. If the object has not changed by then, it has rested.
    Rest(Duration),
}

impl Change {
    /// Adds or removes one finalizer.
    pub fn finalizer(object: &Value, finalizer: &str, wanted: bool) -> Option<Self> {
        let current = items(object, "/metadata/finalizers");
        if current.iter().any(|it| it == finalizer) == wanted {
            return None;
        }
        let others = current.iter().filter(|it| *it != finalizer).cloned();
        Some(Self::Finalizers(others.chain(wanted.then(|| finalizer.into())).collect()))
    }
}

/// What the loops of one stand-in share.
#[derive(Clone)]
pub struct Loops {
    cluster: Cluster,
    /// By kind.
    objects: Arc<Mutex<HashMap<&'static str, Objects>>>,
    pub nudges: Nudges,
    pub catalog: Catalog,
}

impl Loops {
    pub fn new(cluster: Cluster, catalog: &Catalog) -> Self {
        Self { cluster, objects: Arc::default(), nudges: nudges(), catalog: catalog.clone() }
    }

    /// An object that one of the loops has seen.
    pub fn get(&self, kind: &str, key: &str) -> Option<Arc<Value>> {
        self.objects.lock().get(kind)?.get(key).cloned()
    }

    fn keys(&self, kind: Kind, selector: &str) -> Vec<String> {
        if selector.contains('/') {
            return vec![selector.to_owned()];
        }
        let objects = self.objects.lock();
        let keys = objects.get(kind.kind).into_iter().flat_map(HashMap::keys);
        keys.filter(|key| selects(selector, key)).cloned().collect()
    }

    /// Takes in an event or an answer, unless a later one is in.
    fn remember(&self, kind: Kind, mut object: Value, affected: Affected) {
        object["kind"] = kind.kind.into();
        let mut objects = self.objects.lock();
        let objects = objects.entry(kind.kind).or_default();
        if objects.get(&key(&object)).is_none_or(|known| version(known) < version(&object)) {
            for selector in affected(&object).into_iter().chain([key(&object)]) {
                let _ = self.nudges.send(selector);
            }
            objects.insert(key(&object), Arc::new(object));
        }
    }

    /// Watches a kind for ever, and makes the changes that `decide` asks for. That is given the
    /// object, and whether it has rested.
    pub async fn follow(
        self,
        kind: Kind,
        affected: Affected,
        decide: impl Fn(&Value, bool) -> Option<Change>,
    ) {
        let (mut events, mut nudges) =
            (events(&self.cluster, kind).boxed(), self.nudges.subscribe());
        let mut due = VecDeque::new();
        // The objects with a write under way, and those of them that came up again meanwhile.
        let (mut busy, mut again) = (HashSet::new(), HashSet::new());
        // The version at which each object began to rest, and at which one has rested.
        let (mut resting, mut rested) = (HashMap::new(), HashMap::new());
        let (mut writes, mut timers) = (FuturesUnordered::new(), FuturesUnordered::new());
        loop {
            tokio::select! {
                Some(event) = events.next() => match event {
                    Event::Apply(object) | Event::InitApply(object) => self.remember(kind, json!(object), affected),
                    Event::Delete(object) => self.forget(kind, Some(&json!(object))),
                    Event::Init => self.forget(kind, None),
                    Event::InitDone => {}
                },
                nudge = nudges.recv() => due.extend(self.keys(kind, &nudge.unwrap_or(ALL.into()))),
                Some((key, version)) = timers.next() => {
                    if resting.get(&key) == Some(&version) {
                        resting.remove(&key);
                        rested.insert(String::clone(&key), version);
                        due.push_back(key);
                    }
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
                    continue;
                }
                let Some(object) = self.get(kind.kind, &key) else { continue };
                let version = version(&object);
                match self.next_change(&object, rested.get(&key) == Some(&version), &decide) {
                    None => {}
                    Some(Change::Rest(time)) => {
                        let is_new = resting.insert(key.clone(), version) != Some(version);
                        if is_new {
                            timers.push(async move {
                                tokio::time::sleep(time).await;
                                (key, version)
                            });
                        }
                    }
                    Some(change) => {
                        busy.insert(key.clone());
                        let this = &self;
                        writes.push(async move {
                            let failed = this.write(kind, &object, change, affected).await.is_err();
                            if failed {
                                tokio::time::sleep(RETRY).await;
                            }
                            (key, failed)
                        });
                    }
                }
            }
        }
    }

    fn forget(&self, kind: Kind, deleted: Option<&Value>) {
        let mut objects = self.objects.lock();
        let objects = objects.entry(kind.kind).or_default();
        match deleted {
            Some(object) => drop(objects.remove(&key(object))),
            None => objects.clear(),
        }
    }

    fn next_change(
        &self,
        object: &Value,
        has_rested: bool,
        decide: impl Fn(&Value, bool) -> Option<Change>,
    ) -> Option<Change> {
        let mut change = decide(object, has_rested)?;
        while self.catalog.skips_steps()
            && let Change::Status(status) = &change
        {
            let mut later = object.clone();
            later["status"] = status.clone();
            match decide(&later, false) {
                Some(next @ Change::Status(_)) => change = next,
                _ => break,
            }
        }
        Some(change)
    }

    async fn write(
        &self,
        kind: Kind,
        object: &Value,
        change: Change,
        affected: Affected,
    ) -> Result<()> {
        let (namespace, name) =
            (text(object, "/metadata/namespace"), text(object, "/metadata/name"));
        let version = &object["metadata"]["resourceVersion"];
        let answer = match change {
            Change::Status(status) => {
                let mut operations = vec![
                    json!({"op": "test", "path": "/metadata/resourceVersion", "value": version}),
                    json!({"op": "add", "path": "/status", "value": status}),
                ];
                let mut path = format!("{name}/status");
                // It has no status subresource, and has a sync's request while that runs.
                if kind == APPLICATION {
                    let state = &status["operationState"];
                    let request = if state["phase"] == "Running" {
                        &state["operation"]
                    } else {
                        &Value::Null
                    };
                    operations.push(json!({"op": "add", "path": "/operation", "value": request}));
                    path = name.into();
                }
                self.cluster.json_patch(kind, namespace, &path, operations.into()).await?
            }
            Change::Finalizers(finalizers) => {
                let patch =
                    json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}});
                // If that was the last one, the answer is of an object that is gone.
                return self.cluster.patch(kind, namespace, name, patch).await.map(drop);
            }
            Change::Remove(path) => {
                let operations = json!([{"op": "remove", "path": path}]);
                self.cluster.json_patch(kind, namespace, name, operations).await?
            }
            Change::Apply(other_kind, other) => {
                let answer = self.cluster.apply_object(&other).await?;
                self.remember(other_kind, answer, |_| Vec::new());
                let _ = self.nudges.send(key(object));
                return Ok(());
            }
            Change::Rest(_) => return Ok(()),
        };
        self.remember(kind, answer, affected);
        Ok(())
    }
}

/// The objects of one kind, by `namespace/name`.
type Objects = HashMap<String, Arc<Value>>;

/// Gives the objects, of any kind, that are to be looked at when this one changes.
pub type Affected = fn(&Value) -> Vec<String>;

fn version(object: &Value) -> u64 {
    text(object, "/metadata/resourceVersion").parse().unwrap_or_default()
}

/// Fires `changed` on every event of a kind.
pub fn signal(
    cluster: &Cluster,
    kind: Kind,
    changed: &Arc<Notify>,
) -> impl Future<Output = ()> + use<> {
    let changed = changed.clone();
    events(cluster, kind).for_each(move |_| {
        changed.notify_one();
        std::future::ready(())
    })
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
