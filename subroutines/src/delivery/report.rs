//! What delivery says about each component.

use std::collections::BTreeMap;

use crate::base::some_of;
use crate::model::health::{Health, Readiness};
use crate::model::workload::Vitals;
use crate::object::{Key, Kind};
use crate::runtime::cluster::Failure;
use crate::runtime::{Applied, Blocked, Category, Done, Outcome};

/// The reports, by component.
pub(crate) type Reports = BTreeMap<Key, ComponentReport>;

/// The default is the report of a component whose objects are all written.
#[derive(Clone, Default)]
pub(crate) struct ComponentReport {
    pub source: WriteState,
    /// The release must not be written, since it would have no source or someone else's source.
    pub(super) lacks_source: bool,
    /// The release gets its new version once Flux has fetched a Helm repository's index.
    pub awaits_index: bool,
    pub release: WriteState,
    /// The retired component whose release must be gone before this release is created.
    pub predecessor: Option<Key>,
    /// What the release's controller says. The next report goes by this health to tell a retry from news.
    pub(super) health: Option<Health>,
    /// `None` without a release, and until the health has been read.
    pub vitals: Option<Result<Vitals, Failure>>,
}

/// How the write of one object has ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum WriteState {
    #[default]
    Current,
    /// The object needs no write, or the operator would not write it anyway. The text says why.
    LeftAlone(String),
    Blocked(Blocked),
}

impl From<Result<Applied, Blocked>> for WriteState {
    fn from(result: Result<Applied, Blocked>) -> Self {
        match result {
            Ok(Applied::Paused(note)) => Self::LeftAlone(note),
            Ok(_) => Self::Current,
            Err(blocked) => Self::Blocked(blocked),
        }
    }
}

impl WriteState {
    pub fn blocked(&self) -> Option<&Blocked> {
        match self {
            Self::Blocked(blocked) => Some(blocked),
            _ => None,
        }
    }

    /// Keeps the graver of two causes.
    pub fn block(&mut self, blocked: Blocked) {
        if self.blocked().is_none_or(|known| known.category < blocked.category) {
            *self = Self::Blocked(blocked);
        }
    }
}

impl ComponentReport {
    /// Whether the source and the release are as desired, and nobody has paused them.
    pub fn is_written(&self) -> bool {
        self.source == WriteState::Current && self.release == WriteState::Current
    }

    pub fn is_refused(&self) -> bool {
        let mut blockers = self.source.blocked().into_iter().chain(self.release.blocked());
        blockers.any(|blocked| blocked.category == Category::Error)
    }

    /// Says that someone else has the release, or objects of the release.
    pub fn contest(&self) -> Option<&Blocked> {
        self.release.blocked().filter(|blocked| blocked.category == Category::Contested)
    }

    pub fn readiness(&self) -> Option<&Readiness> {
        self.vitals.as_ref()?.as_ref().ok().map(|vitals| &vitals.readiness)
    }

    pub fn has_failed(&self) -> bool {
        self.readiness().is_some_and(|readiness| readiness.failure().is_some())
    }

    pub fn not_ready(&self) -> Option<Blocked> {
        let (category, message) =
            match self.vitals.as_ref()?.as_ref().map(|vitals| &vitals.readiness) {
                Ok(Readiness::Ready { .. } | Readiness::SuspendedByInput) => return None,
                Ok(Readiness::Progressing(message)) => (Category::Waiting, message),
                Ok(Readiness::Paused(message)) => (Category::Suspended, message),
                Ok(Readiness::AwaitingApproval(message)) => (Category::AwaitingApproval, message),
                Ok(Readiness::Failed { message, .. } | Readiness::Degraded(message)) => {
                    (Category::Failed, message)
                }
                Err(failure) => return Some(failure.clone().into()),
            };
        Some(Blocked::new(category, message))
    }

    /// The failure, if the release's controller has given up and no fix is on its way.
    pub fn stalled(&self) -> Option<Blocked> {
        let is_final = matches!(self.readiness(), Some(Readiness::Failed { is_final: true, .. }));
        self.not_ready().filter(|_| is_final && !self.awaits_index)
    }

    /// The failure, if a registry has answered that it lacks the chart's tag. Flux asks again for ever.
    pub fn lacks_chart(&self) -> Option<Blocked> {
        let health = self
            .health
            .as_ref()
            .filter(|health| health.has_failed() && health.object.kind == Kind::OCI_REPOSITORY)?;
        self.not_ready().filter(|_| {
            ["MANIFEST_UNKNOWN", "NAME_UNKNOWN"].iter().any(|code| health.detail.contains(code))
        })
    }

    /// A failure that harms nothing that runs, and what the operator may not read.
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.vitals.iter().flatten().flat_map(|vitals| {
            let failure = if let Readiness::Ready { warning } = &vitals.readiness {
                warning.as_ref()
            } else {
                None
            };
            failure.into_iter().chain(&vitals.unread)
        })
    }

    /// The gravest thing that keeps the component from being written and up.
    pub fn cause(&self) -> Option<Blocked> {
        let unwritten = self.source.blocked().into_iter().chain(self.release.blocked()).cloned();
        // Of equally grave causes the first counts, and `max_by_key` gives the last.
        unwritten.chain(self.not_ready()).rev().max_by_key(|blocked| blocked.category)
    }
}

/// Notes why a component's release is not written.
pub(super) fn block(reports: &mut Reports, component: &Key, blocked: Blocked) {
    reports.entry(component.clone()).or_default().release.block(blocked);
}

/// The condition of a subroutine that has written these objects.
pub(crate) fn outcome_of<'a>(states: impl IntoIterator<Item = &'a WriteState>) -> Outcome {
    let (mut notes, mut blockers) = (Vec::new(), Vec::new());
    for state in states {
        match state {
            WriteState::Current => {}
            WriteState::LeftAlone(note) => notes.push(note),
            WriteState::Blocked(blocked) => blockers.push(blocked.clone()),
        }
    }
    Blocked::any_of(blockers).map(|()| Done(some_of(notes, "; ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed() -> ComponentReport {
        let readiness = Readiness::Failed { message: "failed".into(), is_final: true };
        ComponentReport { vitals: Some(Ok(readiness.into())), ..ComponentReport::default() }
    }

    #[test]
    fn a_failure_is_graver_than_a_wait_and_less_grave_than_a_refused_write() {
        let cause = |blocked| {
            ComponentReport { release: WriteState::Blocked(blocked), ..failed() }
                .cause()
                .unwrap()
                .category
        };
        assert_eq!(cause(Blocked::waiting("waits")), Category::Failed);
        assert_eq!(cause(Blocked::error("refused")), Category::Error);
    }

    #[test]
    fn a_release_whose_new_version_waits_for_the_index_has_not_stalled() {
        assert_eq!(failed().stalled(), Some(Blocked::failed("failed")));
        assert_eq!(ComponentReport { awaits_index: true, ..failed() }.stalled(), None);
    }
}
