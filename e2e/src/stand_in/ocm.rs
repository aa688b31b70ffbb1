//! The stand-in for the OCM controller.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::task::JoinSet;

use super::follow::{Change, Loops};
use super::status::Status;
use super::steering::{ALL, Steering};
use super::{Catalog, includes};
use crate::cluster::{items, text};
use crate::kinds::{OCM_COMPONENT, RESOURCE};
use crate::{Artifact, Cluster, Content, condition};

const REGISTRY: &str = "registry.example.com";

/// Resolves Resources: as it was told, from what was published, or else to an
/// invented artifact of version `1.0.0`.
///
/// A Resource is given as `name`, `namespace/name`, or `*` for all. The most exact wins.
pub struct Ocm {
    script: Script,
    tasks: JoinSet<()>,
}

#[derive(Clone)]
struct Script {
    progress: Steering<Progress>,
    answers: Steering<Answer>,
    /// By namespace, and for the versions that a Component can ask for, by `namespace version`.
    published: Arc<Mutex<HashMap<String, Published>>>,
    loops: Loops,
}

/// A version of the component, with its resources.
struct Published {
    version: String,
    artifacts: Vec<Artifact>,
    /// The access of each artifact, if the artifacts are on real servers.
    accesses: Vec<Value>,
}

#[derive(Clone)]
enum Progress {
    Resolving,
    Unavailable,
    Failed(String),
    Done,
}

#[derive(Clone)]
enum Answer {
    Given(Value),
    Invented {
        version: String,
    },
    /// Version 1.0.0 of the chart of this name.
    Chart(String),
}

impl Ocm {
    pub(crate) fn start(cluster: &Cluster, catalog: &Catalog) -> Self {
        let loops = Loops::new(cluster.as_manager("ocm-stand-in"), catalog);
        let (progress, answers) = (Steering::new(&loops.nudges), Steering::new(&loops.nudges));
        let script = Script { progress, answers, published: Arc::default(), loops: loops.clone() };
        let shared = script.clone();
        let mut task = JoinSet::new();
        task.spawn(loops.follow(RESOURCE, |_| Vec::new(), move |it, _| shared.run(it)));
        Self { script, tasks: task }
    }

    /// Resolves the Resources of a namespace from this component version.
    pub(crate) fn publish(&self, namespace: &str, version: &str, artifacts: &[Artifact]) {
        self.add(
            namespace.into(),
            Published {
                version: version.into(),
                artifacts: artifacts.to_vec(),
                accesses: Vec::new(),
            },
        );
    }

    /// Lets the Components of a namespace ask for this version.
    pub(crate) fn offer(
        &self,
        namespace: &str,
        version: &str,
        artifacts: &[Artifact],
        accesses: Vec<Value>,
    ) {
        self.add(
            format!("{namespace} {version}"),
            Published { version: version.into(), artifacts: artifacts.to_vec(), accesses },
        );
    }

    fn add(&self, key: String, published: Published) {
        // A pin can name a chart that no Resource ever resolves to.
        for artifact in published.artifacts.iter().filter(|it| it.content != Content::Image) {
            self.script.loops.catalog.add(artifact, &artifact.version);
        }
        self.script.published.lock().insert(key, published);
        let _ = self.script.loops.nudges.send(ALL.into());
    }

