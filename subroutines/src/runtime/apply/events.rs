//! Kubernetes events, sent through the core API: existing installations' RBAC grants no other API.

use crate::runtime::Event;
use jiff::Timestamp;
use serde_json::json;

use super::{Applier, Subject};
use crate::base::{Digest, clipped, shortened};
use crate::object::{DesiredObject, Kind, Live, ObjectRef};
use crate::runtime::EventReason;
use crate::runtime::cluster::Cluster;
use crate::runtime::event::EventCategory;

const COMPONENT: &str = "platform-mesh-operator";
const MAX_MESSAGE: usize = 1024;

impl Applier {
    /// Events are best effort: everything in an event is also in the status or the log.
    pub async fn record_event(&self, Subject { cluster, kind, live }: Subject<'_>, event: &Event) {
        let id = format!("{:x}", Timestamp::now().as_nanosecond());
        self.send_event(cluster, &event_object(kind, live, event, &id), event).await;
    }

    /// Records the event unless an event with the same message exists. This is for a subject that
    /// has no status of ours in which to remember the event.
    pub async fn record_event_once(
        &self,
        Subject { cluster, kind, live }: Subject<'_>,
        event: &Event,
    ) {
        let id = Digest::of_parts([&live.uid, &event.message]).short();
        let object = event_object(kind, live, event, &id);
        if !matches!(cluster.fetch(object.target()).await, Ok(Some(_))) {
            self.send_event(cluster, &object, event).await;
        }
    }

    async fn send_event(&self, cluster: &Cluster, object: &DesiredObject, event: &Event) {
        let (reason, message) = (event.reason.name(), &event.message);
        match event.reason.category() {
            EventCategory::Failure => tracing::warn!(reason, "{message}"),
            // Each write has a log line of its own.
            _ if event.reason == EventReason::Applied => {}
            _ => tracing::info!(reason, "{message}"),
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
        "type": if event.reason.category() == EventCategory::Failure { "Warning" } else { "Normal" },
        "reason": event.reason.name(),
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
