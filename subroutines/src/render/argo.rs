//! Argo CD's Applications and their AppProject.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{labelled, with_spec};
use crate::object::{Key, Kind, Object};
use crate::ocm::Artifact;
use crate::profile::{ArgoSpec, Blueprint, ProjectSpec, ReleaseSpec};
use crate::template::is_on;
use crate::yaml;

const PROJECT: &str = "platform-mesh-runtime";
pub(crate) const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
const ALLOW_LISTS: [&str; 2] = ["destinations", "sourceNamespaces"];
const WAVE_ANNOTATION: &str = "argocd.argoproj.io/sync-wave";

pub(super) fn application(key: &Key, argo: &ArgoSpec, chart: &Artifact, values: &Value) -> Object {
    let mut source = match chart {
        Artifact::Git { .. } => json!({"path": argo.path}),
        Artifact::Helm { chart, .. } => {
            json!({"chart": argo.chart.as_ref().or(chart.as_ref()).unwrap_or(&argo.default_chart)})
        }
        _ => json!({}),
    };
    point_at(&mut source, chart);
    if argo.skip_crds {
        source["helm"]["skipCrds"] = true.into();
    }
    if is_on(values) {
        source["helm"]["values"] = yaml::to_string(values).into();
    }

    let mut spec = json!({
        "project": PROJECT,
        "destination": {"server": argo.server, "namespace": argo.namespace},
        "source": source,
        "syncPolicy": {
            "automated": {"prune": true, "selfHeal": true},
            "syncOptions": argo.sync_options,
        },
    });
    if let Some(ignored) = &argo.ignore_differences {
        spec["ignoreDifferences"] = ignored.clone();
    }
    let mut body = with_spec(spec);
    body["metadata"] = json!({
        "annotations": {WAVE_ANNOTATION: argo.wave.unwrap_or_default().to_string()},
        "finalizers": [FINALIZER],
    });
    labelled(Kind::APPLICATION, key, body)
}

/// Sets the fields of an Application's `source`, which must be a map, that a chart decides.
pub(crate) fn point_at(source: &mut Value, chart: &Artifact) {
    let (url, revision) = match chart {
        // With the scheme, Argo CD takes the URL for the whole artifact and ignores `chart`.
        Artifact::Helm { url, version, .. } => {
            (url.strip_prefix("oci://").unwrap_or(url).to_owned(), version)
        }
        Artifact::Git { url, revision } => (url.clone(), revision),
        // Only in that form can it pull by digest.
        Artifact::Oci { location, digest: Some(digest), .. } => {
            source["path"] = ".".into();
            (format!("oci://{location}"), digest)
        }
        Artifact::Oci { location, tag, .. } => {
            let (repository, name) = location.rsplit_once('/').unwrap_or_default();
            source["chart"] = name.into();
            (repository.to_owned(), tag)
        }
        Artifact::Image { .. } | Artifact::Nothing => return,
    };
    source["repoURL"] = url.into();
    source["targetRevision"] = revision.as_str().into();
}

pub(super) fn project(blueprint: &Blueprint) -> Option<Object> {
    let ProjectSpec { namespace, server } = blueprint.project.as_ref()?;
    let server = server.as_str();
    let home = blueprint.directory.home.as_str();
    let (mut destinations, mut sources) = (BTreeSet::new(), BTreeSet::new());
    for component in blueprint.components.values() {
        if let Some(ReleaseSpec::Application(argo)) = &component.release {
            destinations.insert((argo.namespace.as_str(), argo.server.as_str()));
            sources.insert(component.key.namespace());
        }
    }

    let fixed = [home, "kube-system", "etcd-druid-system"].map(|namespace| (namespace, server));
    let destinations = without_repeats(fixed.into_iter().chain(destinations))
        .into_iter()
        .map(|(namespace, server)| json!({"namespace": namespace, "server": server}));
    let spec = json!({
        // As in installed clusters, so that a takeover finds no difference.
        "description": "Default project for platform-mesh runtime cluster",
        "sourceRepos": ["*"],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        "destinations": destinations.collect::<Value>(),
        "sourceNamespaces": without_repeats([home].into_iter().chain(sources)),
    });
    Some(labelled(Kind::APP_PROJECT, &Key::new(namespace, PROJECT), with_spec(spec)))
}

/// `new`, which also allows whatever `old` does: for Applications that stay as they were.
pub(crate) fn widened_project(new: Option<&Object>, old: Option<&Object>) -> Option<Object> {
    let (Some(new), Some(old)) = (new, old) else { return new.or(old).cloned() };
    Some(widened(new, &old.value()["spec"]))
}

/// `project`, which also allows these live Applications.
pub(crate) fn project_allowing(project: &Object, applications: &[Value]) -> Object {
    if applications.is_empty() {
        return project.clone();
    }
    let each =
        |pointer| applications.iter().filter_map(|it| it.pointer(pointer)).collect::<Vec<_>>();
    let needed = json!({
        "destinations": each("/spec/destination"),
        "sourceNamespaces": each("/metadata/namespace"),
    });
    widened(project, &needed)
}

/// Whether the `live` project allows every namespace that `wanted` does.
pub(crate) fn allows_as_much(live: &Value, wanted: &Object) -> bool {
    let wanted = wanted.value();
    ALLOW_LISTS.iter().all(|list| {
        items(&wanted["spec"][list]).iter().all(|item| items(&live["spec"][list]).contains(item))
    })
}

/// `project`, with what the lists of another project's `spec` allow.
fn widened(project: &Object, spec: &Value) -> Object {
    let mut body = project.value();
    for list in ALLOW_LISTS {
        let both = [items(&body["spec"][list]), items(&spec[list])].concat();
        body["spec"][list] = without_repeats(both).into();
    }
    Object::new(project.target().clone(), body)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn without_repeats<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}
