//! Kubernetes events. They use the core API, which is all that the Go operator's RBAC grants.

use jiff::Timestamp;
use serde_json::json;

use super::Applier;
use crate::cluster::Cluster;
use crate::digest::Digest;
use crate::names::shortened;
use crate::object::{Kind, Live, Object, ObjectRef};
use crate::text::clipped;

const COMPONENT: &str = "platform-mesh-operator";
const MAX_MESSAGE: usize = 1024;

/// Something to tell users in an event.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Notice {
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Notice {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: false, reason, message: message.into() }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::normal(reason, message) }
    }
}

impl Applier {
    /// Events are best effort: everything in one is also in the status or the log.
    pub async fn announce(&self, cluster: &Cluster, kind: Kind, subject: &Live, notice: &Notice) {
        let id = format!("{:x}", Timestamp::now().as_nanosecond());
        self.publish(cluster, &event(kind, subject, notice, &id), notice).await;
    }

    /// For a subject with no status of ours to remember in: says nothing while an event with the
    /// same words exists.
    pub async fn announce_once(
        &self,
        cluster: &Cluster,
        kind: Kind,
        subject: &Live,
        notice: &Notice,
    ) {
        let event = event(
            kind,
            subject,
            notice,
            &Digest::of_parts([&subject.uid, &notice.message]).short(),
        );
        if !matches!(cluster.fetch(event.target()).await, Ok(Some(_))) {
            self.publish(cluster, &event, notice).await;
        }
    }

    async fn publish(&self, cluster: &Cluster, event: &Object, notice: &Notice) {
        if notice.is_warning {
            tracing::warn!(reason = notice.reason, "{}", notice.message);
        }
        if !self.is_muted
            && let Err(failure) = self.writer.create(cluster, event).await
        {
            tracing::warn!(%failure, "cannot record an event");
        }
    }
}

fn event(kind: Kind, subject: &Live, notice: &Notice, id: &str) -> Object {
    let (namespace, name) = (subject.key.namespace(), subject.key.name());
    let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let body = json!({
        "involvedObject": {
            "apiVersion": kind.api_version(),
            "kind": kind.name(),
            "namespace": namespace,
            "name": name,
            "uid": subject.uid,
        },
        "type": if notice.is_warning { "Warning" } else { "Normal" },
        "reason": notice.reason,
        "message": clipped(notice.message.clone(), MAX_MESSAGE),
        "source": {"component": COMPONENT},
        "reportingComponent": COMPONENT,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    Object::new(
        ObjectRef::new(Kind::EVENT, namespace, &format!("{}.{id}", shortened(name, 200))),
        body,
    )
}
