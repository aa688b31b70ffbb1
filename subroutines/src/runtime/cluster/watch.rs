//! Keeps one cache in step with the server. Each watch has its own task and its own backoff, so a
//! failing watch slows no other watch.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::Client;
use tokio::sync::{Notify, OwnedMutexGuard, watch};

use super::collection::{Collection, ListPage, WatchEvent, WatchStream};
use super::response::within;
use super::store::Store;
use super::stores::Stores;
use super::{CachePolicy, Failure, Fault, Retry, Scope};
use crate::object::Live;

/// On a connection without pings, only the end of a watch shows that it was still alive.
const SHORT_WATCH: Duration = Duration::from_secs(30);
const LONG_WATCH_SECONDS: std::ops::Range<u64> = 300..600;
/// A watch that has not ended this long after its time has gone silent.
const OVERDUE: Duration = Duration::from_secs(5);

const PAGE_SIZE: u32 = 200;
/// A page that was too slow is halved down to this size, and gets more time.
const SLOW_PAGE_SIZE: u32 = 10;
const LONGEST_PAGE_DEADLINE: Duration = Duration::from_secs(60);

/// A cache that was in sync stays in use through a fault this short, so that a blip changes no
/// condition. Writes that rely on the cache have preconditions.
const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Watch {
    pub cluster: String,
    pub scope: Scope,
    /// The deadline of each request.
    pub deadline: Duration,
    pub policy: &'static CachePolicy,
    pub store: Weak<Store>,
    pub stores: Arc<Stores>,
}

/// What a watch keeps from one attempt to the next.
#[derive(Default)]
struct WatchProgress {
    /// The resourceVersion to resume from. Without a version, the next attempt begins with a list.
    version: Option<String>,
    /// How many pages have been too slow since the last whole list.
    slow_pages: u32,
    /// When the server first answered in this attempt.
    answered_at: Option<Instant>,
    is_streaming: bool,
    is_unpinged: bool,
    was_refused: bool,
    /// See [`Stores::sentinel`].
    sentinel: Option<OwnedMutexGuard<()>>,
}

impl Watch {
    pub async fn run(self, mut clients: watch::Receiver<Client>, restart: Arc<Notify>) {
        let (mut retry, mut progress) = (Retry::quick(), WatchProgress::default());
        let mut failing_since = None;
        loop {
            let (client, began) = (clients.borrow_and_update().clone(), Instant::now());
            (progress.answered_at, progress.is_streaming) = (None, false);
            let failure = tokio::select! {
                Err(failure) = self.follow(&client, &mut progress) => failure,
                // The new client may be for another server.
                Ok(()) = clients.changed() => {
                    progress.version = None;
                    continue;
                }
                () = restart.notified() => {
                    failing_since = failing_since.filter(|_| progress.answered_at.is_none());
                    continue;
                }
            };
            let Some(store) = self.store.upgrade() else { return };
            let failure = failure.of_watch(self.scope.kind, &self.cluster);
            progress.sentinel = None;
            // A watch that starts and fails at once must not be repeated at full speed.
            if progress.answered_at.is_some_and(|at| at.elapsed() > GRACE) {
                retry = Retry::quick();
            }
            if progress.answered_at.is_some() || failing_since.is_none() {
                failing_since = Some(progress.answered_at.map_or(began, |_| Instant::now()));
                tracing::info!(%failure, "a watch is interrupted, and will start again");
            }
            let may_pass = matches!(failure.fault, Fault::Status(_) | Fault::NoAnswer)
                && failure.is_transient();
            if !may_pass || failure.fault == Fault::Status(410) {
                progress.version = None;
            }
            // Any other code comes from a server that is there.
            let has_lost_server = matches!(failure.fault, Fault::NoAnswer | Fault::Status(500..));
            if has_lost_server && progress.answered_at.is_some() {
                self.stores.begin_outage(&store);
            }
            if failure.fault == Fault::NoAnswer && !progress.is_streaming {
                self.stores.note_unreachable();
            }
            // A kind that is only summarised may stay unreadable for good, since no work waits for it.
            if store.summaries.is_some() && !may_pass && !progress.was_refused {
                retry = Retry::slow();
            }
            progress.was_refused = !may_pass;
            let asked_for = failure.retry_after.unwrap_or_default();
            let stays_in_use = store.is_synced()
                && may_pass
                && failing_since.is_some_and(|since| since.elapsed() + asked_for < GRACE);
            if !stays_in_use {
                store.set_health(Err(failure));
            }
            drop(store);
            tokio::time::sleep(asked_for).await;
            let rest = retry.next_delay().saturating_sub(asked_for);
            let _ = tokio::time::timeout(rest, restart.notified()).await;
        }
    }

