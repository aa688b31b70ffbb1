//! Making one object what is desired.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use futures::StreamExt;
use parking_lot::Mutex;
use platform_mesh_api::Reason;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::WRITE_CONCURRENCY;
use super::breaker::{Breaker, ClusterObjectRef, Permission};
use super::delta::{Delta, DesiredChange, PendingWrite};
use super::writer::Writer;
use crate::base::digest::Digest;
use crate::base::size::memory_for;
use crate::object::redact::redact;
use crate::object::{DesiredObject, Difference, Kind, Live, ObjectRef, Peers, Rules};
use crate::runtime::cluster::{Cluster, Failure, Fault, Fence, Reader, Signal};
use crate::runtime::{Blocked, metrics};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Write,
    /// Compare and report, for an object that is suspended.
    Observe,
}

/// What applying an object did.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Applied {
    Created,
    Changed,
    Unchanged,
    /// It is as desired, and someone has paused it. The text says how.
    Paused(String),
}

/// What a controller tells the applier about the objects that it writes.
pub(crate) struct WritePolicy {
    pub rules: fn(Kind) -> &'static Rules,
    /// Whether the fields of this manager on this object count as the controller's own.
    pub is_own_manager: fn(&Live, &str) -> bool,
    /// Whether the controller has written this object, for any of its objects.
    pub has_written: fn(&Live) -> bool,
}

/// Makes the writes of one reconciler. It lasts from pass to pass.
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
pub(crate) struct Journal {
    /// One line for each write.
    pub changes: Vec<String>,
    /// How many objects someone else holds or keeps changing.
    pub conflicts: usize,
    skipped: HashMap<Kind, u64>,
}

impl Applier {
    pub fn new(
        manager: String,
        policy: &'static WritePolicy,
        fence: Fence,
        signal: Arc<Signal>,
    ) -> Self {
        let (breaker, defaulted, peers, journal) = Default::default();
        let (reader, writer) = (Reader::new(signal), Writer::new(manager, fence));
        Self {
            reader,
            policy,
            writer,
            breaker,
            defaulted,
            may_write: AtomicBool::new(false),
            is_muted: false,
            peers,
            journal,
        }
    }

    /// For a controller that is asked to write for ever, which must not look like a loop.
    pub fn counting_as(mut self, verb: &'static str) -> Self {
        self.writer.verb = Some(verb);
        self
    }

