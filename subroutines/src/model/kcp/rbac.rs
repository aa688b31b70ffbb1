//! What a scoped token may do.

use serde::Deserialize;
use serde_json::{Value, json};

const GROUP: &str = "rbac.authorization.k8s.io";

/// The namespace of the ServiceAccounts, in their workspace.
pub(crate) const ACCOUNT_NAMESPACE: &str = "default";

const READ: [&str; 3] = ["get", "list", "watch"];

/// A role built into kcp. The Go operator binds the role too, though only other workspaces require it.
pub(crate) const WORKSPACE_ACCESS: &str = "system:kcp:workspace:access";

/// The parts of an APIExport, at `v1alpha2`, that the operator reads.
#[derive(Deserialize, Default)]
#[serde(default)]
pub(crate) struct Export {
    spec: ExportSpec,
    status: ExportStatus,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ExportSpec {
    resources: Vec<Exported>,
    permission_claims: Vec<PermissionClaim>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ExportStatus {
    identity_hash: String,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Exported {
    group: String,
    name: String,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct PermissionClaim {
    group: String,
    resource: String,
    verbs: Vec<String>,
}

impl Export {
    pub fn identity_hash(&self) -> Option<&str> {
        Some(self.status.identity_hash.as_str()).filter(|hash| !hash.is_empty())
    }

    pub fn offers(&self, group: &str, resource: &str) -> bool {
        self.spec.resources.iter().any(|r| r.group == group && r.name == resource)
    }

    /// The body of the ClusterRole for this export, which is called `name`.
    pub fn role(&self, name: &str, is_read_only: bool) -> Value {
        let all = if is_read_only { &READ[..] } else { &["*"] };
        let mut rules = Vec::new();
        let resources = self.spec.resources.iter().map(|r| (&r.group, &r.name, &[][..]));
        let claims =
            self.spec.permission_claims.iter().map(|c| (&c.group, &c.resource, &c.verbs[..]));
        for (group, resource, verbs) in resources.chain(claims) {
            let mut verbs: Vec<&str> = verbs.iter().map(String::as_str).collect();
            if verbs.is_empty() || (is_read_only && verbs.contains(&"*")) {
                verbs = all.into();
            }
            verbs.retain(|verb| !is_read_only || READ.contains(verb));
            if verbs.is_empty() {
                continue;
            }
            rules.push(rule(group, resource, &verbs));
            if verbs.iter().any(|verb| matches!(*verb, "*" | "update" | "patch")) {
                rules.push(rule(group, &format!("{resource}/status"), &["get", "update", "patch"]));
            }
        }
        let mut content = rule("apis.kcp.io", "apiexports/content", all);
        content["resourceNames"] = json!([name]);
        let discovery =
            ["/api", "/api/*", "/apis", "/apis/*", "/clusters/*", "/services", "/services/*"];
        rules.extend([
            content,
            rule("apis.kcp.io", "apiexportendpointslices", &READ),
            rule("apis.kcp.io", "apibindings", &READ),
            json!({"nonResourceURLs": discovery, "verbs": ["get"]}),
        ]);
        json!({"rules": rules})
    }
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

/// The body of a ClusterRoleBinding.
pub(crate) fn binding(role: &str, account: &str) -> Value {
    json!({
        "roleRef": {"apiGroup": GROUP, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": ACCOUNT_NAMESPACE, "name": account}],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_gets_its_own_verbs_and_status_only_if_it_may_write() {
        let export: Export = serde_json::from_value(json!({"spec": {
            "resources": [{"group": "g", "name": "toys"}],
            "permissionClaims": [
                {"resource": "secrets", "verbs": ["get"]},
                {"group": "h", "resource": "boxes", "verbs": ["patch"]},
                {"group": "h", "resource": "bags"},
            ],
        }}))
        .unwrap();
        let status = ["get", "update", "patch"];
        let role = export.role("toys.g", false);
        let rules = role["rules"].as_array().unwrap();
        assert_eq!(
            rules[..7],
            [
                rule("g", "toys", &["*"]),
                rule("g", "toys/status", &status),
                rule("", "secrets", &["get"]),
                rule("h", "boxes", &["patch"]),
                rule("h", "boxes/status", &status),
                rule("h", "bags", &["*"]),
                rule("h", "bags/status", &status),
            ]
        );
        assert_eq!((rules.len(), &rules[7]["resourceNames"]), (11, &json!(["toys.g"])));

        let read_only = export.role("toys.g", true);
        let rules = read_only["rules"].as_array().unwrap();
        assert_eq!(
            rules[..3],
            [rule("g", "toys", &READ), rule("", "secrets", &["get"]), rule("h", "bags", &READ)]
        );
        let mut verbs = rules.iter().flat_map(|rule| rule["verbs"].as_array().unwrap());
        assert!(verbs.all(|verb| READ.contains(&verb.as_str().unwrap())));
    }
}
