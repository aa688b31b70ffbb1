//! What the stand-ins share: the artifacts that were published, and what would be running.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde_json::Value;

use crate::cluster::text;
use crate::{Artifact, Content, Installed};

/// How the API server refuses a broken chart's object.
const REFUSAL: &str = "ConfigMap is invalid: data[not allowed]: Invalid value";

#[derive(Clone, Default)]
pub struct Catalog(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// By name and by any of its revisions: version, commit or digest. Each has the size that the
    /// catalog had with it.
    artifacts: Mutex<HashMap<(String, String), (Artifact, usize)>>,
    /// By target namespace and name, each with what it was installed from.
    installed: Mutex<HashMap<String, (Installed, Value)>>,
    /// By the same keys: the Helm release that the objects' annotations name.
    helm_owners: Mutex<HashMap<String, String>>,
    /// By the same keys: the Application that Argo CD's tracking annotation names.
    applications: Mutex<HashMap<String, String>>,
    /// Each install and upgrade, with its key.
    history: Mutex<Vec<(String, Installed)>>,
    /// The keys of what was uninstalled, in order.
    uninstalled: Mutex<Vec<String>>,
    skips_steps: AtomicBool,
}

impl Catalog {
    pub(super) fn add(&self, artifact: &Artifact, revision: &str) {
        let mut artifacts = self.0.artifacts.lock();
        let size = artifacts.len() + 1;
        artifacts
            .entry((artifact.name.clone(), revision.into()))
            .or_insert((artifact.clone(), size));
    }

    pub(super) fn size(&self) -> usize {
        self.0.artifacts.lock().len()
    }

    /// Whether an index that was fetched at that size has the chart. It has every invented one.
    pub(super) fn was_there(&self, name: &str, version: &str, size: usize) -> bool {
        self.find(name, version).is_none_or(|(_, since)| since <= size)
    }

    /// Why the release's chart at this revision cannot be applied, if it cannot. As real errors
    /// do, it differs a little from try to try.
    pub(super) fn refusal(&self, release: &Value, revision: &str) -> Option<String> {
        let (artifact, _) = self.find(text(release, "/metadata/name"), revision)?;
        let request = text(release, "/metadata/resourceVersion");
        artifact.is_broken.then(|| format!("request {request}: {REFUSAL}"))
    }

    /// The release's chart at this revision, if it was published.
    pub(super) fn chart(&self, release: &Value, revision: &str) -> Option<Artifact> {
        self.find(text(release, "/metadata/name"), revision).map(|(artifact, _)| artifact)
    }

    /// The name in `Chart.yaml`, if the release's chart was published.
    pub(super) fn renamed_chart(&self, release: &Value, revision: &str) -> Option<String> {
        self.chart(release, revision)?.renamed_to
    }

    /// Helm's error, if the release's object exists and is not marked as the release's.
    pub(super) fn ownership_error(&self, release: &Value, helm_name: &str) -> Option<String> {
        let key = self.key(release);
        self.0.installed.lock().get(&key)?;
        let cause = match self.0.helm_owners.lock().get(&key) {
            Some(owner) if owner == helm_name => return None,
            Some(owner) => format!("must equal \"{helm_name}\": current value is \"{owner}\""),
            None => "is missing".into(),
        };
        let (namespace, name) = key.split_once('/')?;
        Some(format!(
            "Helm install failed: ConfigMap \"{name}\" in namespace \"{namespace}\" exists and \
             cannot be imported into the current release: invalid ownership metadata; \
             key \"meta.helm.sh/release-name\" {cause}"
        ))
    }

    /// Helm marks the objects as the release's, also in a try that fails.
    pub(super) fn take_ownership(&self, release: &Value, helm_name: &str) {
        self.0.helm_owners.lock().insert(self.key(release), helm_name.into());
    }

    /// Argo CD's warning, if the Application's object exists and is tracked as another Application's.
    pub(super) fn shared_resource(&self, application: &Value) -> Option<String> {
        let (key, own) = (self.key(application), qualified_name(application));
        self.0.installed.lock().get(&key)?;
        let other = self.0.applications.lock().get(&key).filter(|other| **other != own)?.clone();
        Some(format!(
            "ConfigMap/{} is part of applications {own} and {other}",
            key.split_once('/')?.1
        ))
    }

    /// Argo CD marks the objects that it syncs as the Application's.
    pub(super) fn track(&self, application: &Value) {
        self.0.applications.lock().insert(self.key(application), qualified_name(application));
    }

