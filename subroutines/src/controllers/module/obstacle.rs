//! Why a run's Pod does not start.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::env::ModuleEnv;
use crate::model::module::StartedRun;
use crate::model::workload::{PodStatus, WarningEvent, group_of, obstacle_of};
use crate::object::{Kind, Live, Summary};
use crate::runtime::cluster::{Scope, Selector, Wanted};

/// Most Pods start sooner than this, and then no Event is read.
const BEFORE_READING_EVENTS: Duration = Duration::from_secs(3);

/// `pod` is the Job's pending Pod, if the Job has one.
pub(super) async fn find(
    env: &ModuleEnv<'_>,
    run: &StartedRun,
    pod: Option<&Arc<Live>>,
) -> Option<String> {
    let (job, reader) = (env.objects.named(Kind::JOB, &run.job), &env.applier.reader);
    let pod = match pod {
        Some(pod) => Some(PodStatus::of(Kind::POD, pod)?),
        None => None,
    };
    let pending = env.now.duration_since(run.started).unsigned_abs();
    if let Some(rest) = BEFORE_READING_EVENTS.checked_sub(pending) {
        reader.signal().wake_at(Instant::now() + rest);
        return obstacle_of(pod.as_ref(), None);
    }
    let scope = Scope::summaries::<WarningEvent>(
        Kind::EVENT,
        Some(job.key.namespace()),
        Selector::Fields("type=Warning"),
    );
    let mut warning = None;
    for group in pod
        .as_ref()
        .map_or_else(|| vec![group_of(job.kind.name(), &job.key)], PodStatus::event_groups)
    {
        // Without the Events only a cause is missing.
        let events = reader
            .summaries::<WarningEvent>(env.cluster, &scope, Wanted::Group(&group), &job)
            .await;
        warning = events.unwrap_or_default().pop().or(warning);
    }
    obstacle_of(pod.as_ref(), warning.as_ref().map(|event| &*event.message))
}
