//! Which requests fail, and how.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use crate::eventually;
use crate::http::{Access, Target};
use crate::kinds::Kind;

/// What the proxy does in place of plain forwarding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Answers with this HTTP status. A 429 has `Retry-After: 1`.
    Status(u16),
    /// Forwards late.
    Delay(Duration),
    /// Closes the connection without forwarding.
    Cut,
    /// Neither forwards nor answers. Lifting the rule closes the connection.
    Silence,
    /// Forwards when the rule is lifted.
    Hold,
    /// Forwards, and keeps the reply until the rule is lifted.
    HoldReply,
    /// Forwards, and closes the connection in place of the reply.
    LoseReply,
    /// Passes each watch event on this much later, also on watches that are open already.
    DelayEvents(Duration),
    /// Keeps watch events until the rule is lifted.
    HoldEvents,
    /// Leaves watch events out.
    DropEvents,
}

impl Fault {
    pub(super) fn hits_events(self) -> bool {
        matches!(self, Self::DelayEvents(_) | Self::HoldEvents | Self::DropEvents)
    }
}

/// Selects requests, or with a fault on events, the events of watches.
#[derive(Clone, Debug, Default)]
pub struct Requests {
    access: Option<Access>,
    resource: Option<&'static str>,
    name: Option<String>,
    subresource: Option<&'static str>,
    skip: usize,
    times: Option<usize>,
}

impl Requests {
    /// Every request, the lease's too.
    pub fn all() -> Self {
        Self::default()
    }

    /// Writes. The lease's count only with `.of(LEASE)`.
    pub fn writes() -> Self {
        Self { access: Some(Access::Write), ..Self::all() }
    }

    /// Gets and lists. The lease's count only with `.of(LEASE)`.
    pub fn reads() -> Self {
        Self { access: Some(Access::Read), ..Self::all() }
    }

    /// Watches.
    pub fn watches() -> Self {
        Self { access: Some(Access::Watch), ..Self::all() }
    }

    /// Only those for this kind.
    pub fn of(self, kind: Kind) -> Self {
        Self { resource: Some(kind.plural), ..self }
    }

    /// Only those for an object of this name.
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Only those for this subresource. The empty name is the object itself.
    pub fn subresource(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    /// Lets the first `count` pass.
    pub fn after(self, count: usize) -> Self {
        Self { skip: count, ..self }
    }

    /// Hits `count` at most.
    pub fn times(self, count: usize) -> Self {
        Self { times: Some(count), ..self }
    }

    fn matches(&self, target: &Target) -> bool {
        let by_default = self.access.is_none() || target.resource != "leases";
        self.access.is_none_or(|access| access == target.access)
            && self.resource.map_or(by_default, |resource| resource == target.resource)
            && self.name.as_ref().is_none_or(|name| *name == target.name)
            && self.subresource.is_none_or(|subresource| subresource == target.subresource)
    }
}

/// A fault that is in force until it is lifted.
#[derive(Clone, Debug)]
pub struct Rule(Arc<State>);

#[derive(Debug)]
struct State {
    requests: Requests,
    fault: Fault,
    matched: AtomicUsize,
    hits: AtomicUsize,
    lifted: CancellationToken,
}

impl Rule {
    pub(super) fn new(requests: Requests, fault: Fault) -> Self {
        let (matched, hits, lifted) = Default::default();
        Self(Arc::new(State { requests, fault, matched, hits, lifted }))
    }

    /// Ends the fault, and lets go of what it holds.
    pub fn lift(&self) {
        self.0.lifted.cancel();
    }

    /// How often it struck. A fault on the reply counts once the server has answered.
    pub fn hits(&self) -> usize {
        self.0.hits.load(Ordering::SeqCst)
    }

    /// Waits until it has struck `count` times.
    pub async fn wait_hits(&self, count: usize) -> Result<()> {
        let reached = || async {
            ensure!(self.hits() >= count, "it struck {} times", self.hits());
            Ok(())
        };
        eventually(&format!("{:?} strikes {count} times", self.fault()), reached).await
    }

    pub(super) fn fault(&self) -> Fault {
        self.0.fault
    }

    /// Counts the request, and says whether it is one to hit.
    pub(super) fn takes(&self, target: &Target) -> bool {
        let State { requests, matched, lifted, .. } = &*self.0;
        if lifted.is_cancelled() || !requests.matches(target) {
            return false;
        }
        let turn = matched.fetch_add(1, Ordering::SeqCst).checked_sub(requests.skip);
        turn.is_some_and(|turn| requests.times.is_none_or(|times| turn < times))
    }

    pub(super) fn strike(&self) {
        self.0.hits.fetch_add(1, Ordering::SeqCst);
    }

    pub(super) async fn lifted(&self) {
        self.0.lifted.cancelled().await;
    }
}
