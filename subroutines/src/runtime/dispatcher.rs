//! Keeps one worker for each object of a kind.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::cluster::{Cluster, Failure, Reader, Scope, Signal};
use super::worker::{PassResult, Work, Worker};
use super::{Gauges, Sample, Workers, metrics};
use crate::object::{Key, Kind, Live, ObjectRef};

const AFTER_A_FAILED_LIST: Duration = Duration::from_secs(1);

/// Reconciles one object, from its creation to its deletion.
pub(crate) trait Reconcile: Send + 'static {
    const KIND: Kind;
    /// The label `controller` of the reconciler's metrics.
    const CONTROLLER: &'static str;

    /// Runs one pass over `live`, which is one of `all`. Also returns the object's gauges.
    fn pass(
        &mut self,
        live: &Arc<Live>,
        all: Arc<[Arc<Live>]>,
    ) -> impl Future<Output = (PassResult, Vec<Sample>)> + Send;

    /// See [`Work::step`].
    fn step(&mut self, _changed: BTreeSet<ObjectRef>) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// Runs a reconciler for each object that the operator `handles`, until the shutdown. `make` gets
/// the object's key, and the signal that starts its passes.
pub(crate) async fn run<R: Reconcile>(
    cluster: Arc<Cluster>,
    workers: Workers,
    handles: impl Fn(&Live) -> bool,
    make: impl Fn(Key, Arc<Signal>) -> R,
) {
    metrics::register_controller(R::CONTROLLER);
    let (signal, shutdown) = (Arc::new(Signal::default()), workers.shutdown.clone());
    let objects = ObjectList::new(cluster.clone(), R::KIND, signal.clone());
    let mut dispatcher =
        Dispatcher { cluster, workers, running: BTreeMap::new(), tasks: JoinSet::new() };
    loop {
        match shutdown.run_until_cancelled(objects.read()).await {
            Some(Ok(all)) => dispatcher.dispatch(all.iter().filter(|live| handles(live)), &make),
            Some(Err(failure)) => tracing::warn!("{failure}"),
            None => break,
        }
        tokio::select! {
            () = signal.wait(Duration::ZERO) => {}
            Some(Ok(key)) = dispatcher.tasks.join_next() => {
                dispatcher.running.remove(&key);
            }
            () = shutdown.cancelled() => break,
        }
    }
    while dispatcher.tasks.join_next().await.is_some() {}
}

struct Dispatcher {
    cluster: Arc<Cluster>,
    workers: Workers,
    /// Each worker with its object as it was last seen. An entry stays until its task has ended, so
    /// one name never has two workers.
    running: BTreeMap<Key, (Worker, Arc<Live>)>,
    tasks: JoinSet<Key>,
}

impl Dispatcher {
    fn dispatch<'a, R: Reconcile>(
        &mut self,
        handled: impl Iterator<Item = &'a Arc<Live>>,
        make: impl Fn(Key, Arc<Signal>) -> R,
    ) {
        let mut new: HashMap<&Key, &Arc<Live>> = handled.map(|live| (&live.key, live)).collect();
        let mut is_one_gone = false;
        for (key, (worker, seen)) in &mut self.running {
            match new.remove(key) {
                Some(live) if Arc::ptr_eq(live, seen) => {}
                Some(live) if live.uid == seen.uid => {
                    // The reconciler's own status write is no reason for a pass.
                    if !live.asks_the_same_as(seen) {
                        worker.signal.trigger_now();
                    }
                    *seen = Arc::clone(live);
                }
                _ => {
                    is_one_gone |= !worker.stop.is_cancelled();
                    worker.stop.cancel();
                }
            }
        }
        if is_one_gone {
            // Whatever the deleted object held is free for its peers now.
            for (worker, _) in self.running.values() {
                worker.signal.trigger_debounced();
            }
        }
        for (key, live) in BTreeMap::from_iter(new) {
            let signal = Arc::new(Signal::default());
            self.start(live, signal.clone(), make(key.clone(), signal));
        }
    }

    fn start<R: Reconcile>(&mut self, live: &Arc<Live>, signal: Arc<Signal>, reconciler: R) {
        let Workers { permits, shutdown, gauges, .. } = self.workers.clone();
        let worker = Worker { signal: signal.clone(), permits, stop: shutdown.child_token() };
        let work = ObjectWork {
            target: R::KIND.at(&live.key),
            uid: live.uid.clone(),
            // The dispatcher signals changes to the worker, so the worker's own reads need not.
            objects: ObjectList::new(self.cluster.clone(), R::KIND, Arc::default()),
            signal,
            reconciler,
            gauges,
        };
        let key = live.key.clone();
        self.running.insert(key.clone(), (worker.clone(), live.clone()));
        self.tasks.spawn(async move {
            worker.drive(work).await;
            key
        });
    }
}

struct ObjectWork<R> {
    target: ObjectRef,
    uid: String,
    objects: ObjectList,
    signal: Arc<Signal>,
    reconciler: R,
    gauges: Gauges,
}

impl<R: Reconcile> Work for ObjectWork<R> {
    const CONTROLLER: &'static str = R::CONTROLLER;

    async fn pass(&mut self) -> PassResult {
        let Some(all) = self.objects.read_or_retry(&self.signal).await else {
            return PassResult { failed: true, wrote: false };
        };
        let Some(live) = all.iter().find(|live| live.uid == self.uid).cloned() else {
            return PassResult::default();
        };
        let (result, samples) = Box::pin(self.reconciler.pass(&live, all)).await;
        self.gauges.set(self.target.clone(), samples);
        result
    }

    async fn step(&mut self, changed: BTreeSet<ObjectRef>) {
        self.reconciler.step(changed).await;
    }
}

impl<R> Drop for ObjectWork<R> {
    fn drop(&mut self) {
        self.gauges.remove(&self.target);
    }
}

/// Every object of a kind, from the one watch that all its readers share.
pub(crate) struct ObjectList {
    cluster: Arc<Cluster>,
    kind: Kind,
    reader: Reader,
}

impl ObjectList {
    /// Triggers `signal` at every change, of a status too.
    pub fn new(cluster: Arc<Cluster>, kind: Kind, signal: Arc<Signal>) -> Self {
        Self { cluster, kind, reader: Reader::new(signal) }
    }

    async fn read(&self) -> Result<Arc<[Arc<Live>]>, Failure> {
        let listed = self.reader.list(&self.cluster, Scope::all(self.kind), None).await;
        self.reader.end_pass();
        listed.map(Into::into)
    }

    /// Reads the objects for a pass, which is put off while the watch is broken. The dispatcher logs why.
    pub async fn read_or_retry(&self, signal: &Signal) -> Option<Arc<[Arc<Live>]>> {
        let listed = self.read().await;
        if listed.is_err() {
            signal.wake_at(Instant::now() + AFTER_A_FAILED_LIST);
        }
        listed.ok()
    }
}