    /// With a namespace, it reads and writes nowhere else, whatever it is asked to.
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
        self.breaker.get_mut().forget_old(Instant::now());
    }

    /// Lets the rest of the pass write although its object is suspended.
    pub fn lift_suspension(&self) {
        self.may_write.store(true, Relaxed);
    }

    pub fn take_journal(&self) -> Journal {
        let mut journal = std::mem::take(&mut *self.journal.lock());
        for (kind, count) in journal.skipped.drain() {
            metrics::count_skipped_writes(kind, count);
        }
        journal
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

    /// Whether the object exists, and is not as desired.
    pub async fn differs(
        &self,
        cluster: &Arc<Cluster>,
        desired: &DesiredObject,
    ) -> Result<bool, Blocked> {
        Ok(self.pending_write(cluster, desired).await?.is_some())
    }

    /// What applying it would change. `None` if the object is as desired, or does not exist.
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

    /// Applies several objects at once. Each fails alone; the results are in their order.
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

    /// Creates an object that is never changed afterwards. The loop breaker knows it as `series`,
    /// and its content as `digest`.
    pub async fn create(
        &self,
        cluster: &Arc<Cluster>,
        object: &DesiredObject,
        series: &ObjectRef,
        digest: Digest,
    ) -> Result<Arc<Live>, Blocked> {
        let (target, object_ref) = (object.target(), on_cluster(cluster, series));
        self.check_write_allowed(&object_ref, digest, series, "it is missing", None)?;
        let created = self.writer.create(cluster, object).await;
        if matches!(created, Err(Failure { fault: Fault::Status(409), .. })) {
            // An earlier attempt worked and its answer was lost. The next pass must see it.
            cluster.fetch(target).await?;
        }
        let created = created.map_err(|failure| {
            let message =
                redact(&failure.message, (self.policy.rules)(target.kind), &[&object.value()]);
            let failure =
                Failure { message, ..failure }.context(format_args!("cannot create {target}"));
            self.failed(object_ref.clone(), digest, failure)
        })?;
        self.breaker.lock().wrote(object_ref, digest, Instant::now());
        Ok(created)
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
                format!("it differs at {}", delta.paths())
            } else {
                "it is missing".into()
            };
            if let Some(pause) = &delta.pause {
                return Err(Blocked::new(
                    Reason::Suspended,
                    format!("{target} is {pause}, and {drift}"),
                ));
            }
            self.check_write_allowed(
                &object_ref,
                digest,
                target,
                &drift,
                delta.other_manager.as_deref(),
            )?;

            let written = match live.as_deref() {
                Some(live) if delta.needs_patch => {
                    self.writer.patch(cluster, target.kind, live, &delta).await
                }
                live => self.writer.apply(cluster, target, delta.body(), live).await,
            };
            let failure = match written {
                Ok(answer) => {
                    return self.written(
                        object_ref,
                        digest,
                        change,
                        &delta,
                        live.is_none(),
                        &answer,
                    );
                }
                Err(failure) => failure,
            };
            // A failed precondition means that the cache was behind. Decide again, on the truth.
            if matches!(failure.fault, Fault::Status(404 | 409 | 422)) && attempts_left > 0 {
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
            let message = redact(&failure.message, delta.rules, &[&delta.desired, &delta.current]);
            let failure =
                Failure { message, ..failure }.context(format_args!("cannot write {target}"));
            return Err(self.failed(object_ref, digest, failure));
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
            return Err(self.conflict(format!("{target} belongs to {holder}")));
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

    /// Asks the mode and the loop breaker whether a write may start.
    pub(super) fn check_write_allowed(
        &self,
        object_ref: &ClusterObjectRef,
        digest: Digest,
        target: &ObjectRef,
        drift: &str,
        other_manager: Option<&str>,
    ) -> Result<(), Blocked> {
        if self.mode() == Mode::Observe {
            return Err(Blocked::new(
                Reason::Suspended,
                format!("{target} is not written while suspended, and {drift}"),
            ));
        }
        let other_manager = other_manager
            .map_or("a webhook or another writer".into(), |name| format!("field manager {name:?}"));
        let conflict = format!("{other_manager} keeps undoing the writes to {target}: {drift}");
        let (until, blocked) =
            match self.breaker.lock().ask(object_ref, digest, &conflict, Instant::now()) {
                Permission::Write => return Ok(()),
                Permission::Conflict { until } => (until, self.conflict(conflict)),
                Permission::Failing { until, failure } => (until, failure.into()),
            };
        self.reader.signal().wake_at(until);
        Err(blocked)
    }

    /// For objects that are known to be as desired.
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
        is_new: bool,
        answer: &Live,
    ) -> Result<Applied, Blocked> {
        let target = &object_ref.1;
        self.breaker.lock().wrote(object_ref.clone(), digest, Instant::now());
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
            // A webhook changed it back. If that made the write a no-op, no watch will tell.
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

    pub(super) fn failed(
        &self,
        object_ref: ClusterObjectRef,
        digest: Digest,
        failure: Failure,
    ) -> Blocked {
        tracing::warn!(%failure, "a write failed, and will be tried again");
        let retry_at =
            self.breaker.lock().failed(object_ref, digest, failure.clone(), Instant::now());
        self.reader.signal().wake_at(retry_at);
        failure.into()
    }

    /// For an object that someone else holds. It is counted.
    pub fn conflict(&self, message: String) -> Blocked {
        self.journal.lock().conflicts += 1;
        Blocked::new(Reason::Contested, message)
    }
}

/// A write holds several trees of its object until the answer comes, so large objects take turns.
async fn room_for(change: DesiredChange<'_>) -> Option<SemaphorePermit<'static>> {
    const KIB: usize = 16 << 10;
    const SMALL_KIB: usize = 256;
    static ROOM: Semaphore = Semaphore::const_new(KIB);
    let DesiredChange::Whole(object) = change else { return None };
    let needed = Some(memory_for(object.json()) >> 10).filter(|it| *it > SMALL_KIB)?;
    ROOM.acquire_many(needed.min(KIB) as u32).await.ok()
}

pub(super) fn on_cluster(cluster: &Cluster, target: &ObjectRef) -> ClusterObjectRef {
    (cluster.id(), target.clone())
}
