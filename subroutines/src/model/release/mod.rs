//! The kinds of release. Each kind has one file, which says how the kind is read from a profile, rendered,
//! judged and written. The rest of the operator asks through `ReleaseKind`.

pub(crate) mod application;
#[cfg(test)]
mod compare_tests;
#[cfg(test)]
mod health_tests;
pub(crate) mod helm_release;
mod installation;
mod kind;
pub(crate) mod kustomization;
pub(crate) mod module;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

pub(crate) use self::installation::Installation;
pub(crate) use self::kind::{
    Deletion, Dependency, ReleaseInput, ReleaseKind, ReleaseSpec, ServiceEntry, VersionEdit,
};
use super::flux;
use super::health::{Health, ReleaseObjects};
use super::technology::Technology;
use crate::object::{Key, Kind, Live, ObjectRef};

/// A service gets the first kind that reads its entry.
pub(crate) const RELEASE_KINDS: &[&ReleaseKind] =
    &[&helm_release::KIND, &kustomization::KIND, &application::KIND, &module::KIND];

/// `None` for a kind that is no release.
pub(crate) fn find(kind: Kind) -> Option<&'static ReleaseKind> {
    RELEASE_KINDS.iter().copied().find(|release| release.kind == kind)
}

/// The kind of release that users' own Resources set versions in.
pub(crate) fn for_user_resources(technology: Technology) -> Option<Kind> {
    let mut editable = RELEASE_KINDS.iter().filter(|release| release.set_versions.is_some());
    editable.find(|release| release.technology == technology).map(|release| release.kind)
}

pub fn kinds() -> impl Iterator<Item = Kind> {
    RELEASE_KINDS.iter().map(|release| release.kind)
}

/// What the release with this JSON installs. `source` is its source, or null.
pub(crate) fn installation_of(kind: Kind, json: &str, source: &Value) -> Option<Installation> {
    /// Helm values can be large, and say nothing about the installation.
    #[derive(Deserialize)]
    struct Outline<'a> {
        metadata: Identity,
        #[serde(borrow, default)]
        spec: BTreeMap<&'a str, &'a RawValue>,
        #[serde(default)]
        status: Status,
    }
    #[derive(Deserialize)]
    struct Identity {
        namespace: String,
        name: String,
    }
    #[derive(Deserialize, Default)]
    struct Status {
        #[serde(default)]
        history: Vec<Version>,
    }
    #[derive(Deserialize)]
    struct Version {
        #[serde(rename = "chartName", default)]
        chart: String,
    }
    let Outline { metadata: Identity { namespace, name }, spec, status } =
        serde_json::from_str(json).ok()?;
    let small = spec.into_iter().filter(|(key, _)| !matches!(*key, "values" | "postRenderers"));
    let spec: Map<String, Value> = small
        .filter_map(|(key, raw)| Some((key.to_owned(), serde_json::from_str(raw.get()).ok()?)))
        .collect();
    let outline = json!({
        "metadata": {"namespace": namespace, "name": name},
        "spec": spec,
        "status": {"history": [{"chartName": status.history.first().map(|latest| &latest.chart)}]},
    });
    Some((find(kind)?.installation)(&outline, source))
}

/// The kinds of release that give Helm a release name.
pub(crate) const HELM_KINDS: [Kind; 2] = [Kind::HELM_RELEASE, Kind::APPLICATION];

/// The health of a release, or of a source by itself. A release is Ready only with the chart that
/// its source names now.
pub fn health(objects: ReleaseObjects<'_>) -> Health {
    match find(objects.kind) {
        Some(release) => (release.health)(objects),
        None => flux::health::source_health(objects.kind, objects.release),
    }
}

/// The Flux source that a release takes its chart or its manifests from.
pub fn source_of(kind: Kind, release: &Live) -> Option<ObjectRef> {
    find(kind)?.flux_status(release)?.source.clone()
}

/// The HelmChart that Flux has made for a HelmRelease.
pub fn helm_chart_of(kind: Kind, release: &Live) -> Option<ObjectRef> {
    find(kind)?.flux_status(release)?.helm_chart.clone()
}

/// The version or commit that a release or a source names, if it names one.
pub fn version_in(kind: Kind, object: &Value) -> Option<&str> {
    let pointers = find(kind).map_or(flux::SOURCE_VERSION, |release| release.version);
    pointers.iter().find_map(|pointer| object.pointer(pointer)?.as_str())
}

/// The releases in the `dependsOn` of the release `key`.
pub fn dependencies_in(key: &Key, object: &Value) -> impl Iterator<Item = Key> {
    object["spec"]["dependsOn"].as_array().into_iter().flatten().filter_map(|entry| {
        let namespace = entry["namespace"].as_str().unwrap_or(key.namespace());
        Some(Key::new(namespace, entry["name"].as_str()?))
    })
}
