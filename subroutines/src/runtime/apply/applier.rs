//! Brings one object to its desired state.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::WRITE_CONCURRENCY;
use super::breaker::{Breaker, ClusterObjectRef};
use super::delta::{Delta, DesiredChange, PendingWrite, WritePolicy};
use super::writer::Writer;
use crate::base::{Digest, memory_for, some_of};
use crate::object::redact::redact;
use crate::object::{DesiredObject, Difference, Kind, Live, ObjectRef, Owner, Peers, Rules};
use crate::runtime::cluster::{Cluster, Failure, Fault, Fence, Reader, Signal};
use crate::runtime::{Blocked, Category, metrics};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Write,
    /// Only compares and reports, because the reconciled object is suspended.
    Observe,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Applied {
    Created,
    Changed,
    Unchanged,
    /// The object is as desired, and someone has paused it. The text says how.
    Paused(String),
}

/// Makes the writes of one reconciler. The applier lasts from pass to pass.
pub(crate) struct Applier {
    pub reader: Reader,
    pub(super) policy: &'static WritePolicy,
    pub(super) writer: Writer,
    pub(super) breaker: Mutex<Breaker>,
    /// Differences that came back in the answer to our own write, and can only be defaults.
    defaulted: Mutex<HashMap<ClusterObjectRef, (Digest, Vec<Difference>)>>,
    may_write: AtomicBool,
    /// A suspended object gets no events, also not after the suspension is lifted for a write.
    pub(super) is_muted: bool,
    pub(super) peers: Peers,
    pub(super) journal: Mutex<Journal>,
}

/// What a pass has done.
#[derive(Default)]
pub(super) struct Journal {
    /// One line for each write.
    changes: Vec<String>,
    conflicts: usize,
    skipped: HashMap<Kind, u64>,
}

impl Applier {
    pub fn new(
        manager: String,
        policy: &'static WritePolicy,
        fence: Fence,
        signal: Arc<Signal>,
    ) -> Self {
        Self {
            reader: Reader::new(signal),
            policy,
            writer: Writer::new(manager, fence),
            breaker: Mutex::default(),
            defaulted: Mutex::default(),
            may_write: AtomicBool::new(false),
            is_muted: false,
            peers: Peers::default(),
            journal: Mutex::default(),
        }
    }

    /// Counts writes under `verb`, for a controller whose endless writes must not look like a loop.
    pub fn counting_as(mut self, verb: &'static str) -> Self {
        self.writer.verb = Some(verb);
        self
    }

    /// With a namespace, the applier reads and writes nowhere else, whatever a caller asks for.
    pub fn confined_to(mut self, namespace: Option<&str>) -> Self {
        self.reader.namespace = namespace.map(Into::into);
        self.writer.namespace = namespace.map(Into::into);
        self
    }

    pub fn manager(&self) -> &str {
        &self.writer.manager
    }

    pub fn mode(&self) -> Mode {
        if self.may_write.load(Relaxed) { Mode::Write } else { Mode::Observe }
    }

    pub fn peers(&self) -> &Peers {
        &self.peers
    }

    pub fn begin_pass(&mut self, mode: Mode, peers: Peers) {
        self.may_write.store(mode == Mode::Write, Relaxed);
        self.is_muted = mode == Mode::Observe;
        self.peers = peers;
        self.writer.begin_pass();
        // The writes of the steps since the last pass stay in the journal, and their conflicts are found again.
        self.journal.get_mut().conflicts = 0;
        self.breaker.get_mut().forget_old(Instant::now());
    }

    /// Lets the rest of the pass write although the reconciled object is suspended.
    pub fn lift_suspension(&self) {
        self.may_write.store(true, Relaxed);
    }

    /// The writes of this pass, as a list of bounded length.
    pub fn changes(&self) -> String {
        some_of(&self.journal.lock().changes, "; ")
    }

    /// How many objects of this pass someone else owns or keeps changing.
    pub fn conflicts(&self) -> usize {
        self.journal.lock().conflicts
    }

    /// Returns whether the pass has written anything but a status.
    pub(in crate::runtime) fn end_pass(&mut self) -> bool {
        let journal = std::mem::take(self.journal.get_mut());
        for (kind, count) in journal.skipped {
            metrics::count_skipped_writes(kind, count);
        }
        self.reader.end_pass();
        !journal.changes.is_empty()
    }

    /// Creates or changes the object, unless it is as desired.
    pub async fn apply(
        &self,
        cluster: &Arc<Cluster>,
        desired: &DesiredObject,
    ) -> Result<Applied, Blocked> {
        self.reconcile_object(
            cluster,
            desired.target(),
            desired.digest(),
            DesiredChange::Whole(desired),
        )
        .await
    }

