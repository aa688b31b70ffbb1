//! Making one object what is wanted.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use parking_lot::Mutex;
use platform_mesh_api::Reason;
use serde_json::Value;

use super::breaker::{Breaker, Place, Verdict};
use super::delta::{Delta, Wish};
use super::writer::Writer;
use super::{Applied, Halt, Peers, WRITE_CONCURRENCY};
use crate::cluster::{Cluster, Failure, Fault, Fence, Reader, Signal};
use crate::digest::Digest;
use crate::object::{Difference, Kind, Live, Object, ObjectRef};
use crate::redact::redact;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Write,
    /// Compare and report, for a suspended PlatformMesh.
    Observe,
}

/// The writer of one PlatformMesh, or of users' own Resources. It lasts from pass to pass.
pub(crate) struct Applier {
    pub reader: Reader,
    pub(super) writer: Writer,
    pub(super) breaker: Mutex<Breaker>,
    /// Differences that came back in the answer to our own write, and can only be defaults.
    defaulted: Mutex<HashMap<Place, (Digest, Vec<Difference>)>>,
    mode: Mode,
    /// A suspended PlatformMesh gets no events, also not for a token renewal.
    pub(super) is_muted: bool,
    pub(super) peers: Peers,
    pub(super) journal: Mutex<Journal>,
}

/// What a pass has done.
#[derive(Default)]
pub(crate) struct Journal {
    /// One line for each write.
    pub changes: Vec<String>,
    pub contested: usize,
    skipped: HashMap<Kind, u64>,
}

impl Applier {
    pub fn new(manager: String, fence: Fence, signal: Arc<Signal>) -> Self {
        let (breaker, defaulted, peers, journal) = Default::default();
        let (reader, writer) = (Reader::new(signal), Writer::new(manager, fence));
        Self {
            reader,
            writer,
            breaker,
            defaulted,
            mode: Mode::Observe,
            is_muted: false,
            peers,
            journal,
        }
    }

