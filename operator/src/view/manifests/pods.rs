//! The images and the privileges of the Pods that an object describes, whatever the object's kind.

use std::collections::{BTreeMap, BTreeSet};

use platform_mesh_subroutines::base::items;
use serde_json::Value;

use super::object::{each_map, texts};

/// Each image by the name of its container, or else by its place. Operators take images in fields of their own.
pub(super) fn images(object: &Value) -> BTreeMap<String, &str> {
    let mut found = BTreeMap::new();
    each_map(object, "", &mut |at, map| {
        if let Some(image) = map["image"].as_str().or(map["imageName"].as_str()) {
            found.insert(map["name"].as_str().unwrap_or(at).to_owned(), image);
        }
    });
    found
}

/// What the Pods of the object `after` may do that they could not `before`, each as a sentence.
pub(super) fn new_privileges(before: &Value, after: &Value) -> BTreeSet<String> {
    let (old, new) = (restraints(before), restraints(after));
    let lifted = old.iter().filter_map(|(name, had)| Some((name, had - new.get(name)?)));
    let lifted = lifted.flat_map(|(name, lost)| {
        lost.into_iter().map(move |what| format!("the container {name} loses {what}"))
    });
    (&privileges(after) - &privileges(before)).into_iter().chain(lifted).collect()
}

fn each_pod<'a>(object: &'a Value, mut visit: impl FnMut(&'a Value, Vec<&'a Value>)) {
    each_map(object, "", &mut |_, pod| {
        if pod["containers"].is_array() {
            visit(
                pod,
                items(&pod["containers"]).iter().chain(items(&pod["initContainers"])).collect(),
            );
        }
    });
}

/// The settings that keep each container below the defaults, by the container's name.
fn restraints(object: &Value) -> BTreeMap<&str, BTreeSet<&'static str>> {
    let mut found = BTreeMap::new();
    each_pod(object, |pod, containers| {
        for container in containers {
            let context = &container["securityContext"];
            let all = [
                (
                    *context.get("runAsNonRoot").unwrap_or(&pod["securityContext"]["runAsNonRoot"])
                        == true,
                    "runAsNonRoot",
                ),
                (context["allowPrivilegeEscalation"] == false, "allowPrivilegeEscalation: false"),
                (texts(&context["capabilities"]["drop"]).contains(&"ALL"), "drop: [ALL]"),
            ];
            let held = all.into_iter().filter_map(|(has, what)| has.then_some(what));
            found.insert(container["name"].as_str().unwrap_or_default(), held.collect());
        }
    });
    found
}

/// What the object's Pods may do beyond the defaults.
fn privileges(object: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    each_pod(object, |pod, containers| {
        let host = ["hostNetwork", "hostPID", "hostIPC"].into_iter().filter(|key| pod[key] == true);
        found.extend(host.map(|key| format!("the Pod gets {key}")));
        let paths =
            items(&pod["volumes"]).iter().filter_map(|volume| volume["hostPath"]["path"].as_str());
        found.extend(paths.map(|path| format!("the Pod mounts the node's {path}")));
        for container in containers {
            let (name, context) =
                (container["name"].as_str().unwrap_or_default(), &container["securityContext"]);
            let user = context.get("runAsUser").unwrap_or(&pod["securityContext"]["runAsUser"]);
            let traits = [
                (context["privileged"] == true, "becomes privileged"),
                (context["allowPrivilegeEscalation"] == true, "may escalate its privileges"),
                (*user == 0, "runs as root"),
            ];
            let traits = traits.into_iter().filter(|(has, _)| *has);
            found.extend(traits.map(|(_, what)| format!("the container {name} {what}")));
            let added = texts(&context["capabilities"]["add"]);
            found.extend(
                added.iter().map(|it| format!("the container {name} gets the capability {it}")),
            );
        }
    });
    found
}