    /// Resumes, or else lists, and then follows changes until something goes wrong.
    async fn follow(
        &self,
        client: &Client,
        progress: &mut WatchProgress,
    ) -> Result<std::convert::Infallible, Failure> {
        let collection = Collection { client, scope: &self.scope };
        if progress.version.is_some() {
            let current = async { Ok(collection.page(1, "").await?.map(|page| page.version)) };
            if !within(self.deadline, self.stores.may_resume(current)).await? {
                progress.version = None;
            }
        }
        loop {
            if self.store()?.must_list() {
                progress.version = None;
            }
            let version = match progress.version.clone() {
                Some(version) => version,
                None => self.list(&collection, progress).await?,
            };
            self.stream(&collection, version, progress).await?;
        }
    }

    /// Returns the version of the list.
    async fn list(
        &self,
        collection: &Collection<'_>,
        progress: &mut WatchProgress,
    ) -> Result<String, Failure> {
        let slow = progress.slow_pages.min(5);
        let mut size = (PAGE_SIZE >> slow).max(SLOW_PAGE_SIZE);
        let deadline = (self.deadline * (slow + 1)).min(LONGEST_PAGE_DEADLINE);
        let mut token = String::new();
        self.store()?.begin_list();
        loop {
            let began = Instant::now();
            let page = within(deadline, collection.page(size, &token)).await;
            progress.slow_pages += u32::from(began.elapsed() >= deadline);
            let Some(ListPage { objects, version, next }) = page? else {
                if size == 1 {
                    return Err(Failure::new(Fault::Status(413), "the list is too large to hold"));
                }
                size = (size / 4).max(1);
                continue;
            };
            let store = self.store()?;
            for live in objects {
                store.listed(&self.keyed(live));
            }
            if next.is_empty() {
                (progress.slow_pages, progress.version) = (0, Some(version.clone()));
                progress.answered_at.get_or_insert_with(Instant::now);
                self.stores.listed(&store, &version);
                store.finish_list();
                return Ok(version);
            }
            token = next;
        }
    }

    /// One watch request, until it ends in good order.
    async fn stream(
        &self,
        collection: &Collection<'_>,
        version: String,
        progress: &mut WatchProgress,
    ) -> Result<(), Failure> {
        if progress.sentinel.is_none() {
            progress.sentinel = self.stores.sentinel.clone().try_lock_owned().ok();
        }
        let is_short = progress.is_unpinged || progress.sentinel.is_some();
        let length = if is_short {
            SHORT_WATCH
        } else {
            Duration::from_secs(fastrand::u64(LONG_WATCH_SECONDS))
        };
        progress.is_streaming = false;
        let WatchStream { is_pinged, mut events } =
            within(self.deadline, collection.watch(&version, length)).await?;
        let began = Instant::now();
        (progress.is_streaming, progress.is_unpinged) = (true, !is_pinged);
        progress.answered_at.get_or_insert(began);
        self.store()?.resumed();
        if !is_short && !is_pinged {
            return Ok(());
        }

        let follow = within(length + OVERDUE, async {
            while let Some(event) = events.next().await {
                let ((event, version), store) = (event?, self.store()?);
                self.stores.saw(&version);
                progress.version = Some(version).filter(|version| !version.is_empty());
                match event {
                    WatchEvent::Changed(live) => store.changed(&self.keyed(live)),
                    WatchEvent::Deleted(live) => store.deleted(&self.keyed(live)),
                    WatchEvent::Bookmark => {}
                    WatchEvent::Ended(failure) => return Err(failure),
                }
            }
            // A server that ends every watch at once must not be asked again at full speed.
            tokio::time::sleep_until((began + Duration::from_millis(250)).into()).await;
            Ok(())
        });
        tokio::select! {
            ended = follow => ended,
            guard = self.stores.sentinel.clone().lock_owned(), if !is_short => {
                progress.sentinel = Some(guard);
                Ok(())
            }
        }
    }

    /// The store. If the store is gone, the task is about to be aborted.
    fn store(&self) -> Result<Arc<Store>, Failure> {
        self.store.upgrade().ok_or_else(|| Failure::new(Fault::NotSynced, "nobody reads the watch"))
    }

    fn keyed(&self, live: Live) -> Arc<Live> {
        let keyed = self.policy.cluster_annotation.and_then(|key| live.keyed_by(key).ok());
        keyed.unwrap_or(live).into()
    }
}
