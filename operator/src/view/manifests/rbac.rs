//! The rights that a role or a binding gives, and did not give before.

use itertools::{Itertools, iproduct};
use platform_mesh_subroutines::base::items;
use serde_json::Value;

use super::object::texts;

const AGGREGATION_LABEL: &str = "rbac.authorization.k8s.io/aggregate-to-";

/// Each new right of a Role or ClusterRole, as the verbs on one resource.
pub(super) fn new_rights(before: &Value, after: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for rule in items(&after["rules"]) {
        let names = texts(&rule["resourceNames"]);
        let resources = iproduct!(texts(&rule["apiGroups"]), texts(&rule["resources"]));
        let urls = texts(&rule["nonResourceURLs"]).into_iter().map(|url| (None, url));
        for (group, resource) in
            resources.map(|(group, resource)| (Some(group), resource)).chain(urls)
        {
            let is_new = |verb: &&str| {
                !items(&before["rules"])
                    .iter()
                    .any(|old| allows(old, verb, (group, resource), &names))
            };
            let verbs = texts(&rule["verbs"]).into_iter().filter(is_new).join("/");
            let group = group.filter(|group| !group.is_empty()).map(|group| format!(".{group}"));
            found.extend(
                (!verbs.is_empty())
                    .then(|| format!("{verbs} on {resource}{}", group.unwrap_or_default())),
            );
        }
    }
    let selectors = |role| {
        items(Value::pointer(role, "/aggregationRule/clusterRoleSelectors").unwrap_or(&Value::Null))
    };
    if selectors(after).iter().any(|selector| !selectors(before).contains(selector)) {
        found.push("the rules of further ClusterRoles".into());
    }
    let labels = after["metadata"]["labels"].as_object().into_iter().flatten();
    let new_labels = labels
        .filter(|(key, value)| *value == "true" && before["metadata"]["labels"][key] != "true");
    let widened = new_labels.filter_map(|(key, _)| key.strip_prefix(AGGREGATION_LABEL));
    found.extend(widened.map(|role| format!("all its rules to the ClusterRole {role}")));
    found.into_iter().unique().collect()
}

/// The group is `None` for a URL.
fn allows(
    rule: &Value,
    verb: &str,
    (group, resource): (Option<&str>, &str),
    names: &[&str],
) -> bool {
    let has =
        |key: &str, wanted: &str| texts(&rule[key]).iter().any(|own| [wanted, "*"].contains(own));
    let own_names = texts(&rule["resourceNames"]);
    let has_names = own_names.is_empty()
        || (!names.is_empty() && names.iter().all(|name| own_names.contains(name)));
    has("verbs", verb)
        && match group {
            Some(group) => has("apiGroups", group) && has("resources", resource) && has_names,
            None => has("nonResourceURLs", resource),
        }
}

/// The subjects of a RoleBinding or ClusterRoleBinding that did not have its role before.
pub(super) fn new_subjects(before: &Value, after: &Value) -> Vec<String> {
    let subjects =
        |binding: &Value| Vec::from_iter(items(&binding["subjects"]).iter().map(name_of));
    let has_same_role = name_of(&before["roleRef"]) == name_of(&after["roleRef"]);
    let known = if has_same_role { subjects(before) } else { Vec::new() };
    subjects(after).into_iter().filter(|subject| !known.contains(subject)).collect()
}

/// A subject, or a reference to a role.
pub(super) fn name_of(reference: &Value) -> String {
    let name = ["namespace", "name"].iter().filter_map(|key| reference[key].as_str()).join("/");
    format!("{} {name}", reference["kind"].as_str().unwrap_or_default())
}
