//! Restarting kcp's shards, which read their webhook's kubeconfig only when they start.

use serde_json::Value;

use super::Session;
use crate::model::kcp::inventory::Restart;
use crate::object::{Kind, Live};
use crate::runtime::Blocked;
use crate::runtime::cluster::Scope;

/// The proxies, the cache server and the virtual workspaces do not call the webhook.
const SHARDS: &str = "app.kubernetes.io/name=kcp,app.kubernetes.io/component in (rootshard,shard)";

/// Deletes one Pod at a time. The Pods are recorded before the first Pod is deleted, so that after
/// a crash their successors are left alone.
pub(super) async fn finish(session: Session<'_>) -> Result<(), Blocked> {
    let Some(restart) = session.inventory().await?.restart else { return Ok(()) };
    let (applier, cluster) = (session.applier, session.runtime);
    let scope = Scope::labelled(Kind::POD, Some(&session.flags.place.namespace), SHARDS.into());
    let mut pods = applier.reader.list(cluster, scope, None).await?.to_vec();
    // An evicted Pod stays in the list long after it was replaced.
    pods.retain(|pod| !pod.decode().is_ok_and(|pod: Value| pod["status"]["phase"] == "Failed"));
    // A terminating Pod, as on a node that is drained, has a successor that counts in its place.
    let (terminating, pods): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| pod.deleting);
    let uids = match restart {
        Restart::Pods(uids) => uids,
        Restart::Due => {
            let uids: Vec<_> = pods.iter().map(|pod| pod.uid.clone()).collect();
            session.record(|record| record.restart = Some(Restart::Pods(uids.clone()))).await?;
            uids
        }
    };
    let waiting = |pod: &Live, why: &str| {
        Blocked::waiting(format!("kcp restarts for its webhook's new CA: Pod {} {why}", pod.key))
    };
    let is_ready = |pod: &Live| pod.status(&pod.key).is_ok_and(|status| status.is_true("Ready"));
    let old = || pods.iter().filter(|pod| uids.contains(&pod.uid));
    // A Pod that is not Ready serves nobody, and may be waiting for this very CA.
    let next = match (old().find(|pod| !is_ready(pod)), old().next()) {
        (Some(unready), _) => unready,
        (None, Some(first)) => match pods.iter().find(|pod| !is_ready(pod)) {
            Some(pod) => return Err(waiting(pod, "is not Ready")),
            None if pods.len() < uids.len() => {
                if let Some(pod) = terminating.first() {
                    return Err(waiting(pod, "is terminating"));
                }
                let why = "waits until the Pod before it is replaced; delete it yourself if kcp \
                           was scaled down";
                return Err(waiting(first, why));
            }
            None => first,
        },
        (None, None) => return session.record(|record| record.restart = None).await.map(drop),
    };
    // The watch may not show the previous deletion yet.
    if cluster.fetch(&Kind::POD.at(&next.key)).await?.is_some_and(|pod| !pod.deleting) {
        applier.delete(cluster, Kind::POD, next).await?;
    }
    Err(waiting(next, "is terminating"))
}