    /// What applying `desired` would change. `None` if the object is as desired, or does not exist.
    pub async fn pending_write(
        &self,
        cluster: &Arc<Cluster>,
        desired: &DesiredObject,
    ) -> Result<Option<PendingWrite>, Blocked> {
        let (target, digest) = (desired.target(), desired.digest());
        let live = self.reader.get(cluster, target).await?;
        let Some(live) = live.filter(|live| !live.satisfies(digest)) else { return Ok(None) };
        let delta = self.delta(target, DesiredChange::Whole(desired), Some(&live))?;
        let is_settled = self.is_settled(&on_cluster(cluster, target), digest, &delta);
        Ok((!is_settled)
            .then_some(PendingWrite { differences: delta.differences, pause: delta.pause }))
    }

    /// Applies several objects at once. Each object fails alone, and the results keep the objects' order.
    pub async fn apply_all(
        &self,
        cluster: &Arc<Cluster>,
        desired: &[&DesiredObject],
    ) -> Vec<Result<Applied, Blocked>> {
        let applies = futures::stream::iter(0..desired.len())
            .map(|index| async move { (index, self.apply(cluster, desired[index]).await) });
        let mut results: Vec<_> = applies.buffer_unordered(WRITE_CONCURRENCY).collect().await;
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Changes only what `edit` changes, in an object that must exist. `digest` identifies the edit.
    pub async fn edit(
        &self,
        cluster: &Arc<Cluster>,
        target: &ObjectRef,
        digest: Digest,
        edit: &(dyn Fn(&mut Value) + Sync),
    ) -> Result<Applied, Blocked> {
        self.reconcile_object(cluster, target, digest, DesiredChange::Edit(edit)).await
    }

    /// Creates an object that is never changed afterwards. The loop breaker knows the object as
    /// `series`, and the content as `digest`.
    pub async fn create(
        &self,
        cluster: &Arc<Cluster>,
        object: &DesiredObject,
        series: &ObjectRef,
        digest: Digest,
    ) -> Result<Arc<Live>, Blocked> {
        let target = object.target();
        let attempt =
            self.attempt(on_cluster(cluster, series), digest, "the object is missing", None)?;
        let created = self.writer.create(cluster, object).await;
        if matches!(created, Err(Failure { fault: Fault::Status(409), .. })) {
            // An earlier attempt worked and its answer was lost. The next pass must see the object.
            cluster.fetch(target).await?;
        }
        let rules = (self.policy.rules)(target.kind);
        let created = created.map_err(|failure| redacted(failure, rules, &[&object.value()]));
        attempt.end(created, format!("cannot create {target}"))
    }

    async fn reconcile_object(
        &self,
        cluster: &Arc<Cluster>,
        target: &ObjectRef,
        digest: Digest,
        change: DesiredChange<'_>,
    ) -> Result<Applied, Blocked> {
        let object_ref = on_cluster(cluster, target);
        let mut live = self.reader.get(cluster, target).await?;
        for attempts_left in (0..3).rev() {
            if let Some(live) = &live {
                self.check_available(target, live)?;
                if live.satisfies(digest) {
                    return self.unchanged(&object_ref, digest);
                }
            }
            let _room = room_for(change).await;
            let delta = self.delta(target, change, live.as_deref())?;
            if let Some(live) =
                live.as_ref().filter(|_| self.is_settled(&object_ref, digest, &delta))
            {
                return match delta.pause {
                    Some(pause) => Ok(Applied::Paused(format!("{target} is {pause}"))),
                    None => {
                        live.note_satisfies(digest);
                        self.unchanged(&object_ref, digest)
                    }
                };
            }
            let drift = if live.is_some() {
                format!("the object differs at {}", delta.paths())
            } else {
                "the object is missing".into()
            };
            if let Some(pause) = &delta.pause {
                return Err(Blocked::suspended(format!("{target} is {pause}, and {drift}")));
            }
            let attempt =
                self.attempt(object_ref.clone(), digest, &drift, delta.other_manager.as_deref())?;
            let written = match live.as_deref() {
                Some(live) if delta.needs_patch => {
                    self.writer.patch(cluster, target.kind, live, &delta).await
                }
                live => self.writer.apply(cluster, target, delta.body(), live).await,
            };
            // Decide again, on the object as it is now.
            if written.as_ref().is_err_and(Failure::may_be_stale) && attempts_left > 0 {
                let version = |live: &Option<Arc<Live>>| live.as_ref().map(|live| live.version);
                if let Some(fresh) =
                    cluster.fetch(target).await.ok().filter(|f| version(f) != version(&live))
                {
                    if let (Some(gone), None) = (&live, &fresh) {
                        cluster.remember_gone(target.kind, gone);
                    }
                    live = fresh;
                    continue;
                }
            }
            let written = written.map_err(|failure| {
                redacted(failure, delta.rules, &[&delta.desired, &delta.current])
            });
            let answer = attempt.end(written, format!("cannot write {target}"))?;
            return self.written(object_ref, digest, change, &delta, &answer);
        }
        Err(Blocked::waiting(format!("{target} keeps changing")))
    }

    fn delta(
        &self,
        target: &ObjectRef,
        change: DesiredChange<'_>,
        live: Option<&Live>,
    ) -> Result<Delta, Blocked> {
        Delta::new(target, change, live, self.manager(), self.policy)
    }

    fn check_available(&self, target: &ObjectRef, live: &Live) -> Result<(), Blocked> {
        if let Some(holder) = self.peers.other_holder(live, self.manager()) {
            self.check_is_ours(target, &Owner::Other(holder.to_string()))?;
        }
        if live.deleting {
            return Err(Blocked::waiting(format!(
                "{target} is being deleted, and will be made again"
            )));
        }
        Ok(())
    }

    fn is_settled(&self, object_ref: &ClusterObjectRef, digest: Digest, delta: &Delta) -> bool {
        let is_known = |(known, left): &(Digest, Vec<Difference>)| {
            *known == digest && *left == delta.differences
        };
        delta.differences.is_empty() || self.defaulted.lock().get(object_ref).is_some_and(is_known)
    }

    /// Counts the skipped writes of objects that are known to be as desired.
    pub fn count_unchanged(&self, kind: Kind, count: usize) {
        *self.journal.lock().skipped.entry(kind).or_default() += count as u64;
    }

    fn unchanged(&self, object_ref: &ClusterObjectRef, digest: Digest) -> Result<Applied, Blocked> {
        self.count_unchanged(object_ref.1.kind, 1);
        self.check_conflict_ended(object_ref, digest).map(|()| Applied::Unchanged)
    }

    fn check_conflict_ended(
        &self,
        object_ref: &ClusterObjectRef,
        digest: Digest,
    ) -> Result<(), Blocked> {
        let recent = self.breaker.lock().recent_conflict(object_ref, digest, Instant::now());
        let Some((conflict, ends_at)) = recent else { return Ok(()) };
        self.reader.signal().wake_at(ends_at);
        Err(self.conflict(conflict))
    }

    fn written(
        &self,
        object_ref: ClusterObjectRef,
        digest: Digest,
        change: DesiredChange<'_>,
        delta: &Delta,
        answer: &Live,
    ) -> Result<Applied, Blocked> {
        let (target, is_new) = (&object_ref.1, delta.current.is_null());
        if is_new {
            self.note("created", target, "");
        } else {
            self.note("changed", target, &delta.paths());
        }

        let left = self.delta(target, change, Some(answer))?;
        if left.differences.is_empty() && left.pause.is_none() {
            answer.note_satisfies(digest);
        } else if left.is_only_additions() {
            self.defaulted.lock().insert(object_ref.clone(), (digest, left.differences));
        } else {
            // A webhook undid the change. If the write was thus a no-op, no watch event follows.
            self.reader.signal().trigger_debounced();
            self.check_conflict_ended(&object_ref, digest)?;
            return Err(Blocked::waiting(format!(
                "{target} came back different at {}",
                left.paths()
            )));
        }
        self.check_conflict_ended(&object_ref, digest)?;
        Ok(if is_new { Applied::Created } else { Applied::Changed })
    }

    pub(super) fn note(&self, verb: &str, target: &ObjectRef, paths: &str) {
        tracing::info!(object = %target, paths, "{verb}");
        let detail = if paths.is_empty() { String::new() } else { format!(" at {paths}") };
        self.journal.lock().changes.push(format!("{verb} {target}{detail}"));
    }

    /// `Ok` if the `owner` of `target` is the object that is reconciled.
    pub fn check_is_ours(&self, target: &ObjectRef, owner: &Owner) -> Result<(), Blocked> {
        owner.objection(target).map_or(Ok(()), |objection| Err(self.conflict(objection)))
    }

    /// Counts an object that someone else owns or keeps changing.
    pub fn conflict(&self, message: String) -> Blocked {
        self.journal.lock().conflicts += 1;
        Blocked::new(Category::Contested, message)
    }
}

/// A write holds several trees of its object until the answer comes, so large objects take turns.
async fn room_for(change: DesiredChange<'_>) -> Option<SemaphorePermit<'static>> {
    const KIB: usize = 16 << 10;
    const SMALL_KIB: usize = 256;
    static ROOM: Semaphore = Semaphore::const_new(KIB);
    let DesiredChange::Whole(object) = change else { return None };
    let needed = Some(memory_for(object.json()) >> 10).filter(|kib| *kib > SMALL_KIB)?;
    ROOM.acquire_many(needed.min(KIB) as u32).await.ok()
}

/// `failure` without the values of `objects`, which a server's refusal may quote.
pub(super) fn redacted(failure: Failure, rules: &Rules, objects: &[&Value]) -> Failure {
    Failure { message: redact(&failure.message, rules, objects), ..failure }
}

pub(super) fn on_cluster(cluster: &Cluster, target: &ObjectRef) -> ClusterObjectRef {
    (cluster.id(), target.clone())
}