    /// Whether Helm has a record of the release that was deployed.
    pub(super) fn has_helm_record(&self, release: &Value, helm_name: &str) -> bool {
        let key = self.key(release);
        self.0.installed.lock().get(&key).is_some_and(|(running, _)| running.helm_revision > 0)
            && self.0.helm_owners.lock().get(&key).is_some_and(|owner| owner == helm_name)
    }

    pub fn lose_helm_records(&self, namespace: &str) {
        for (key, (running, from)) in self.0.installed.lock().iter_mut() {
            if key.split('/').next() == Some(namespace) {
                (running.helm_revision, *from) = (0, Value::Null);
            }
        }
    }

    /// Notes that the release runs this revision. `input` is all that it was made from.
    pub(super) fn install(&self, release: &Value, revision: &str, values: &Value, input: Value) {
        let found = self.find(text(release, "/metadata/name"), revision);
        let mut installed = self.0.installed.lock();
        let (running, from) = installed.entry(self.key(release)).or_default();
        if *from != input {
            *running = Installed {
                chart: found.map_or(revision.to_owned(), |(artifact, _)| artifact.version),
                image: text(values, "/image/tag").into(),
                greeting: text(values, "/greeting").into(),
                helm_revision: running.helm_revision + u32::from(release["kind"] == "HelmRelease"),
            };
            *from = input;
            self.0.history.lock().push((self.key(release), running.clone()));
        }
    }

    pub(super) fn uninstall(&self, release: &Value) {
        let latest = &release["status"]["history"][0];
        let key = match latest["name"].as_str() {
            Some(name) => format!("{}/{}", text(latest, "/namespace"), object_name(release, name)),
            None => self.key(release),
        };
        if self.shared_resource(release).is_some() && release["kind"] == "Application" {
            return;
        }
        if self.0.installed.lock().remove(&key).is_some() {
            self.0.applications.lock().remove(&key);
            self.0.uninstalled.lock().push(key);
        }
    }

    pub fn history(&self, namespace: &str) -> Vec<(String, Installed)> {
        let here = |(key, installed): &(String, Installed)| {
            Some((key.strip_prefix(namespace)?.strip_prefix('/')?.to_owned(), installed.clone()))
        };
        self.0.history.lock().iter().filter_map(here).collect()
    }

    pub fn uninstalled(&self) -> Vec<String> {
        self.0.uninstalled.lock().clone()
    }

    /// The `input` of what the release runs.
    pub(super) fn installed_from(&self, release: &Value) -> Option<Value> {
        self.0.installed.lock().get(&self.key(release)).map(|(_, input)| input.clone())
    }

    pub fn installed(&self, namespace: &str, name: &str) -> Option<Installed> {
        let installed = self.0.installed.lock();
        installed.get(&format!("{namespace}/{name}")).map(|(running, _)| running.clone())
    }

    pub fn skip_steps(&self) {
        self.0.skips_steps.store(true, Relaxed);
    }

    pub(super) fn skips_steps(&self) -> bool {
        self.0.skips_steps.load(Relaxed)
    }

    fn find(&self, name: &str, revision: &str) -> Option<(Artifact, usize)> {
        self.0.artifacts.lock().get(&(name.into(), revision.into())).cloned()
    }

    /// Plain manifests name their own namespace.
    fn key(&self, release: &Value) -> String {
        let name = text(release, "/metadata/name");
        let of_manifests = self.0.artifacts.lock().values().find_map(|(it, _)| match &it.content {
            Content::Manifests { namespace } if it.name == name => Some(namespace.clone()),
            _ => None,
        });
        let places =
            ["/spec/targetNamespace", "/spec/destination/namespace", "/metadata/namespace"];
        let namespace = places.iter().find_map(|place| release.pointer(place)?.as_str());
        let namespace = of_manifests.as_deref().or(namespace).unwrap_or_default();
        format!("{namespace}/{}", object_name(release, name))
    }
}

fn qualified_name(release: &Value) -> String {
    format!("{}/{}", text(release, "/metadata/namespace"), text(release, "/metadata/name"))
}

fn object_name(release: &Value, release_name: &str) -> String {
    let of_application = text(release, "/spec/source/helm/values").lines();
    let overridden = release["spec"]["values"]["fullnameOverride"].as_str().or_else(|| {
        of_application.into_iter().find_map(|line| line.strip_prefix("fullnameOverride: "))
    });
    overridden.unwrap_or(release_name).to_owned()
}
