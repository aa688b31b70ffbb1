//! A live Resource, read once.
//!
//! A new component version does not move a Resource's generation, and a failure leaves the earlier
//! result in its status. So only `Ready` tells whether that result is the current one.

use super::artifact::ResolvedFields;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Coordinates, Need, RESOURCE_RULES, ResolvedArtifact, Role};
use crate::base::Digest;
use crate::object::Live;
use crate::object::redact::controller_message;

const DEFAULT_VERSION_PATH: &str = "status.resource.version";

/// What OCM has said about a Resource's current spec.
pub(crate) type Answer = Result<Arc<ResolvedArtifact>, Unresolved>;

/// Why a Resource has nothing that can be delivered.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Unresolved {
    /// OCM has tried, and failed. Otherwise OCM has yet to answer.
    pub has_failed: bool,
    /// What OCM says. The cause is always set after a failure.
    pub cause: Option<String>,
    /// The reason of the Resource's `Ready` condition, with which `cause` begins.
    pub reason: Option<String>,
    /// OCM has resolved this very spec before.
    pub was_resolved: bool,
    /// The Resource is Ready, but at another version of its OCM component than a related Resource.
    pub is_out_of_step: bool,
    /// OCM should have answered long ago, so nothing else waits for the Resource any more.
    pub is_overdue: bool,
}

pub(crate) struct ResourceView {
    /// The error names a setting that makes no sense.
    pub role: Result<Option<Role>, &'static str>,
    /// The name of the OCM Component that the Resource is resolved through.
    pub ocm_component: String,
    /// Digest of the parts of the spec, and of the setting, that decide what the status says.
    spec_digest: Digest,
    status: Result<Box<ResolvedFields>, Unresolved>,
    last_answer: Mutex<Option<(Need, Answer)>>,
}

impl Live {
    /// What this object says as an OCM Resource.
    pub(crate) fn as_resource(&self) -> Arc<ResourceView> {
        self.memo(|| ResourceView::of(self))
    }
}

impl Unresolved {
    pub fn failed(cause: String) -> Self {
        Self { has_failed: true, cause: Some(cause), ..Self::default() }
    }
}

impl ResourceView {
    fn of(live: &Live) -> Self {
        let setting = |key: &str| {
            [live.annotation(key), live.label(key)].into_iter().flatten().find(|v| !v.is_empty())
        };
        let version_path = setting("version-path").unwrap_or(DEFAULT_VERSION_PATH);
        let mut ocm_component = String::new();
        let (spec_digest, status) = match live.decode::<Value>() {
            Ok(resource) => {
                // The digest omits the rest of the spec: a default that a newer CRD adds asks nothing new.
                let spec = &resource["spec"];
                ocm_component = spec["componentRef"]["name"].as_str().unwrap_or_default().into();
                let asked =
                    [&spec["componentRef"], &spec["resource"], &spec["additionalStatusFields"]];
                let parts =
                    asked.map(Value::to_string).into_iter().chain([version_path.to_owned()]);
                (Digest::of_parts(parts), current_status(live, &resource, version_path))
            }
            Err(error) => (Digest::of(""), Err(Unresolved::failed(error))),
        };
        let role = Role::of(live.key.name(), setting);
        Self { role, ocm_component, spec_digest, status, last_answer: Mutex::new(None) }
    }

    /// The `lookup` of every artifact that this spec resolves to.
    pub fn lookup(&self, need: Need) -> Digest {
        Digest::of_parts([&self.spec_digest.bytes(), need.tag().as_bytes()])
    }

    /// The version of the resource, while it is resolved.
    pub fn version(&self) -> Option<&str> {
        self.status.as_ref().ok()?.version.as_deref()
    }

    /// The version of the OCM component that has the resource, while it is resolved.
    pub fn component_version(&self) -> Option<&str> {
        self.status.as_ref().ok()?.component_version.as_deref()
    }

