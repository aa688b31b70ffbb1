//! With Istio, the operator can reach kcp only through a sidecar. The operator may have installed
//! Istio itself, after its own Pod was made.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::Session;
use crate::model::health::State;
use crate::model::release::application;
use crate::object::{Kind, Live, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Cluster, Failure, Fault, Scope};

const ISTIOD: &str = "istio-istiod";

#[derive(Debug, PartialEq)]
enum Sidecar {
    Present,
    /// The Pod is older than istiod, so a new Pod will get the sidecar.
    AfterRestart,
    /// The Pod was made while istiod ran, and would come back without a sidecar for ever.
    NotInjected,
}

/// `infra` is the cluster that has istiod's release, and `own` the cluster with the operator's Pod.
pub(crate) async fn check(
    session: Session<'_>,
    infra: &Arc<Cluster>,
    own: &Arc<Cluster>,
) -> Result<(), Blocked> {
    let istiod = istiod(session, infra).await?;
    if session.flags.is_local {
        return Ok(());
    }
    let name = std::env::var("HOSTNAME").unwrap_or_default();
    let target = ObjectRef::new(Kind::POD, &own.default_namespace(), &name);
    let outside = || {
        Blocked::waiting(format!(
            "the operator's own {target} is not found; outside a Pod, pass --is-local"
        ))
    };
    let pod = session.applier.reader.get(own, &target).await?.ok_or_else(outside)?;
    match sidecar(&pod.decode_named(&target)?, &istiod) {
        Sidecar::Present => Ok(()),
        Sidecar::NotInjected => Err(Blocked::waiting(format!(
            "{target} has no Istio sidecar; switch injection on for it, and delete it"
        ))),
        Sidecar::AfterRestart => {
            // The kubelet then sends SIGTERM, and the operator stops as cleanly as ever.
            if !pod.deleting {
                session.applier.delete(own, Kind::POD, &pod).await?;
            }
            Err(Blocked::waiting(format!("{target} restarts to get its Istio sidecar")))
        }
    }
}

fn sidecar(pod: &Value, istiod: &Value) -> Sidecar {
    let lists = ["containers", "initContainers"].map(|list| pod["spec"][list].as_array());
    let created = time(&pod["metadata"]["creationTimestamp"]);
    if lists.into_iter().flatten().flatten().any(|container| container["name"] == "istio-proxy") {
        Sidecar::Present
    } else if ready_since(istiod).is_some_and(|since| created < Some(since)) {
        Sidecar::AfterRestart
    } else {
        Sidecar::NotInjected
    }
}

/// The release of istiod, once it is ready.
async fn istiod(session: Session<'_>, infra: &Arc<Cluster>) -> Result<Value, Blocked> {
    let (reader, namespace) = (&session.applier.reader, session.owner.namespace());
    let mut uninstalled = Vec::new();
    for kind in [Kind::HELM_RELEASE, Kind::APPLICATION] {
        let target = ObjectRef::new(kind, namespace, ISTIOD);
        let live = match reader.get(infra, &target).await {
            Err(Failure { fault: Fault::NotInstalled, .. }) => {
                uninstalled.push(kind);
                continue;
            }
            found => found?,
        };
        let Some(live) = live else { continue };
        for kind in uninstalled {
            reader.forget(infra, Scope::all(kind));
        }
        if !is_running(&target, &live)? {
            return Err(Blocked::waiting(format!("{target} is not ready")));
        }
        return Ok(live.decode_named(&target)?);
    }
    Err(Blocked::waiting(format!(
        "the release {namespace}/{ISTIOD} does not exist yet; without Istio, pass \
         --subroutines-deployment-enable-istio=false"
    )))
}

/// Any version of istiod injects sidecars, so the release need not be up to date.
fn is_running(target: &ObjectRef, release: &Live) -> Result<bool, Blocked> {
    Ok(match target.kind {
        Kind::APPLICATION => application::observe(release).health.state == State::Ready,
        _ => release.status(target)?.is_true("Ready"),
    })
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_restarts_only_if_it_lacks_the_sidecar_and_is_older_than_istiod() {
        let ready = json!({"type": "Ready", "lastTransitionTime": "2026-03-01T10:00:00Z"});
        let istiod = json!({"status": {"conditions": [ready]}});
        let of = |created: &str, container: &str| {
            let spec = json!({"initContainers": [{"name": container}]});
            sidecar(&json!({"metadata": {"creationTimestamp": created}, "spec": spec}), &istiod)
        };
        assert_eq!(of("2026-03-01T09:00:00Z", "istio-proxy"), Sidecar::Present);
        assert_eq!(of("2026-03-01T09:00:00Z", "other"), Sidecar::AfterRestart);
        assert_eq!(of("2026-03-01T10:00:00Z", "other"), Sidecar::NotInjected);
    }
}
