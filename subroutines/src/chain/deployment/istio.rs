//! With Istio, the operator can reach kcp only through a sidecar. It may have installed Istio
//! itself, after its own Pod was made.

use jiff::Timestamp;
use serde_json::Value;

use crate::apply::Halt;
use crate::cluster::{Failure, Fault, Scope};
use crate::kcp::Session;
use crate::object::{Kind, ObjectRef, Readiness};

const ISTIOD: &str = "istio-istiod";

pub(super) async fn check(session: Session<'_>) -> Result<(), Halt> {
    let istiod = istiod(session).await?;
    if session.flags().is_local {
        return Ok(());
    }
    let (applier, cluster) = (session.applier, &session.context.infra);
    let name = std::env::var("HOSTNAME").unwrap_or_default();
    let target = ObjectRef::new(Kind::POD, &cluster.default_namespace(), &name);
    let outside = || {
        Halt::waiting(format!(
            "the operator's own {target} is not found; outside a Pod, pass --is-local"
        ))
    };
    let live = applier.reader.get(cluster, &target).await?.ok_or_else(outside)?;
    let pod: Value = live.decode().unwrap_or_default();
    let lists = ["containers", "initContainers"].map(|list| pod["spec"][list].as_array());
    if lists.into_iter().flatten().flatten().any(|container| container["name"] == "istio-proxy") {
        return Ok(());
    }

    // A Pod that was made while istiod ran would come back without a sidecar for ever.
    let created = time(&pod["metadata"]["creationTimestamp"]);
    if ready_since(&istiod).is_none_or(|since| created >= Some(since)) {
        return Err(Halt::waiting(format!(
            "{target} has no Istio sidecar; switch injection on for it, and delete it"
        )));
    }
    // The kubelet then sends SIGTERM, and the operator stops as cleanly as ever.
    if !live.deleting {
        applier.delete(cluster, Kind::POD, &live).await?;
    }
    Err(Halt::waiting(format!("{target} restarts to get its Istio sidecar")))
}

/// The release of istiod, once it is ready.
async fn istiod(session: Session<'_>) -> Result<Value, Halt> {
    let (reader, cluster) = (&session.applier.reader, &session.context.infra);
    let namespace = session.mesh.namespace();
    let mut uninstalled = Vec::new();
    for kind in [Kind::HELM_RELEASE, Kind::APPLICATION] {
        let target = ObjectRef::new(kind, namespace, ISTIOD);
        let live = match reader.get(cluster, &target).await {
            Err(Failure { fault: Fault::NotInstalled, .. }) => {
                uninstalled.push(kind);
                continue;
            }
            found => found?,
        };
        let Some(live) = live else { continue };
        uninstalled.into_iter().for_each(|kind| reader.forget(cluster, Scope::all(kind)));
        let is_ready = match live.readiness(kind) {
            Readiness::Ready => true,
            _ => live.observed().is_true("Ready"),
        };
        return match is_ready {
            true => Ok(live.decode().unwrap_or_default()),
            false => Err(Halt::waiting(format!("{target} is not ready"))),
        };
    }
    Err(Halt::waiting(format!(
        "the release {namespace}/{ISTIOD} does not exist yet; without Istio, pass \
         --subroutines-deployment-enable-istio=false"
    )))
}

fn ready_since(release: &Value) -> Option<Timestamp> {
    let status = &release["status"];
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let ready =
        conditions.find(|condition| condition["type"] == "Ready").unwrap_or(&status["health"]);
    time(&ready["lastTransitionTime"]).or_else(|| time(&status["operationState"]["finishedAt"]))
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}