    pub fn manager(&self) -> &str {
        &self.writer.manager
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn peers(&self) -> &Peers {
        &self.peers
    }

    pub fn begin_pass(&mut self, mode: Mode, peers: Peers) {
        (self.mode, self.is_muted, self.peers) = (mode, mode == Mode::Observe, peers);
        self.writer.begin_pass();
        self.breaker.get_mut().forget_old(Instant::now());
    }

    /// Lets the rest of the pass write although the PlatformMesh is suspended.
    pub fn lift_suspension(&mut self) {
        self.mode = Mode::Write;
    }

    pub fn take_journal(&self) -> Journal {
        let mut journal = std::mem::take(&mut *self.journal.lock());
        for (kind, count) in journal.skipped.drain() {
            metrics::counter!("platform_mesh_operator_writes_skipped_total", "kind" => kind.name())
                .increment(count);
        }
        journal
    }

    /// Creates or changes the object, unless it is as wanted.
    pub async fn apply(&self, cluster: &Arc<Cluster>, wanted: &Object) -> Result<Applied, Halt> {
        self.fulfil(cluster, wanted.target(), wanted.digest(), Wish::Whole(wanted)).await
    }

    /// Whether the object exists, and is not as wanted.
    pub async fn differs(&self, cluster: &Arc<Cluster>, wanted: &Object) -> Result<bool, Halt> {
        let (target, digest) = (wanted.target(), wanted.digest());
        let live = self.reader.get(cluster, target).await?;
        let Some(live) = live.filter(|live| !live.satisfies(digest)) else { return Ok(false) };
        let delta = Delta::new(target, Wish::Whole(wanted), Some(&live), self.manager())?;
        Ok(!self.is_settled(&place(cluster, target), digest, &delta))
    }

    /// Applies several objects at once. Each fails alone; the results are in their order.
    pub async fn apply_all(
        &self,
        cluster: &Arc<Cluster>,
        wanted: &[&Object],
    ) -> Vec<Result<Applied, Halt>> {
        let applies = futures::stream::iter(0..wanted.len())
            .map(|index| async move { (index, self.apply(cluster, wanted[index]).await) });
        let mut results: Vec<_> = applies.buffer_unordered(WRITE_CONCURRENCY).collect().await;
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Changes only what `edit` changes, in an object that must exist. `wish` identifies the edit.
    pub async fn edit(
        &self,
        cluster: &Arc<Cluster>,
        target: &ObjectRef,
        wish: Digest,
        edit: &(dyn Fn(&mut Value) + Sync),
    ) -> Result<Applied, Halt> {
        self.fulfil(cluster, target, wish, Wish::Edit(edit)).await
    }

    /// Creates an object that is never changed afterwards. The loop breaker knows it as `series`,
    /// and its content as `wish`.
    pub async fn create(
        &self,
        cluster: &Arc<Cluster>,
        object: &Object,
        series: &ObjectRef,
        wish: Digest,
    ) -> Result<Arc<Live>, Halt> {
        let (target, place) = (object.target(), place(cluster, series));
        self.admit(&place, wish, series, "it is missing", None)?;
        let created = self.writer.create(cluster, object).await;
        if matches!(created, Err(Failure { fault: Fault::Status(409), .. })) {
            // An earlier attempt worked and its answer was lost. The next pass must see it.
            cluster.fetch(target).await?;
        }
        let created = created.map_err(|f| {
            self.failed(place.clone(), wish, f.context(format_args!("cannot create {target}")))
        })?;
        self.breaker.lock().wrote(place, wish, Instant::now());
        Ok(created)
    }

    async fn fulfil(
        &self,
        cluster: &Arc<Cluster>,
        target: &ObjectRef,
        digest: Digest,
        wish: Wish<'_>,
    ) -> Result<Applied, Halt> {
        let place = place(cluster, target);
        let mut live = self.reader.get(cluster, target).await?;
        for attempts_left in (0..3).rev() {
            if let Some(live) = &live {
                self.check_available(target, live)?;
                if live.satisfies(digest) {
                    return self.unchanged(&place, digest);
                }
            }
            let delta = Delta::new(target, wish, live.as_deref(), self.manager())?;
            if let Some(live) = live.as_ref().filter(|_| self.is_settled(&place, digest, &delta)) {
                return match delta.pause {
                    Some(pause) => Ok(Applied::Paused(format!("{target} is {pause}"))),
                    None => {
                        live.note_satisfies(digest);
                        self.unchanged(&place, digest)
                    }
                };
            }
            let drift = if live.is_some() {
                format!("it differs at {}", delta.paths())
            } else {
                "it is missing".into()
            };
            if let Some(pause) = &delta.pause {
                return Err(Halt::new(
                    Reason::Suspended,
                    format!("{target} is {pause}, and {drift}"),
                ));
            }
            self.admit(&place, digest, target, &drift, delta.rival.as_deref())?;

            let written = match live.as_deref() {
                Some(live) if delta.needs_patch => {
                    self.writer
                        .patch(cluster, target.kind, live, &delta.current, &delta.differences)
                        .await
                }
                live => self.writer.apply(cluster, target, delta.wanted.clone(), live).await,
            };
            let failure = match written {
                Ok(answer) => {
                    return self.written(place, digest, wish, &delta, live.is_none(), &answer);
                }
                Err(failure) => failure,
            };
            // A failed precondition means that the cache was behind. Decide again, on the truth.
            if matches!(failure.fault, Fault::Status(404 | 409 | 422)) && attempts_left > 0 {
                let version = |live: &Option<Arc<Live>>| live.as_ref().map(|live| live.version);
                if let Some(fresh) =
                    cluster.fetch(target).await.ok().filter(|f| version(f) != version(&live))
                {
                    live.filter(|_| fresh.is_none())
                        .inspect(|gone| cluster.remember_gone(target.kind, gone));
                    live = fresh;
                    continue;
                }
            }
            let message = redact(&failure.message, &[&delta.wanted, &delta.current]);
            let failure =
                Failure { message, ..failure }.context(format_args!("cannot write {target}"));
            return Err(self.failed(place, digest, failure));
        }
        Err(Halt::waiting(format!("{target} keeps changing")))
    }

    fn check_available(&self, target: &ObjectRef, live: &Live) -> Result<(), Halt> {
        if let Some(holder) = self.peers.other_holder(live, self.manager()) {
            return Err(self.contested(format!("{target} belongs to PlatformMesh {holder}")));
        }
        if live.deleting {
            return Err(Halt::waiting(format!(
                "{target} is being deleted, and will be made again"
            )));
        }
        Ok(())
    }

    fn is_settled(&self, place: &Place, wish: Digest, delta: &Delta) -> bool {
        let is_known = |(known, left): &(Digest, Vec<Difference>)| {
            *known == wish && *left == delta.differences
        };
        delta.differences.is_empty() || self.defaulted.lock().get(place).is_some_and(is_known)
    }

    /// Asks the mode and the loop breaker whether a write may start.
    pub(super) fn admit(
        &self,
        place: &Place,
        wish: Digest,
        target: &ObjectRef,
        drift: &str,
        rival: Option<&str>,
    ) -> Result<(), Halt> {
        if self.mode == Mode::Observe {
            return Err(Halt::new(
                Reason::Suspended,
                format!("{target} is not written while suspended, and {drift}"),
            ));
        }
        let rival = rival
            .map_or("a webhook or another writer".into(), |name| format!("field manager {name:?}"));
        let contest = format!("{rival} keeps undoing the writes to {target}: {drift}");
        let (until, halt) = match self.breaker.lock().ask(place, wish, &contest, Instant::now()) {
            Verdict::Write => return Ok(()),
            Verdict::Contested { until } => (until, self.contested(contest)),
            Verdict::Failing { until, failure } => (until, failure.into()),
        };
        self.reader.signal().wake_at(until);
        Err(halt)
    }

    fn unchanged(&self, place: &Place, wish: Digest) -> Result<Applied, Halt> {
        *self.journal.lock().skipped.entry(place.1.kind).or_default() += 1;
        self.check_calm(place, wish).map(|()| Applied::Unchanged)
    }

    fn check_calm(&self, place: &Place, wish: Digest) -> Result<(), Halt> {
        let lingering = self.breaker.lock().lingering(place, wish, Instant::now());
        lingering.map_or(Ok(()), |(contest, calm)| {
            self.reader.signal().wake_at(calm);
            Err(self.contested(contest))
        })
    }

    fn written(
        &self,
        place: Place,
        digest: Digest,
        wish: Wish<'_>,
        delta: &Delta,
        is_new: bool,
        answer: &Live,
    ) -> Result<Applied, Halt> {
        let target = &place.1;
        self.breaker.lock().wrote(place.clone(), digest, Instant::now());
        match is_new {
            true => self.note("created", target, ""),
            false => self.note("changed", target, &delta.paths()),
        }

        let left = Delta::new(target, wish, Some(answer), self.manager())?;
        if left.differences.is_empty() && left.pause.is_none() {
            answer.note_satisfies(digest);
        } else if left.is_only_additions(target.kind) {
            self.defaulted.lock().insert(place.clone(), (digest, left.differences));
        } else {
            // A webhook changed it back. If that made the write a no-op, no watch will tell.
            self.reader.signal().noticed();
            self.check_calm(&place, digest)?;
            return Err(Halt::waiting(format!("{target} came back different at {}", left.paths())));
        }
        self.check_calm(&place, digest)?;
        Ok(if is_new { Applied::Created } else { Applied::Changed })
    }

    pub(super) fn note(&self, verb: &str, target: &ObjectRef, paths: &str) {
        tracing::info!(object = %target, paths, "{verb}");
        let detail = if paths.is_empty() { String::new() } else { format!(" at {paths}") };
        self.journal.lock().changes.push(format!("{verb} {target}{detail}"));
    }

    pub(super) fn failed(&self, place: Place, wish: Digest, failure: Failure) -> Halt {
        tracing::warn!(%failure, "a write failed, and will be tried again");
        let retry_at = self.breaker.lock().failed(place, wish, failure.clone(), Instant::now());
        self.reader.signal().wake_at(retry_at);
        failure.into()
    }

    fn contested(&self, message: String) -> Halt {
        self.journal.lock().contested += 1;
        Halt::new(Reason::Contested, message)
    }
}

pub(super) fn place(cluster: &Cluster, target: &ObjectRef) -> Place {
    (cluster.id(), target.clone())
}
