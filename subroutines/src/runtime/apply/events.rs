//! Kubernetes events. They use the core API: existing installations' RBAC grants no other.

use jiff::Timestamp;
use serde_json::json;

use super::Applier;
use crate::base::digest::Digest;
use crate::base::names::shortened;
use crate::base::text::clipped;
use crate::object::{DesiredObject, Kind, Live, ObjectRef};
use crate::runtime::cluster::Cluster;

const COMPONENT: &str = "platform-mesh-operator";
const MAX_MESSAGE: usize = 1024;

/// An event that is yet to be recorded.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Event {
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: false, reason, message: message.into() }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::normal(reason, message) }
    }
}

impl Applier {
    /// Events are best effort: everything in one is also in the status or the log.
    pub async fn record_event(&self, cluster: &Cluster, kind: Kind, subject: &Live, event: &Event) {
        let id = format!("{:x}", Timestamp::now().as_nanosecond());
        self.send_event(cluster, &event_object(kind, subject, event, &id), event).await;
    }

    /// For a subject with no status of ours to remember in: says nothing while an event with the
    /// same words exists.
    pub async fn record_event_once(
        &self,
        cluster: &Cluster,
        kind: Kind,
        subject: &Live,
        event: &Event,
    ) {
        let object = event_object(
            kind,
            subject,
            event,
            &Digest::of_parts([&subject.uid, &event.message]).short(),
        );
        if !matches!(cluster.fetch(object.target()).await, Ok(Some(_))) {
            self.send_event(cluster, &object, event).await;
        }
    }

    async fn send_event(&self, cluster: &Cluster, object: &DesiredObject, event: &Event) {
        if event.is_warning {
            tracing::warn!(reason = event.reason, "{}", event.message);
        }
        if !self.is_muted
            && let Err(failure) = self.writer.create(cluster, object).await
        {
            tracing::warn!(%failure, "cannot record an event");
        }
    }
}

fn event_object(kind: Kind, subject: &Live, event: &Event, id: &str) -> DesiredObject {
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
        "type": if event.is_warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": clipped(event.message.clone(), MAX_MESSAGE),
        "source": {"component": COMPONENT},
        "reportingComponent": COMPONENT,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    DesiredObject::new(
        ObjectRef::new(Kind::EVENT, namespace, &format!("{}.{id}", shortened(name, 200))),
        body,
    )
}
