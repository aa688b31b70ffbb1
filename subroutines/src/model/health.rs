//! The health of a release or a source. Each kind of release computes its health in its own file.

use crate::base::{Digest, differs_only_in_noise};
use crate::object::{Kind, Live, ObjectRef};
use std::time::Duration;

/// A release, and the live objects that its chart comes through.
#[derive(Clone, Copy)]
pub struct ReleaseObjects<'a> {
    pub kind: Kind,
    pub release: &'a Live,
    /// The object that `release::source_of` names, if it exists.
    pub source: Option<&'a Live>,
    /// The object that `release::helm_chart_of` names. The HelmChart only explains a wait, so it is optional.
    pub helm_chart: Option<&'a Live>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// The object's spec is applied.
    Ready,
    Progressing,
    /// The controller does not reconcile the object.
    Suspended {
        /// Whether the controller applied the current chart before the suspension.
        is_current: bool,
    },
    /// The object is a Module whose plan awaits approval.
    AwaitingApproval,
    /// The controller has failed, and retries.
    Failed,
    /// The controller has failed, and has given up.
    Stalled,
}

/// The state of a release or a source, and the cause of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Health {
    pub state: State,
    /// The object that the reason is about: the release, or the object that blocks it.
    pub object: ObjectRef,
    /// The cause in a few words. With [`State::Ready`] the reason is empty, or a warning.
    pub reason: String,
    /// The controller's message, without Helm values or other secrets. May be empty.
    pub detail: String,
    /// The HelmRepository's index may be too old for the chart. This value of
    /// `reconcile.fluxcd.io/requestedAt` makes Flux fetch the index again.
    pub(crate) index_request: Option<String>,
    /// The controller is at work on earlier content, and may be for this long.
    pub(crate) busy_for: Option<Duration>,
    /// The failure is certainly one of the current spec and chart.
    pub(crate) is_own_failure: bool,
    /// The controller has looked at the current spec, and goes on once the operator lets it take the objects that exist.
    pub(crate) awaits_takeover: bool,
    /// A digest that stays the same while the controller retries the same thing.
    pub(super) attempt: Digest,
    pub(super) sync_stage: SyncStage,
    /// The controller is at work, and its status does not say how the last try ended.
    pub(super) is_in_a_try: bool,
    /// The trouble counts only if the release has not been Ready with this attempt: the chart cannot be pulled
    /// again, or Argo CD repairs a drift.
    pub(super) may_stay_ready: bool,
}

/// How far Argo CD is with an Application that has no error of its own, and is not Ready.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SyncStage {
    None,
    Syncing,
    /// Only the health of the Application's objects is in the way.
    Synced,
}

/// What a release's health means for its component. Each text is a whole message.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Readiness {
    /// The release runs what it was given. The warning names a failure that harms nothing yet.
    Ready {
        warning: Option<String>,
    },
    /// The input suspends the release. Flux skips such a release, so a wait would never end.
    SuspendedByInput,
    Progressing(String),
    /// Someone has suspended the release before it applied its chart.
    Paused(String),
    /// The release is a Module whose plan waits.
    AwaitingApproval(String),
    /// The release has applied its content, and what the release has installed is gone or down.
    Degraded(String),
    /// `is_final` says that the release's controller has given up.
    Failed {
        message: String,
        is_final: bool,
    },
}

impl Default for Readiness {
    fn default() -> Self {
        Self::Progressing(String::new())
    }
}

impl Readiness {
    pub const READY: Self = Self::Ready { warning: None };

    /// `health` is `None` if `release` does not exist.
    pub fn of(release: &ObjectRef, health: Option<&Health>, is_suspended_by_input: bool) -> Self {
        let Some(health @ Health { object, reason, .. }) = health else {
            return Self::Progressing(format!("{release} does not exist yet"));
        };
        let failed = |verb, is_final| Self::Failed {
            message: format!("{object} {verb}: {}", health.cause()),
            is_final,
        };
        match health.state {
            State::Suspended { .. } if is_suspended_by_input => Self::SuspendedByInput,
            State::Suspended { is_current: false } => {
                Self::Paused(format!("{object} is suspended, so its chart is not applied"))
            }
            State::Ready if health.has_trouble() => Self::Ready {
                warning: Some(format!("{object} stays as it was last applied: {}", health.cause())),
            },
            State::Ready | State::Suspended { is_current: true } => Self::READY,
            State::Progressing => Self::Progressing(format!("{object} is not ready: {reason}")),
            State::AwaitingApproval => Self::AwaitingApproval(format!("{object}: {reason}")),
            State::Failed => failed("failed", false),
            State::Stalled => failed("failed and is not retried", true),
        }
    }

