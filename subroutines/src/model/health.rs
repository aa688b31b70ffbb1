//! How far a release or a source is. Each kind of release works it out in its own file.

use crate::base::digest::Digest;
use crate::base::text::differs_only_in_noise;
use crate::object::{Kind, Live, ObjectRef};

/// A release, and the live objects that its chart comes through.
#[derive(Clone, Copy)]
pub struct ReleaseObjects<'a> {
    /// HelmRelease, Kustomization, Application or Module.
    pub kind: Kind,
    /// The release.
    pub release: &'a Live,
    /// The object that `release::source_of` names, if it exists.
    pub source: Option<&'a Live>,
    /// The object that `release::helm_chart_of` names. It only explains a wait, so it may be left out.
    pub helm_chart: Option<&'a Live>,
}

/// How far an object is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// What its spec asks for is applied.
    Ready,
    /// Its controller has yet to finish.
    Progressing,
    /// Its controller does not look at it.
    Suspended {
        /// Whether it applied the current chart before that.
        is_current: bool,
    },
    /// It is a Module, and its plan waits for someone.
    AwaitingApproval,
    /// Its controller has failed, and tries again.
    Failed,
    /// Its controller has failed, and has given up.
    Stalled,
}

/// The state of a release or a source, and the cause of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Health {
    /// How far it is.
    pub state: State,
    /// The object that the reason is about: the release, or what holds it up.
    pub object: ObjectRef,
    /// A few words. With [`State::Ready`] it is empty, or a warning.
    pub reason: String,
    /// The controller's message, without Helm values or other secrets. It may be empty.
    pub detail: String,
    /// The HelmRepository's index may be too old for the chart. This value of
    /// `reconcile.fluxcd.io/requestedAt` makes Flux fetch it again.
    pub(crate) index_request: Option<String>,
    /// Stays the same while the controller tries the same thing.
    pub(super) attempt: Digest,
    /// The controller is at work, and its status does not say how the last try ended.
    pub(super) is_in_a_try: bool,
    /// The chart cannot be pulled, and the status does not say whether it is the one that runs.
    pub(super) may_be_a_failed_poll: bool,
}

impl State {
    /// Whether the current chart is applied, even if the controller has been stopped since.
    pub fn is_applied(self) -> bool {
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
            attempt,
            is_in_a_try: false,
            may_be_a_failed_poll: false,
        }
    }

    pub(super) fn with(self, state: State, reason: &str, detail: &str) -> Self {
        Self { state, reason: reason.to_owned(), detail: detail.to_owned(), ..self }
    }

    pub(super) fn not_reconciled(self) -> Self {
        self.with(State::Progressing, "not reconciled yet", "")
    }

    /// Whether it is Failed or Stalled.
    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed | State::Stalled)
    }

    /// The reason, followed by the controller's message if there is one.
    pub fn cause(&self) -> String {
        if self.detail.is_empty() {
            self.reason.clone()
        } else {
            format!("{}: {}", self.reason, self.detail)
        }
    }

    /// Whether it names a failure, be it as a warning.
    pub(crate) fn has_trouble(&self) -> bool {
        self.has_failed() || (self.state == State::Ready && !self.reason.is_empty())
    }

    /// What to report, given the `earlier` report. A controller that tries the same thing again
    /// clears its error meanwhile, and words it a little differently each time. Following that
    /// would cost status writes without end.
    pub(crate) fn after(mut self, earlier: &Self) -> Self {
        if self.attempt != earlier.attempt {
            return self;
        }
        if self.may_be_a_failed_poll && earlier.state == State::Ready {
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
