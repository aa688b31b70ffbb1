//! The AppProject, which says where Applications may come from and install to.

use std::collections::{BTreeMap, BTreeSet};

use platform_mesh_api::OPERATOR_CREATED_LABEL;
use serde::Serialize;
use serde_json::{Value, json};

use crate::base::items;
use crate::object::{DesiredObject, Key, Kind, ObjectRef};

pub(crate) const NAME: &str = "platform-mesh-runtime";
const ALLOW_LISTS: [&str; 2] = ["destinations", "sourceNamespaces"];

/// What the input says about the AppProject.
#[derive(Clone)]
pub(crate) struct ProjectSpec {
    /// The namespace that Argo CD runs in.
    pub namespace: String,
    pub server: String,
}

/// Where an Application installs.
#[derive(Serialize)]
pub(crate) struct Destination {
    pub namespace: String,
    pub server: String,
}

/// The project for these Applications, each with its `destination`, of a PlatformMesh in the namespace `home`.
pub(crate) fn render<'a>(
    ProjectSpec { namespace, server }: &ProjectSpec,
    home: &str,
    applications: impl Iterator<Item = (&'a Key, Value)>,
) -> DesiredObject {
    let (mut destinations, mut sources) = (BTreeMap::new(), BTreeSet::new());
    for (key, destination) in applications {
        let order = ["namespace", "server", "name"]
            .map(|field| destination[field].as_str().map(str::to_owned));
        destinations.insert(order, destination);
        sources.insert(key.namespace());
    }

    let fixed = [home, "kube-system", "etcd-druid-system"]
        .map(|namespace| json!({"namespace": namespace, "server": server}));
    let destinations = without_repeats(fixed.into_iter().chain(destinations.into_values()));
    let spec = json!({
        // The description matches that in installed clusters, so that a takeover finds no difference.
        "description": "Default project for platform-mesh runtime cluster",
        "sourceRepos": ["*"],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        "destinations": destinations,
        "sourceNamespaces": without_repeats([home].into_iter().chain(sources)),
    });
    let body = json!({"metadata": {"labels": {OPERATOR_CREATED_LABEL: "true"}}, "spec": spec});
    DesiredObject::new(ObjectRef::new(Kind::APP_PROJECT, namespace, NAME), body)
}

/// The `new` project, widened to allow what `old` does. Applications that have not changed need that.
pub(crate) fn widened_project(
    new: Option<&DesiredObject>,
    old: Option<&DesiredObject>,
) -> Option<DesiredObject> {
    let (Some(new), Some(old)) = (new, old) else { return new.or(old).cloned() };
    Some(widened(new, &old.value()["spec"]))
}

/// `project`, which also allows these live Applications.
pub(crate) fn project_allowing(project: &DesiredObject, applications: &[Value]) -> DesiredObject {
    if applications.is_empty() {
        return project.clone();
    }
    let each =
        |pointer| applications.iter().filter_map(|app| app.pointer(pointer)).collect::<Vec<_>>();
    let needed = json!({
        "destinations": each("/spec/destination"),
        "sourceNamespaces": each("/metadata/namespace"),
    });
    widened(project, &needed)
}

/// Whether the `live` project allows every namespace that `desired` does.
pub(crate) fn allows_as_much(live: &Value, desired: &DesiredObject) -> bool {
    let desired = desired.value();
    ALLOW_LISTS.iter().all(|list| {
        items(&desired["spec"][list]).iter().all(|item| items(&live["spec"][list]).contains(item))
    })
}

/// `project`, with what the lists of another project's `spec` allow.
fn widened(project: &DesiredObject, spec: &Value) -> DesiredObject {
    let mut body = project.value();
    for list in ALLOW_LISTS {
        let both = [items(&body["spec"][list]), items(&spec[list])].concat();
        body["spec"][list] = without_repeats(both).into();
    }
    DesiredObject::new(project.target().clone(), body)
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