    /// Whether both Resources come from one OCM component, at different versions. OCM reconciles the
    /// Resources one by one, and each Resource stays Ready until its turn ends.
    pub fn is_out_of_step_with(&self, other: &Self) -> bool {
        let (Ok(own), Ok(other)) = (&self.status, &other.status) else { return false };
        own.component == other.component && own.component_version != other.component_version
    }

    pub fn answer(&self, need: Need) -> Answer {
        let mut last = self.last_answer.lock();
        if let Some((_, answer)) = last.as_ref().filter(|(asked, _)| *asked == need) {
            return answer.clone();
        }
        let answer = match self.status.as_ref().map(|status| need.extract(status)) {
            Ok(Ok(artifact)) => {
                Ok(Arc::new(ResolvedArtifact { lookup: self.lookup(need), artifact }))
            }
            Ok(Err(lacking)) => Err(Unresolved {
                was_resolved: true,
                ..Unresolved::failed(format!("the Resource's status lacks {lacking}"))
            }),
            Err(unresolved) => Err(unresolved.clone()),
        };
        *last = Some((need, answer.clone()));
        answer
    }
}

fn current_status(
    live: &Live,
    resource: &Value,
    version_path: &str,
) -> Result<Box<ResolvedFields>, Unresolved> {
    let status = &resource["status"];
    let was_resolved = status.is_object()
        && status["observedGeneration"].as_i64().unwrap_or_default() == live.generation;
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let Some(unready) = conditions.find(|c| c["type"] == "Ready" && c["status"] != "True") else {
        // A status in a file for `render` need not have conditions.
        if was_resolved {
            return Ok(Box::new(ResolvedFields::of(live, resource, version_path)));
        }
        return Err(Unresolved::default());
    };
    let said = [&unready["reason"], &unready["message"]].map(Value::as_str);
    let said = said.into_iter().flatten().join(": ");
    let cause = Some(controller_message(&said, &RESOURCE_RULES, resource));
    let (has_failed, cause) = match unready["reason"].as_str() {
        Some("ResolutionInProgress") => (false, None),
        // The Resource waits for its Component.
        Some("ResourceIsNotAvailable") => (false, cause),
        _ => (unready["status"] == "False", cause),
    };
    let reason = unready["reason"].as_str().filter(|_| cause.is_some()).map(String::from);
    Err(Unresolved { has_failed, cause, reason, was_resolved, ..Unresolved::default() })
}

impl ResolvedFields {
    fn of(live: &Live, resource: &Value, version_path: &str) -> Self {
        let text = |path: &str| {
            let value = path.trim_start_matches('.').split('.').fold(resource, |at, key| &at[key]);
            value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
        };
        let coordinates =
            text("status.additional.registry").zip(text("status.additional.repository"));
        let component = [
            &resource["spec"]["componentRef"],
            &resource["spec"]["resource"]["byReference"]["referencePath"],
            &resource["status"]["component"]["component"],
        ];
        let component = component.map(Value::to_string);
        // `name:version`, or the name with the version in a field of its own.
        let chart = text("status.resource.access.helmChart").unwrap_or_default();
        let mut chart =
            chart.splitn(2, ':').map(|part| (!part.is_empty()).then(|| part.to_owned()));
        Self {
            version: text(DEFAULT_VERSION_PATH),
            chosen_version: text(version_path),
            has_version_path: version_path != DEFAULT_VERSION_PATH,
            component: Digest::of_parts(
                component.iter().map(String::as_str).chain([live.key.namespace()]),
            ),
            component_version: text("status.component.version"),
            image_reference: text("status.resource.access.imageReference"),
            is_local_blob: text("status.resource.access.localReference").is_some(),
            helm_repository: text("status.resource.access.helmRepository"),
            chart_name: chart.next().flatten(),
            chart_version: text("status.resource.access.version").or(chart.next().flatten()),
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
