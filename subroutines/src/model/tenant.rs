//! What the objects that are written for a tenant may say.
//!
//! The same rules judge an overlay, a stored revision, and a release that a Resource names.

use crate::model::content::Progress;
use serde_json::Value;

use super::content::{Component, Revision};
use super::release::application::{LOCAL_CLUSTER_NAME, LOCAL_SERVER};
use crate::base::{Path, Step};
use crate::object::{DesiredObject, Key, Kind, ObjectRef};
use crate::settings::Tenant;

/// Keys of a spec that hold a chart's or a module's own data. The data is applied with the tenant's rights.
const OWN_DATA: [&str; 8] = [
    "commonMetadata",
    "driftDetection",
    "ignoreDifferences",
    "patches",
    "postBuild",
    "postRenderers",
    "values",
    "variables",
];

const NO_OTHER_CLUSTER: &str = "a tenant may not choose the cluster";

/// A field that a tenant may not set to its current value, as a path from the object's root, and the reason.
pub(crate) type Objection = (Path, String);

/// The reason to refuse a destination of Argo CD, if it is another cluster.
pub(crate) fn check_cluster(destination: &str) -> Result<(), String> {
    if ["", LOCAL_SERVER, LOCAL_CLUSTER_NAME].contains(&destination) {
        return Ok(());
    }
    Err(NO_OTHER_CLUSTER.into())
}