    /// Whether nothing more is to be expected of the release.
    pub fn is_up(&self) -> bool {
        matches!(self, Self::Ready { .. } | Self::SuspendedByInput)
    }

    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Failed { message, .. } | Self::Degraded(message) => Some(message),
            _ => None,
        }
    }
}

impl State {
    /// Whether the current chart is applied, even if the controller has been stopped since.
    pub(crate) fn is_applied(self) -> bool {
        matches!(self, Self::Ready | Self::Suspended { is_current: true })
    }
}

impl Health {
    pub(super) fn ready(object: ObjectRef, attempt: Digest) -> Self {
        Self {
            state: State::Ready,
            object,
            reason: String::new(),
            detail: String::new(),
            index_request: None,
            busy_for: None,
            is_own_failure: false,
            awaits_takeover: false,
            attempt,
            sync_stage: SyncStage::None,
            is_in_a_try: false,
            may_stay_ready: false,
        }
    }

    pub(super) fn with(self, state: State, reason: &str, detail: &str) -> Self {
        Self { state, reason: reason.to_owned(), detail: detail.to_owned(), ..self }
    }

    pub(super) fn awaiting_takeover(self, reason: &str) -> Self {
        let waiting = self.with(State::Progressing, reason, "");
        Self { awaits_takeover: true, is_own_failure: false, ..waiting }
    }

    pub(super) fn not_reconciled(self) -> Self {
        self.with(State::Progressing, "not reconciled yet", "")
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed | State::Stalled)
    }

    /// Whether the release's controller has applied the current spec, whatever has become of the objects.
    pub(crate) fn has_applied(&self) -> bool {
        self.state.is_applied() || self.sync_stage == SyncStage::Synced
    }

    /// The reason, followed by the controller's message if there is one.
    pub fn cause(&self) -> String {
        if self.detail.is_empty() {
            self.reason.clone()
        } else {
            format!("{}: {}", self.reason, self.detail)
        }
    }

    /// Whether the health names a failure, even if only as a warning.
    pub(crate) fn has_trouble(&self) -> bool {
        self.has_failed() || (self.state == State::Ready && !self.reason.is_empty())
    }

    /// What to report, given the `earlier` report. A controller that tries the same thing again clears its
    /// error meanwhile, and words it a little differently each time. Reporting each change would cost status
    /// writes without end.
    pub(crate) fn after(mut self, earlier: Option<&Self>) -> Self {
        let Some(earlier) = earlier.filter(|earlier| earlier.attempt == self.attempt) else {
            return self;
        };
        if self.may_stay_ready && earlier.state == State::Ready {
            if !self.has_failed() {
                return earlier.clone();
            }
            self.state = State::Ready;
        }
        if !earlier.has_trouble() {
            return self;
        }
        if self.is_in_a_try {
            return earlier.clone();
        }
        if self.reason == earlier.reason && differs_only_in_noise(&self.detail, &earlier.detail) {
            return Self { detail: earlier.detail.clone(), ..self };
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(state: State, reason: &str, is_suspended_by_input: bool) -> Readiness {
        let release = ObjectRef::new(Kind::CONFIG_MAP, "ns", "a");
        let health = Health::ready(release.clone(), Digest::of("")).with(state, reason, "");
        Readiness::of(&release, Some(&health), is_suspended_by_input)
    }

    #[test]
    fn a_suspended_release_is_awaited_only_if_someone_else_keeps_its_chart_back() {
        let suspended = |is_current| State::Suspended { is_current };
        assert_eq!(of(suspended(false), "", true), Readiness::SuspendedByInput);
        assert_eq!(of(suspended(true), "", false), Readiness::READY);
        assert!(matches!(of(suspended(false), "", false), Readiness::Paused(_)));
    }

    #[test]
    fn a_failure_is_only_a_warning_while_the_release_still_runs_its_chart() {
        let message = "ConfigMap ns/a failed and is not retried: SyncFailed".into();
        assert_eq!(
            of(State::Stalled, "SyncFailed", false),
            Readiness::Failed { message, is_final: true }
        );
        let warning = Some("ConfigMap ns/a stays as it was last applied: ComparisonError".into());
        assert_eq!(of(State::Ready, "ComparisonError", false), Readiness::Ready { warning });
    }
}
