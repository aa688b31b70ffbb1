//! Whether a release has applied its chart and its values, by what Flux or Argo CD reports.
//!
//! The controller and `status` both ask [`health`]. It needs no cluster and no clock.

mod argo;
mod flux;
mod flux_status;
#[cfg(test)]
mod tests;

pub(crate) use self::argo::{StaleSync, is_synced, stale_sync};
use crate::digest::Digest;
use crate::object::{Kind, Live, ObjectRef, Readiness};
use crate::text::differs_only_in_noise;

/// A release, and the live objects that its chart comes through.
#[derive(Clone, Copy)]
pub struct Objects<'a> {
    /// HelmRelease, Kustomization or Application.
    pub kind: Kind,
    /// The release.
    pub release: &'a Live,
    /// The object that [`source_of`] names, if it exists.
    pub source: Option<&'a Live>,
    /// The object that [`helm_chart_of`] names. It only explains a wait, so it may be left out.
    pub helm_chart: Option<&'a Live>,
}

/// How far an object is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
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
    attempt: Digest,
    /// The controller is at work, and its status does not say how the last try ended.
    is_in_a_try: bool,
    /// The chart cannot be pulled, and the status does not say whether it is the one that runs.
    may_be_a_failed_poll: bool,
}

/// The health of a release. It is Ready only with the chart that its source names now.
pub fn health(objects: Objects<'_>) -> Health {
    match objects.kind {
        Kind::APPLICATION => argo::health(objects.release),
        _ => flux::release_health(objects),
    }
}

/// The health of a Flux source by itself.
pub fn source_health(kind: Kind, source: &Live) -> Health {
    flux::source_health(kind, source)
}

/// The Flux source that a release takes its chart or its manifests from.
pub fn source_of(kind: Kind, release: &Live) -> Option<ObjectRef> {
    flux_status::of(kind, release).source.clone()
}

/// The HelmChart that Flux has made for a HelmRelease.
pub fn helm_chart_of(kind: Kind, release: &Live) -> Option<ObjectRef> {
    flux_status::of(kind, release).helm_chart.clone()
}

impl Health {
    fn ready(object: ObjectRef, attempt: Digest) -> Self {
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

    fn with(self, state: State, reason: &str, detail: &str) -> Self {
        Self { state, reason: reason.to_owned(), detail: detail.to_owned(), ..self }
    }

    fn not_reconciled(self) -> Self {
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

impl Live {
    /// Whether its controller has brought its current spec about. This looks at the object alone;
    /// [`health`] also asks whether a release has the chart of its source.
    pub fn readiness(&self, kind: Kind) -> &Readiness {
        self.readiness.get_or_init(|| {
            let health = match kind {
                Kind::APPLICATION => argo::health(self),
                _ => flux::by_ready_condition(kind, self),
            };
            match health.state {
                State::Ready => Readiness::Ready,
                State::Suspended { .. } => Readiness::Suspended,
                State::Progressing => Readiness::Progressing(health.reason),
                State::Failed | State::Stalled => Readiness::Failed(health.reason),
            }
        })
    }
}