impl Tenant<'_> {
    /// The reason to refuse `namespace`, if it names another namespace.
    pub fn check_namespace(&self, namespace: &str) -> Result<(), String> {
        if namespace.is_empty() || namespace == self.namespace {
            return Ok(());
        }
        Err(format!("a tenant may name only its own namespace, {}", self.namespace))
    }

    /// The key of a release's spec that says with whose rights it is installed, and its value.
    fn identity(&self, kind: Kind) -> Option<(&'static str, &str)> {
        match kind {
            Kind::APPLICATION => Some(("project", self.namespace)),
            _ => kind.is_release().then_some(("serviceAccountName", self.service_account)),
        }
    }

    /// The reason to refuse a release of this kind that has another identity.
    pub fn wrong_identity(&self, kind: Kind) -> String {
        match kind {
            Kind::APPLICATION => {
                format!("a tenant's release must be in the project {}", self.namespace)
            }
            Kind::MODULE => {
                format!("a tenant's Module must run as the ServiceAccount {}", self.service_account)
            }
            _ => format!(
                "a tenant's release must run as the ServiceAccount {}",
                self.service_account
            ),
        }
    }

    /// The release, to be installed with the tenant's rights.
    pub fn confine(&self, release: DesiredObject) -> DesiredObject {
        match self.identity(release.target().kind) {
            Some((key, value)) => release.with_field("/spec", key, Some(value.into())),
            None => release,
        }
    }

    /// The objections to a part of a spec, such as an overlay.
    pub fn objections_to_part(&self, kind: Kind, spec: &Value) -> Vec<Objection> {
        let mut found = Vec::new();
        self.find_other_namespaces(spec, &mut Path::of(["spec"]), &mut found);
        let mut refuse = |key: &str, why: String| found.push((Path::of(["spec", key]), why));
        if let Some((key, own)) = self.identity(kind)
            && spec.get(key).is_some_and(|given| given != own)
        {
            refuse(key, self.wrong_identity(kind));
        }
        if !spec["kubeConfig"].is_null() {
            refuse("kubeConfig", NO_OTHER_CLUSTER.into());
        }
        let destination = ["server", "name"].map(|key| spec["destination"][key].as_str());
        if let Some(Err(why)) =
            destination.into_iter().flatten().map(check_cluster).find(Result::is_err)
        {
            refuse("destination", why);
        }
        let is_cloud =
            spec["provider"].as_str().is_some_and(|name| !matches!(name, "generic" | "github"));
        let account = self.service_account;
        if !spec["decryption"].is_null() && spec["decryption"]["serviceAccountName"] != account {
            refuse(
                "decryption",
                format!(
                    "a tenant may not decrypt as Flux; set the Kustomization's serviceAccountName to {account}"
                ),
            );
        }
        if is_cloud && spec["serviceAccountName"] != account {
            refuse(
                "provider",
                format!("a tenant may not log in as Flux; set serviceAccountName to {account}"),
            );
        }
        found
    }

    /// Checks a whole object. With `has_remote_runtime` the operator itself sets `kubeConfig.secretRef`.
    pub fn objection_to(
        &self,
        target: &ObjectRef,
        mut object: Value,
        has_remote_runtime: bool,
    ) -> Option<String> {
        if let Err(why) = self.check_namespace(target.key.namespace()) {
            return Some(format!("{target}: {why}"));
        }
        let mut spec = object.get_mut("spec").map(Value::take).filter(Value::is_object);
        let spec = spec.get_or_insert_with(|| serde_json::json!({}));
        if let Some((key, _)) =
            self.identity(target.kind).filter(|(key, _)| spec.get(key).is_none())
        {
            // A missing identity is no better than a wrong identity.
            spec[key] = Value::Null;
        }
        if has_remote_runtime && spec["kubeConfig"]["configMapRef"].is_null() {
            spec["kubeConfig"] = Value::Null;
        }
        let (path, why) = self.objections_to_part(target.kind, spec).into_iter().next()?;
        Some(format!("{target}: {path}: {why}"))
    }

    /// The first thing that a revision would write or delete, and may not.
    pub fn objection_to_revision(
        &self,
        revision: &Revision,
        has_remote_runtime: bool,
    ) -> Option<String> {
        let rollout = revision.rollout.as_ref();
        let kept = revision.other_entries().map(|(_, entry)| entry);
        let components = Vec::from_iter(revision.content.components.values().chain(kept));
        if let Some(project) =
            revision.content.project.as_ref().or(rollout.and_then(|r| r.project.as_ref()))
        {
            return Some(format!("{}: a tenant may not write its AppProject", project.target()));
        }
        let mut objects = components.iter().flat_map(|component| component.objects());
        let resources = components.iter().flat_map(|component| &component.resources);
        let resources = resources.map(|key| Kind::RESOURCE.at(key));
        let mut others = resources.chain(revision.retired.iter().map(|r| r.object.clone()));
        objects.find_map(|o| self.objection_to(o.target(), o.value(), has_remote_runtime)).or_else(
            || {
                others.find_map(|object| {
                    Some(format!(
                        "{object}: {}",
                        self.check_namespace(object.key.namespace()).err()?
                    ))
                })
            },
        )
    }

    /// The revision without its objects in other namespaces. Those objects are neither read nor deleted.
    pub fn own_part(&self, revision: &Revision) -> Revision {
        let is_own = |key: &Key| key.namespace() == self.namespace;
        let mut own = Revision { rollout: None, failures: Vec::new(), ..revision.clone() };
        own.last_good.clear();
        own.progress = Progress { retries: own.progress.retries, ..Progress::default() };
        own.content.project = None;
        own.content.components.retain(|key, _| is_own(key));
        for component in own.content.components.values_mut() {
            let Component { resources, .. } = std::sync::Arc::make_mut(component);
            resources.retain(is_own);
        }
        own.retired.retain(|r| is_own(&r.object.key) && r.object.kind != Kind::APP_PROJECT);
        own
    }

    /// The search goes by the keys' names, so that it also finds fields that are newer than this code.
    fn find_other_namespaces(&self, value: &Value, path: &mut Path, found: &mut Vec<Objection>) {
        let mut visit = |step: Step, inner: &Value| {
            let is_namespace =
                matches!(&step, Step::Key(key) if key == "namespace" || key.ends_with("Namespace"));
            path.0.push(step);
            match inner.as_str().filter(|_| is_namespace).map(|ns| self.check_namespace(ns)) {
                Some(Err(why)) => found.push((path.clone(), why)),
                _ => self.find_other_namespaces(inner, path, found),
            }
            path.0.pop();
        };
        match value {
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(index, item)| visit(Step::Index(index), item));
            }
            Value::Object(entries) => {
                let own = entries.iter().filter(|(key, _)| !OWN_DATA.contains(&key.as_str()));
                own.for_each(|(key, entry)| visit(Step::Key(key.clone()), entry));
            }
            _ => {}
        }
    }
}