    /// Resolves each Component to the offered version that it asks for, and its Resources from that version.
    pub(crate) fn follow_components(&mut self) {
        let script = self.script.clone();
        let loops = script.loops.clone();
        self.tasks.spawn(loops.follow(
            OCM_COMPONENT,
            |_| vec![ALL.into()],
            move |it, _| script.run_component(it),
        ));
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

    /// Resolves a Resource to the chart of another one.
    pub fn resolve_like(&self, resource: &str, other: &str) {
        self.script.answers.set(resource, Answer::Chart(other.trim_end_matches("-chart").into()));
    }

    /// Keeps a Resource at `ResolutionInProgress`. An earlier result stays in its status.
    pub fn hold(&self, resource: &str) {
        self.script.progress.set(resource, Progress::Resolving);
    }

    /// Makes a Resource `ResourceIsNotAvailable`, as a Component that is not Ready does. An
    /// earlier result stays in its status.
    pub fn fail(&self, resource: &str) {
        self.script.progress.set(resource, Progress::Unavailable);
    }

    /// Makes a Resource `GetOCMResourceFailed`, as a missing artifact does. An earlier result stays
    /// in its status.
    pub fn fail_with(&self, resource: &str, message: &str) {
        self.script.progress.set(resource, Progress::Failed(message.into()));
    }

    /// Undoes [`Self::hold`], [`Self::fail`] and [`Self::fail_with`].
    pub fn release(&self, resource: &str) {
        self.script.progress.set(resource, Progress::Done);
    }

    /// The status that the stand-in invents for a Resource, less `conditions` and
    /// `observedGeneration`.
    pub fn invent(resource: &Value, version: &str) -> Value {
        Self::invent_chart(
            resource,
            text(resource, "/metadata/name").trim_end_matches("-chart"),
            version,
        )
    }

    /// `chart` is the chart's name in every kind of source, if the Resource is one.
    fn invent_chart(resource: &Value, chart: &str, version: &str) -> Value {
        let name = text(resource, "/metadata/name");
        let last_part = if setting(resource, "artifact") == "chart" { chart } else { name };
        let hash = hash(last_part, version);
        let (repository, digest) = (format!("platform/{last_part}"), format!("sha256:{hash}"));
        let (type_, access) = match (setting(resource, "artifact"), setting(resource, "repo")) {
            ("chart", "helm") => (
                "helmChart",
                json!({
                    "type": "helm",
                    "helmRepository": format!("https://charts.example.com/{name}"),
                    "helmChart": format!("{chart}:{version}"),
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
                "component": format!("example.com/platform/{name}"),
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
    fn run_component(&self, component: &Value) -> Option<Change> {
        let (mut status, version) = (Status::of(component), text(component, "/spec/semver"));
        if !self
            .published
            .lock()
            .contains_key(&format!("{} {version}", text(component, "/metadata/namespace")))
        {
            let message = format!("failed to get component version: {version}: not found");
            let is_there = condition(component, "Ready")["message"] == message;
            return status
                .set("Ready", "False", "GetComponentVersionFailed", &message)
                .write()
                .filter(|_| !is_there);
        }
        let result = json!({"component": {"version": version}, "observedGeneration": component["metadata"]["generation"]});
        let is_there = includes(&component["status"], &result);
        *status = result;
        status
            .set("Ready", "True", "Succeeded", "set by the stand-in")
            .write()
            .filter(|_| !is_there)
    }

    fn run(&self, resource: &Value) -> Option<Change> {
        let (mut status, ready) = (Status::of(resource), condition(resource, "Ready"));
        let mut unready =
            |reason, message: &str| status.set("Ready", "False", reason, message).write();
        let outcome = match self.progress.get(resource).unwrap_or(Progress::Done) {
            Progress::Resolving => return unready("ResolutionInProgress", "held by the stand-in"),
            Progress::Unavailable => {
                return unready("ResourceIsNotAvailable", "its Component is not ready");
            }
            Progress::Failed(message) => Err(message),
            Progress::Done => self.answer(resource),
        };
        let is_there = match &outcome {
            Ok(result) => ready["status"] == "True" && includes(&resource["status"], result),
            Err(message) => ready["message"] == *message,
        };
        if is_there {
            return None;
        }
        if ready["reason"] != "ResolutionInProgress" {
            return unready("ResolutionInProgress", "component version resolution in progress");
        }
        match outcome {
            Err(message) => unready("GetOCMResourceFailed", &message),
            Ok(result) => {
                *status = result;
                status.set("Ready", "True", "Succeeded", "set by the stand-in").write()
            }
        }
    }

    fn answer(&self, resource: &Value) -> Result<Value, String> {
        let (published, namespace) = (self.published.lock(), text(resource, "/metadata/namespace"));
        let component = self.loops.get(
            OCM_COMPONENT.kind,
            &format!("{namespace}/{}", text(resource, "/spec/componentRef/name")),
        );
        let offered = component
            .and_then(|it| published.get(&format!("{namespace} {}", text(&it, "/spec/semver"))));
        let mut status = match (self.answers.get(resource), offered.or(published.get(namespace))) {
            (Some(Answer::Given(status)), _) => status,
            (Some(Answer::Invented { version }), _) => Ocm::invent(resource, &version),
            (Some(Answer::Chart(chart)), _) => Ocm::invent_chart(resource, &chart, "1.0.0"),
            (None, Some(published)) => self.look_up(resource, published)?,
            (None, None) => Ocm::invent(resource, "1.0.0"),
        };
        status["observedGeneration"] = resource["metadata"]["generation"].clone();
        Ok(status)
    }

    fn look_up(&self, resource: &Value, published: &Published) -> Result<Value, String> {
        let asked = &resource["spec"]["resource"]["byReference"];
        let path = items(asked, "/referencePath").iter().map(|step| text(step, "/name"));
        let is_it =
            |it: &Artifact| asked["resource"]["name"] == it.resource && path.clone().eq(&it.path);
        let index = published.artifacts.iter().position(is_it).ok_or("resource not found")?;
        let artifact = &published.artifacts[index];
        let Artifact { name, version, .. } = artifact;
        if artifact.content == Content::Image && artifact.is_broken {
            return Err(format!("failed to verify resource: {name}:{version}: not found"));
        }

        let mut status = Ocm::invent_chart(resource, name, version);
        status["component"]["version"] = published.version.as_str().into();
        if let Some(access) = published.accesses.get(index) {
            status["resource"]["access"] = access.clone();
            // The answer must not depend on the Resource's name, which differs in a trial.
            let additional =
                status.get_mut("additional").and_then(Value::as_object_mut).into_iter().flatten();
            additional
                .filter(|(part, _)| ["repository", "digest"].contains(&part.as_str()))
                .for_each(|(part, value)| {
                    *value = if part == "digest" {
                        format!("sha256:{}", hash(name, version))
                    } else {
                        format!("images/{name}")
                    }
                    .into();
                });
        }
        if artifact.content != Content::Image {
            let access = &status["resource"]["access"];
            let digest = text(access, "/imageReference").rsplit('@').next().unwrap_or_default();
            for revision in [text(access, "/commit"), digest] {
                self.loops.catalog.add(artifact, revision);
            }
        }
        Ok(status)
    }
}

/// Stands for the content of an invented artifact.
pub(super) fn hash(name: &str, version: &str) -> String {
    format!("{:x}", Sha256::digest(format!("{name}:{version}")))
}

fn setting<'a>(resource: &'a Value, name: &str) -> &'a str {
    let places = ["annotations", "labels"].into_iter();
    let mut values = places.filter_map(|place| resource["metadata"][place][name].as_str());
    values.find(|value| !value.is_empty()).unwrap_or_default()
}
