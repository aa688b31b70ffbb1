//! Argo CD's Applications and their AppProject.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{labelled, with_spec};
use crate::object::{Key, Kind, Object};
use crate::ocm::Artifact;
use crate::profile::{ArgoSpec, Blueprint, ReleaseSpec};
use crate::template::is_on;
use crate::yaml;

const PROJECT: &str = "platform-mesh-runtime";
pub(crate) const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
const WAVE_ANNOTATION: &str = "argocd.argoproj.io/sync-wave";

pub(super) fn application(key: &Key, argo: &ArgoSpec, chart: &Artifact, values: &Value) -> Object {
    let mut source = match chart {
        Artifact::Git { .. } => json!({"path": argo.path}),
        _ => json!({"chart": argo.chart}),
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
    let url = match chart {
        Artifact::Helm { url, .. } | Artifact::Git { url, .. } => url,
        Artifact::Oci { location, .. } => {
            let (repository, name) = location.rsplit_once('/').unwrap_or_default();
            source["chart"] = name.into();
            repository
        }
        Artifact::Image { .. } | Artifact::Nothing => return,
    };
    source["repoURL"] = url.into();
    source["targetRevision"] = chart.version().into();
}

pub(super) fn project(blueprint: &Blueprint) -> Option<Object> {
    let server = blueprint.project_server.as_deref()?;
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
    Some(labelled(Kind::APP_PROJECT, &Key::new("argocd", PROJECT), with_spec(spec)))
}

/// `new`, which also allows whatever `old` does: for Applications that stay as they were.
pub(crate) fn widened_project(new: Option<&Object>, old: Option<&Object>) -> Option<Object> {
    let (Some(new), Some(old)) = (new, old) else { return new.or(old).cloned() };
    let (mut body, old) = (new.value(), old.value());
    for list in ["destinations", "sourceNamespaces"] {
        let both = [&body["spec"][list], &old["spec"][list]].map(|list| list.as_array().cloned());
        body["spec"][list] = without_repeats(both.into_iter().flatten().flatten()).into();
    }
    Some(Object::new(new.target().clone(), body))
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
