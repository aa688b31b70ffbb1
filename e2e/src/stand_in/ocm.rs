//! The stand-in for the OCM controller.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::task::JoinSet;

use super::follow::follow;
use super::steering::{Steering, nudges};
use super::{Change, ready_condition};
use crate::Cluster;
use crate::cluster::text;
use crate::kinds::RESOURCE;

const REGISTRY: &str = "registry.example.com";

/// Resolves Resources: as it was told, or else to an invented artifact of version `1.0.0`.
///
/// A Resource is given as `name`, `namespace/name`, or `*` for all. The most exact wins.
pub struct Ocm {
    script: Script,
    _task: JoinSet<()>,
}

#[derive(Clone)]
struct Script {
    progress: Steering<Progress>,
    answers: Steering<Answer>,
}

#[derive(Clone, Copy)]
enum Progress {
    Resolving,
    Failed,
    Done,
}

#[derive(Clone)]
enum Answer {
    Given(Value),
    Invented { version: String },
}

impl Ocm {
    pub(crate) fn start(cluster: &Cluster) -> Self {
        let (cluster, nudges) = (cluster.as_manager("ocm-stand-in"), nudges());
        let script = Script { progress: Steering::new(&nudges), answers: Steering::new(&nudges) };
        let shared = script.clone();
        let mut task = JoinSet::new();
        task.spawn(follow(cluster, RESOURCE, nudges.subscribe(), move |it| shared.run(it)));
        Self { script, _task: task }
    }

    /// Gives Resources these statuses, plus `conditions` and `observedGeneration`.
    pub fn resolve_as(&self, statuses: impl IntoIterator<Item = (String, Value)>) {
        for (resource, status) in statuses {
            self.script.answers.set(&resource, Answer::Given(status));
        }
    }

    /// Resolves a Resource to an invented artifact of this version.
    pub fn set_version(&self, resource: &str, version: &str) {
        self.script.answers.set(resource, Answer::Invented { version: version.into() });
    }

    /// Keeps a Resource at `ResolutionInProgress`. An earlier result stays in its status.
    pub fn hold(&self, resource: &str) {
        self.script.progress.set(resource, Progress::Resolving);
    }

    /// Makes a Resource `ResourceIsNotAvailable`. An earlier result stays in its status.
    pub fn fail(&self, resource: &str) {
        self.script.progress.set(resource, Progress::Failed);
    }

    /// Undoes [`Self::hold`] and [`Self::fail`].
    pub fn release(&self, resource: &str) {
        self.script.progress.set(resource, Progress::Done);
    }

    /// The status that the stand-in invents for a Resource, less `conditions` and
    /// `observedGeneration`.
    pub fn invent(resource: &Value, version: &str) -> Value {
        let name = text(resource, "/metadata/name");
        let hash = format!("{:x}", Sha256::digest(format!("{name}:{version}")));
        let (repository, digest) = (format!("platform/{name}"), format!("sha256:{hash}"));
        let (type_, access) = match (setting(resource, "artifact"), setting(resource, "repo")) {
            ("chart", "helm") => (
                "helmChart",
                json!({
                    "type": "helm",
                    "helmRepository": format!("https://charts.example.com/{name}"),
                    "helmChart": format!("{name}:{version}"),
                }),
            ),
            ("chart", "git") => (
                "directoryTree",
                json!({
                    "type": "gitHub",
                    "repoUrl": format!("https://git.example.com/{repository}"),
                    "commit": hash[..40],
                }),
            ),
            (artifact, _) => (
                if artifact == "chart" { "helmChart" } else { "ociImage" },
                json!({
                    "type": "ociArtifact",
                    "imageReference": format!("{REGISTRY}/{repository}:{version}@{digest}"),
                }),
            ),
        };
        let resource_name = text(resource, "/spec/resource/byReference/resource/name");
        let mut status = json!({
            "resource": {"name": resource_name, "type": type_, "version": version, "access": access},
            "component": {
                "component": format!("example.com/{repository}"),
                "version": version,
                "repositorySpec": {"type": "OCIRepository/v1", "baseUrl": REGISTRY},
            },
        });
        let parts = [
            ("registry", REGISTRY),
            ("repository", &repository),
            ("tag", version),
            ("digest", &digest),
        ];
        for (part, value) in parts {
            if !resource["spec"]["additionalStatusFields"][part].is_null() {
                status["additional"][part] = value.into();
            }
        }
        status
    }
}

impl Script {
    fn run(&self, resource: &Value) -> Option<Change> {
        let unresolved = |reason| {
            (resource["status"].clone(), ready_condition(false, reason, "held by the OCM stand-in"))
        };
        let (mut status, condition) = match self.progress.get(resource).unwrap_or(Progress::Done) {
            Progress::Resolving => unresolved("ResolutionInProgress"),
            Progress::Failed => unresolved("ResourceIsNotAvailable"),
            Progress::Done => {
                let mut status = match self.answers.get(resource) {
                    Some(Answer::Given(status)) => status,
                    Some(Answer::Invented { version }) => Ocm::invent(resource, &version),
                    None => Ocm::invent(resource, "1.0.0"),
                };
                status["observedGeneration"] = resource["metadata"]["generation"].clone();
                (status, ready_condition(true, "Succeeded", "set by the OCM stand-in"))
            }
        };
        status["conditions"] = json!([condition]);
        Change::status(resource, status)
    }
}

fn setting<'a>(resource: &'a Value, name: &str) -> &'a str {
    let places = ["annotations", "labels"].into_iter();
    let mut values = places.filter_map(|place| resource["metadata"][place][name].as_str());
    values.find(|value| !value.is_empty()).unwrap_or_default()
}
