//! Leader election, by default on the Go operator's Lease and with its timing, so the two exclude each other.
//!
//! No clock of another machine is trusted. A candidate takes over when it has itself seen the
//! Lease unchanged for its whole duration; the leader stops writing well before that, counted
//! from the moment when it *sent* its last successful renewal.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};
use platform_mesh_subroutines::runtime::cluster::Fence;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tracing::{info, warn};

const LEASE_SECONDS: i32 = 15;
/// The rest of the lease's duration is the margin for writes that are in flight.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// The deadline is short enough that a renewal on a silent connection leaves time for another attempt.
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(4);

pub(super) enum Election {
    /// The operator runs without `--leader-elect`. The Lease's name is only the label of a metric.
    Unopposed(String),
    Contested(Box<Candidate>),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum LeaseLost {
    #[error("lost the Lease {0}: it was not renewed within {RENEW_DEADLINE:?}")]
    NotRenewed(String),
    #[error("lost the Lease {0}: {1} holds it")]
    Taken(String, String),
}

impl Election {
    /// Competes for the Lease in the client's namespace, and opens `fence` while it is ours.
    pub fn among_replicas(client: Client, name: String, fence: Fence) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| env!("CARGO_PKG_NAME").into());
        Self::Contested(Box::new(Candidate {
            leases: Api::default_namespaced(client),
            name,
            identity: format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id())),
            fence,
            ours: None,
            rival: None,
            deadline: Instant::now(),
        }))
    }

    /// Returns when this replica leads.
    pub async fn win(&mut self) {
        self.report_leading(false);
        if let Self::Contested(candidate) = self {
            candidate.acquire().await;
        }
        self.report_leading(true);
    }

    /// Returns when this replica no longer leads.
    pub async fn hold(&mut self) -> LeaseLost {
        let Self::Contested(candidate) = self else { return std::future::pending().await };
        let lost = candidate.renew_until_lost().await;
        candidate.fence.close();
        self.report_leading(false);
        lost
    }

    /// Lets the next leader start at once.
    pub async fn resign(&mut self) {
        let Self::Contested(candidate) = self else { return };
        match timeout(ATTEMPT_DEADLINE, candidate.release()).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => warn!(%error, "cannot release the Lease, which will run out"),
            Err(error) => warn!(%error, "cannot release the Lease, which will run out"),
        }
    }

    fn report_leading(&self, leading: bool) {
        let name = match self {
            Self::Unopposed(name) => name.clone(),
            Self::Contested(candidate) => candidate.name.clone(),
        };
        metrics::gauge!("leader_election_master_status", "name" => name).set(u8::from(leading));
    }
}

pub(super) struct Candidate {
    leases: Api<Lease>,
    name: String,
    identity: String,
    fence: Fence,
    /// The Lease as we last wrote it, which saves a read before each renewal.
    ours: Option<Lease>,
    /// Another replica's claim, and when we first saw the claim in this state.
    rival: Option<(LeaseSpec, Instant)>,
    /// When our own claim must be given up.
    deadline: Instant,
}

enum LeaseAttempt {
    Leading,
    HeldBy(String),
    Failed,
}

impl Candidate {
    async fn acquire(&mut self) {
        info!(lease = self.name, identity = self.identity, "waiting for the lease");
        while !matches!(self.attempt().await, LeaseAttempt::Leading) {
            sleep(RETRY_PERIOD).await;
        }
        info!(lease = self.name, identity = self.identity, "leading");
    }

    async fn renew_until_lost(&mut self) -> LeaseLost {
        loop {
            sleep_until(self.deadline.min(Instant::now() + RETRY_PERIOD)).await;
            // A process that was frozen wakes up here, and must not even try.
            if Instant::now() >= self.deadline {
                return LeaseLost::NotRenewed(self.name.clone());
            }
            match timeout_at(self.deadline, self.attempt()).await {
                Ok(LeaseAttempt::Leading | LeaseAttempt::Failed) => {}
                Ok(LeaseAttempt::HeldBy(rival)) => {
                    return LeaseLost::Taken(self.name.clone(), rival);
                }
                Err(_) => return LeaseLost::NotRenewed(self.name.clone()),
            }
        }
    }

    async fn attempt(&mut self) -> LeaseAttempt {
        let fault = match timeout(ATTEMPT_DEADLINE, self.claim()).await {
            Ok(Ok(attempt)) => return attempt,
            // Someone wrote the Lease in between. The next attempt reads the new Lease.
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => return LeaseAttempt::Failed,
            Ok(Err(kube::Error::Api(status))) => status.message,
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        warn!(lease = self.name, error = fault, "cannot claim the lease");
        LeaseAttempt::Failed
    }

    async fn claim(&mut self) -> kube::Result<LeaseAttempt> {
        let current = match self.ours.take() {
            Some(lease) => Some(lease),
            None => self.leases.get_opt(&self.name).await?,
        };
        if let Some(rival) = self.live_rival(current.as_ref()) {
            return Ok(LeaseAttempt::HeldBy(rival));
        }
        let exists = current.is_some();
        let mut lease = current.unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        let now = Some(MicroTime(Timestamp::now()));
        let spec = lease.spec.get_or_insert_default();
        if holder(spec) != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(LEASE_SECONDS);

        // Replace and create both fail if the Lease has changed since our read, so only one candidate wins.
        let sent = Instant::now();
        self.ours = Some(if exists {
            self.leases.replace(&self.name, &PostParams::default(), &lease).await?
        } else {
            self.leases.create(&PostParams::default(), &lease).await?
        });
        self.rival = None;
        self.deadline = sent + RENEW_DEADLINE;
        self.fence.open_until(self.deadline.into_std());
        Ok(LeaseAttempt::Leading)
    }

    /// The other replica that may still be writing.
    fn live_rival(&mut self, lease: Option<&Lease>) -> Option<String> {
        // Deleting the Lease does not stop its holder, so the claim that we last saw stands.
        if let Some(spec) = lease.and_then(|lease| lease.spec.as_ref()) {
            if holder(spec).is_none_or(|holder| holder == self.identity) {
                self.rival = None;
            } else if self.rival.as_ref().is_none_or(|(seen, _)| seen != spec) {
                self.rival = Some((spec.clone(), Instant::now()));
            }
        }
        let (claim, since) = self.rival.as_ref()?;
        let seconds = claim.lease_duration_seconds.unwrap_or(LEASE_SECONDS).unsigned_abs();
        let is_live = since.elapsed() < Duration::from_secs(seconds.into());
        holder(claim).filter(|_| is_live).map(String::from)
    }

    async fn release(&self) -> kube::Result<()> {
        loop {
            // Read afresh: a claim that was cut short by the shutdown may have gone through.
            let Some(mut lease) = self.leases.get_opt(&self.name).await? else { return Ok(()) };
            let spec = lease.spec.get_or_insert_default();
            if holder(spec) != Some(&self.identity) {
                return Ok(());
            }
            spec.holder_identity = Some(String::new());
            spec.lease_duration_seconds = Some(1);
            match self.leases.replace(&self.name, &PostParams::default(), &lease).await {
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                outcome => return outcome.map(drop),
            }
        }
    }
}

fn holder(spec: &LeaseSpec) -> Option<&str> {
    spec.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}
