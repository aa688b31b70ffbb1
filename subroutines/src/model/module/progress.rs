//! How far a run's Job is, and what is in its way.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, Pod, PodCondition, PodStatus};

use crate::base::clipped;
use crate::object::Live;

/// What a Job's conditions say about its end.
pub(crate) struct JobEnd {
    /// The reason with which the Job has ended, if it has.
    reason: Option<String>,
    /// The Job has passed its deadline, and may still wait for its Pod to stop.
    is_overdue: bool,
}

impl JobEnd {
    pub fn of(job: &Live) -> Self {
        let status = job.status(&job.key).unwrap_or_default();
        let reason_of = |types: [&str; 2]| {
            let type_ = types.into_iter().find(|type_| status.is_true(type_))?;
            Some(status.condition(type_)?.reason.clone())
        };
        let is_overdue =
            reason_of(["Failed", "FailureTarget"]).is_some_and(|it| it == "DeadlineExceeded");
        Self { reason: reason_of(["Failed", "Complete"]), is_overdue }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum JobProgress {
    /// The Job has no Pod yet, or its Pod has not started.
    Pending,
    Running,
    /// The Pod has started, and will not finish its run. The text is the cause.
    Stopping(String),
    /// No Pod of the Job runs, and none will. The text is the cause.
    Ended(String),
}

const OVERDUE: &str = "the run took longer than spec.timeout";

impl JobProgress {
    /// `job` is `None` if the Job does not exist. `pods` are the Job's own.
    pub fn of(job: Option<&JobEnd>, pods: &[Arc<Live>]) -> Self {
        let pods = Vec::from_iter(pods.iter().map(|live| ObservedPod::of(live)));
        let is_overdue = job.is_some_and(|job| job.is_overdue);
        if let Some(pod) = pods.iter().find(|pod| !matches!(pod.phase(), "Succeeded" | "Failed")) {
            return pod.progress(is_overdue);
        }
        let pod = pods.first();
        Self::Ended(match job {
            None => "the run's Job was deleted".into(),
            Some(JobEnd { reason: None, .. }) if pod.is_none() => return Self::Pending,
            Some(JobEnd { reason: None, .. }) => return Self::Running,
            _ if is_overdue => OVERDUE.into(),
            _ => pod.and_then(ObservedPod::end).unwrap_or_else(|| "the run's Pod is gone".into()),
        })
    }

    pub fn pods_of(job: &str, all: &[Arc<Live>]) -> Vec<Arc<Live>> {
        all.iter()
            .filter(|pod| pod.label("batch.kubernetes.io/job-name") == Some(job))
            .cloned()
            .collect()
    }
}

struct ObservedPod<'a> {
    live: &'a Live,
    node: String,
    status: PodStatus,
}

impl<'a> ObservedPod<'a> {
    fn of(live: &'a Live) -> Self {
        let Pod { spec, status, .. } = live.decode().unwrap_or_default();
        let node = spec.and_then(|spec| spec.node_name).unwrap_or_default();
        Self { live, node, status: status.unwrap_or_default() }
    }

    fn phase(&self) -> &str {
        self.status.phase.as_deref().unwrap_or("Pending")
    }

    fn condition(&self, type_: &str, status: &str) -> Option<&PodCondition> {
        self.status.conditions.iter().flatten().find(|it| it.type_ == type_ && it.status == status)
    }

    fn container(&self) -> Option<&ContainerStatus> {
        self.status.container_statuses.iter().flatten().find(|it| it.name == "runner")
    }

    fn progress(&self, is_overdue: bool) -> JobProgress {
        let (name, node) = (self.live.key.name(), &self.node);
        // Only the kubelet writes a container's status, and the node controller writes the Pod's condition.
        let is_lost = self.condition("Ready", "False").is_some()
            && self.container().is_some_and(|it| it.ready);
        let why = if is_overdue { Some(OVERDUE.into()) } else { self.disruption() };
        match (is_lost, self.live.deleting) {
            (true, _) => JobProgress::Stopping(format!(
                "the node {node} of Pod {name} does not answer; the next run starts when the Pod is gone"
            )),
            (_, true) => JobProgress::Stopping(format!(
                "{}; the next run starts when Pod {name} has stopped on the node {node}",
                why.as_deref().unwrap_or("the run's Pod was deleted")
            )),
            _ if self.phase() == "Pending" => JobProgress::Pending,
            _ => JobProgress::Running,
        }
    }

    fn disruption(&self) -> Option<String> {
        let reason = self.condition("DisruptionTarget", "True").and_then(|it| it.reason.as_deref());
        Some(format!("the run's Pod was evicted ({})", reason.or(self.status.reason.as_deref())?))
    }

    fn end(&self) -> Option<String> {
        self.disruption().or_else(|| exit_of(self.container()?.state.as_ref()?))
    }
}

/// The message is the end of the runner's log, which has no secrets.
fn exit_of(runner: &ContainerState) -> Option<String> {
    let ended = runner.terminated.as_ref()?;
    let last_line = ended.message.as_deref().and_then(|log| log.lines().next_back());
    Some(match last_line.and_then(|line| line.strip_prefix("error: ")) {
        Some(error) => clipped(error.into(), 500),
        None => {
            let reason = ended.reason.as_deref().unwrap_or("Error");
            format!("the run's Pod ended with {reason}, and the exit code {}", ended.exit_code)
        }
    })
}
