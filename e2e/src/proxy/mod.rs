//! A proxy before the real API server that fails on demand.

mod rule;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use http::Request;
use parking_lot::Mutex;
use tokio::sync::broadcast;

pub use self::rule::{Fault, Requests, Rule};
use self::watch::Interruption;
use crate::http::{Access, Reply, Server, Target, forward, refuse};
use crate::{ControlPlane, Launch};

/// Forwards to a control plane, unless a rule says otherwise.
pub struct Proxy {
    faults: Faults,
    launch: Launch,
    kubeconfig: PathBuf,
    _server: Server,
}

impl Proxy {
    /// Starts a proxy without rules.
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        let faults = Faults { rules: Arc::default(), interruptions: broadcast::channel(16).0 };
        let (shared, upstream) = (faults.clone(), plane.upstream().await?);
        let server =
            Server::start(move |request| handle(request, upstream.clone(), shared.clone()));
        let server = server.await?;
        let kubeconfig = plane.kubeconfig_via(&format!("http://{}", server.address));
        let kubeconfig = plane.sandbox.write("kubeconfig", kubeconfig)?;
        let launch = plane.operator().kubeconfig(&kubeconfig);
        Ok(Self { faults, launch, kubeconfig, _server: server })
    }

    /// Prepares to start the operator behind this proxy.
    pub fn operator(&self) -> Launch {
        self.launch.clone()
    }

    /// The operator's kubeconfig for this proxy.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig.clone()
    }

    /// Adds a rule. Of those that select a request, the oldest wins.
    pub fn inject(&self, requests: Requests, fault: Fault) -> Rule {
        let rule = Rule::new(requests, fault);
        self.faults.rules.lock().push(rule.clone());
        rule
    }

    /// Lifts every rule.
    pub fn heal(&self) {
        self.faults.rules.lock().drain(..).for_each(|rule| rule.lift());
    }

    /// Closes the connections of the open watches.
    pub fn cut_watches(&self) {
        self.interrupt(Interruption::Cut);
    }

    /// Ends the open watches with a 410 event, after which a client must list again.
    pub fn expire_watches(&self) {
        self.interrupt(Interruption::Expire);
    }

    /// Leaves the open watches connected, and never sends on them again. New watches work.
    pub fn silence_watches(&self) {
        self.interrupt(Interruption::Silence);
    }

    fn interrupt(&self, interruption: Interruption) {
        // This fails only if no watch is open.
        let _ = self.faults.interruptions.send(interruption);
    }
}

#[derive(Clone)]
struct Faults {
    rules: Arc<Mutex<Vec<Rule>>>,
    interruptions: broadcast::Sender<Interruption>,
}

impl Faults {
    fn rule_for_request(&self, target: &Target) -> Option<Rule> {
        self.rules.lock().iter().find(|it| !it.fault().hits_events() && it.takes(target)).cloned()
    }

    fn rule_for_event(&self, target: &Target) -> Option<Rule> {
        self.rules.lock().iter().find(|it| it.fault().hits_events() && it.takes(target)).cloned()
    }
}

async fn handle(request: Request<Vec<u8>>, upstream: kube::Client, faults: Faults) -> Reply {
    let target = Target::of(&request);
    let forwarded = forward(&upstream, request);
    let response = match faults.rule_for_request(&target) {
        Some(rule) => spoil(forwarded, &rule).await?,
        None => forwarded.await?,
    };
    if target.access == Access::Watch && response.status().is_success() {
        return Ok(response.map(|body| watch::disturb(body, target, faults)));
    }
    Ok(response)
}

async fn spoil(forwarded: impl Future<Output = Reply>, rule: &Rule) -> Reply {
    let fault = rule.fault();
    if matches!(fault, Fault::HoldReply | Fault::LoseReply) {
        let response = forwarded.await;
        rule.strike();
        if fault == Fault::LoseReply {
            bail!("lost");
        }
        rule.lifted().await;
        return response;
    }
    rule.strike();
    match fault {
        Fault::Status(code) => return Ok(refuse(code, "injected by the fault proxy")),
        Fault::Delay(delay) => tokio::time::sleep(delay).await,
        Fault::Hold => rule.lifted().await,
        Fault::Silence => {
            rule.lifted().await;
            bail!("silent");
        }
        _ => bail!("cut"),
    }
    forwarded.await
}
