//! A live Resource, read once.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::{Coordinates, Need, Pin, Role};
use crate::digest::Digest;
use crate::object::Live;
use crate::text::clipped;

/// What OCM has said about a Resource's current spec.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Answer {
    Resolved(Arc<Pin>),
    /// OCM has answered, with nothing that can be delivered.
    Failed(String),
    Pending,
}

pub(crate) struct ResourceView {
    /// The error names a setting that makes no sense.
    pub role: Result<Option<Role>, &'static str>,
    /// The spec and the setting that decide what the status says.
    question: Digest,
    progress: Progress,
    last_answer: Mutex<Option<(Need, Answer)>>,
}

enum Progress {
    Current(Box<Status>),
    Failed(String),
    Pending,
}

/// The fields of a status that are ever used. An empty one is `None`.
pub(super) struct Status {
    pub version: Option<String>,
    /// What `version-path` points at.
    pub chosen_version: Option<String>,
    pub component_version: Option<String>,
    pub image_reference: Option<String>,
    pub helm_repository: Option<String>,
    pub repo_url: Option<String>,
    pub commit: Option<String>,
    pub git_ref: Option<String>,
    pub tag: Option<String>,
    pub coordinates: Option<Coordinates>,
}

impl ResourceView {
    pub fn of(live: &Live) -> Self {
        let setting = |key: &str| {
            [live.annotation(key), live.label(key)].into_iter().flatten().find(|v| !v.is_empty())
        };
        let version_path = setting("version-path").unwrap_or("status.resource.version");
        let (question, progress) = match live.decode::<Value>() {
            Ok(resource) => {
                // Not the whole spec: a default that a newer CRD adds asks nothing new.
                let spec = &resource["spec"];
                let asked =
                    [&spec["componentRef"], &spec["resource"], &spec["additionalStatusFields"]];
                let parts =
                    asked.map(Value::to_string).into_iter().chain([version_path.to_owned()]);
                (Digest::of_parts(parts), progress(live.generation, &resource, version_path))
            }
            Err(error) => (Digest::of(""), Progress::Failed(error)),
        };
        let role = Role::of(live.key.name(), setting);
        Self { role, question, progress, last_answer: Mutex::new(None) }
    }

    pub fn answer(&self, need: Need) -> Answer {
        let mut last = self.last_answer.lock();
        if let Some((_, answer)) = last.as_ref().filter(|(asked, _)| *asked == need) {
            return answer.clone();
        }
        let answer = match &self.progress {
            Progress::Current(status) => match need.extract(status) {
                Ok(artifact) => {
                    let lookup = Digest::of_parts([&self.question.bytes(), need.tag().as_bytes()]);
                    Answer::Resolved(Arc::new(Pin { lookup, artifact }))
                }
                Err(lacking) => Answer::Failed(format!("its status lacks {lacking}")),
            },
            Progress::Failed(why) => Answer::Failed(why.clone()),
            Progress::Pending => Answer::Pending,
        };
        *last = Some((need, answer.clone()));
        answer
    }
}

/// After a failure OCM leaves the earlier result in the status, and that result stays in use.
fn progress(generation: i64, resource: &Value, version_path: &str) -> Progress {
    let status = &resource["status"];
    if status.is_object() && status["observedGeneration"].as_i64().unwrap_or_default() == generation
    {
        return Progress::Current(Box::new(Status::of(resource, version_path)));
    }
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let ready = conditions.find(|condition| condition["type"] == "Ready");
    match ready.filter(|r| r["status"] == "False" && r["reason"] != "ResolutionInProgress") {
        Some(ready) => {
            let said = [&ready["reason"], &ready["message"]].map(Value::as_str);
            Progress::Failed(clipped(
                said.into_iter().flatten().collect::<Vec<_>>().join(": "),
                200,
            ))
        }
        None => Progress::Pending,
    }
}

impl Status {
    fn of(resource: &Value, version_path: &str) -> Self {
        let text = |path: &str| {
            let value = path.trim_start_matches('.').split('.').fold(resource, |at, key| &at[key]);
            value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
        };
        let coordinates =
            text("status.additional.registry").zip(text("status.additional.repository"));
        Self {
            version: text("status.resource.version"),
            chosen_version: text(version_path),
            component_version: text("status.component.version"),
            image_reference: text("status.resource.access.imageReference"),
            helm_repository: text("status.resource.access.helmRepository"),
            repo_url: text("status.resource.access.repoUrl"),
            commit: text("status.resource.access.commit"),
            git_ref: text("status.resource.access.ref"),
            tag: text("status.additional.tag"),
            coordinates: coordinates.map(|(registry, repository)| Coordinates {
                registry,
                repository,
                digest: text("status.additional.digest"),
            }),
        }
    }
}
