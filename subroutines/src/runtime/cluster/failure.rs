//! Why a request or a watch gave no result.

use std::error::Error;
use std::time::Duration;

use crate::base::clipped;
use crate::object::Kind;

/// A failed read or write, in words that are fit for a condition.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub(crate) fault: Fault,
    pub(crate) message: String,
    /// How long the server has asked to be left alone.
    pub(crate) retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    NotInstalled,
    /// The first list has not come in yet.
    NotSynced,
    /// A shard of kcp does not know the workspace. The workspace's objects may still exist.
    UnknownWorkspace,
    /// The operator keeps itself from reading there, for a tenant or for `--watch-namespaces`.
    OutOfReach,
    Status(u16),
    /// No answer came. A write may have happened all the same.
    NoAnswer,
}

impl Failure {
    pub(crate) fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into(), retry_after: None }
    }

    pub(crate) fn not_installed(
        kind: impl std::fmt::Display,
        api_version: &str,
        cluster: &str,
    ) -> Self {
        let mut message =
            format!("the CRD of {kind} ({api_version}) is not installed in {cluster}");
        if api_version.contains(".toolkit.fluxcd.io/") {
            message += "; Flux is missing there, or older than 2.6";
        }
        Self::new(Fault::NotInstalled, message)
    }

    /// The failure of a request outside `namespace`, by a reconciler that is confined to that namespace.
    pub(crate) fn outside(namespace: &str) -> Self {
        Self::new(Fault::OutOfReach, format!("a tenant may reach only its namespace, {namespace}"))
    }

    pub(super) fn of_watch(self, kind: Kind, cluster: &str) -> Self {
        match self.fault {
            Fault::Status(404) => Self::not_installed(kind, kind.api_version(), cluster),
            _ => self.context(format_args!("cannot read {kind} objects in {cluster}")),
        }
    }

    pub(crate) fn context(self, what: impl std::fmt::Display) -> Self {
        Self { message: format!("{what}: {}", clipped(self.message, 600)), ..self }
    }

    /// The HTTP status that the server answered with, if there was an answer.
    pub fn status_code(&self) -> Option<u16> {
        match self.fault {
            Fault::Status(code) => Some(code),
            _ => None,
        }
    }

    /// Whether the cause may be a precondition that has failed, because the cache was behind.
    pub(crate) fn may_be_stale(&self) -> bool {
        matches!(self.fault, Fault::Status(404 | 409 | 422))
    }

    /// Whether the failure may well pass by itself.
    pub(crate) fn is_transient(&self) -> bool {
        match self.fault {
            // A field that the CRD lacks is a 500 that stays, and only the text tells it apart.
            Fault::Status(500) => !self.message.contains("not declared in schema"),
            Fault::Status(code) => matches!(code, 408 | 409 | 410 | 429 | 502..=504),
            Fault::OutOfReach => false,
            _ => true,
        }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::from(*status),
            // Serde would quote what it could not read.
            kube::Error::SerdeError(_) => Self::new(Fault::NoAnswer, "the answer is not readable"),
            error => {
                let causes = std::iter::successors(Some(&error as &dyn Error), |e| (*e).source());
                Self::new(
                    Fault::NoAnswer,
                    causes.last().map(ToString::to_string).unwrap_or_default(),
                )
            }
        }
    }
}

impl From<kube::core::Status> for Failure {
    fn from(status: kube::core::Status) -> Self {
        let message = format!("{} (HTTP {})", status.message.trim(), status.code);
        // Only a workspace path has a colon. The name of a missing Workspace object has no colon.
        let names_a_path = status.details.is_some_and(|details| {
            (details.group == "tenancy.kcp.io" && details.kind == "workspaces")
                && details.name.contains(':')
        });
        match status.code {
            404 if names_a_path => Self::new(Fault::UnknownWorkspace, message),
            code => Self::new(Fault::Status(code), message),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_workspace_that_a_shard_does_not_know_is_no_missing_object() {
        let fault = |name: &str| {
            let details = json!({"group": "tenancy.kcp.io", "kind": "workspaces", "name": name});
            let status: kube::core::Status =
                serde_json::from_value(json!({"code": 404, "details": details})).unwrap();
            Failure::from(status).fault
        };
        assert_eq!(fault("root:orgs"), Fault::UnknownWorkspace);
        assert_eq!(fault("orgs"), Fault::Status(404));
    }
}
