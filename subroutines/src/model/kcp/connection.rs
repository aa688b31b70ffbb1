//! The kubeconfig Secrets that a PlatformMesh asks for.

use std::collections::BTreeMap;

use platform_mesh_api::ProviderConnection;

use super::{SYSTEM_NAMESPACE, WorkspacePath, inventory, toggles};
use crate::base::{NAMESPACE, OBJECT_NAME, Rule};
use crate::model::content::PlatformSettings;
use crate::object::Key;
use crate::settings::KcpSettings;

/// The Secret that admin connections are copied from.
pub(crate) const ADMIN_KUBECONFIG: &str = "kubeconfig-kcp-admin";
pub(crate) const CORE_EXPORT: &str = "core.platform-mesh.io";
const PROVIDERS_EXPORT: &str = "providers.platform-mesh.io";

/// A checked entry of `spec.kcp`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Connection {
    /// Scheme, host and port.
    pub origin: String,
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Access {
    /// Admin credentials for a URL path.
    Admin(String),
    /// Admin credentials for the URL of an endpoint slice.
    AdminToSlice(WorkspacePath, String),
    Scoped(WorkspacePath, Rights),
}

/// What a scoped token may do.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rights {
    pub scope: AccessScope,
    pub is_read_only: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum AccessScope {
    Slice(String),
    /// The older `apiExportName`, whose role is named like that of a slice.
    Export(String),
    Exports {
        names: Vec<String>,
        /// An export that only newer manifests have, to be granted where it exists.
        optional: Option<&'static str>,
    },
}

/// The connections by their Secret. Of two entries for one Secret the later wins, and a bad entry invalidates
/// only its own Secret.
pub(crate) fn connections(
    settings: &PlatformSettings,
    flags: &KcpSettings,
) -> BTreeMap<Key, Result<Connection, String>> {
    read(settings, flags, |_, _, _| {})
}

/// The invalid entries, each with its list in `spec.kcp`, its index, and the cause.
pub(crate) fn invalid_entries(
    settings: &PlatformSettings,
    flags: &KcpSettings,
) -> Vec<(&'static str, usize, String)> {
    let mut found = Vec::new();
    read(settings, flags, |list, index, why| {
        found.extend(list.strip_prefix("spec.kcp.").map(|list| (list, index, why.to_owned())));
    });
    found
}

fn read(
    settings: &PlatformSettings,
    flags: &KcpSettings,
    mut report: impl FnMut(&'static str, usize, &str),
) -> BTreeMap<Key, Result<Connection, String>> {
    let PlatformSettings { kcp: spec, feature_toggles: features, .. } = settings;
    let exposure = settings.exposure.clone().unwrap_or_default();
    let use_defaults = spec.provider_connections.is_empty();
    let defaults = if use_defaults { defaults() } else { Vec::new() };
    let terminal = toggles::is_on(features, toggles::TERMINAL)
        .then(|| admin("terminal-controller-manager", Some(WorkspacePath::system())));
    let lists = [
        ("the default connections", &defaults[..]),
        ("spec.kcp.providerConnections", &spec.provider_connections),
        ("spec.kcp.extraProviderConnections", &spec.extra_provider_connections),
        (toggles::TERMINAL, terminal.as_slice()),
    ];
    let mut all = BTreeMap::new();
    for (list, entries) in lists {
        for (index, entry) in entries.iter().enumerate() {
            let home = if entry.admin_auth { SYSTEM_NAMESPACE } else { &flags.place.namespace };
            let secret = Key::new(given(&entry.namespace).unwrap_or(home), &entry.secret);
            let origin = if entry.external {
                format!("https://kcp.api.{}:{}", exposure.base_domain(), exposure.port())
            } else {
                flags.place.front_proxy_url()
            };
            let is_iam = defaults.contains(entry) && entry.secret == "iam-service-kubeconfig";
            let access = access(entry, is_iam.then_some(PROVIDERS_EXPORT))
                .and_then(|access| check_free(&secret, flags).map(|()| access))
                .and_then(|access| check_account(&all, &secret, access))
                .inspect_err(|why| report(list, index, why))
                .map_err(|why| format!("{list}[{index}]: {why}"));
            all.insert(secret, access.map(|access| Connection { origin, access }));
        }
    }
    all
}

fn access(entry: &ProviderConnection, optional: Option<&'static str>) -> Result<Access, String> {
    let mut exports = entry.api_export_names.clone();
    exports.extend(given(&entry.api_export_name).map(String::from));
    exports.sort();
    exports.dedup();
    let slice = given(&entry.endpoint_slice_name).map(String::from);
    check("secret", &entry.secret, OBJECT_NAME)?;
    if let Some(name) = given(&entry.namespace) {
        check("namespace", name, NAMESPACE)?;
    }
    if let Some(name) = &slice {
        check("endpointSliceName", name, OBJECT_NAME)?;
    }
    let path = || WorkspacePath::parse(given(&entry.path).ok_or("path is required")?);

    if entry.admin_auth && entry.read_only {
        return Err("readOnly cannot limit the admin's credentials; remove adminAuth".into());
    }
    if entry.admin_auth {
        return match (slice, given(&entry.raw_path)) {
            (Some(slice), _) => Ok(Access::AdminToSlice(path()?, slice)),
            // Without the slash, the text would continue the host's name.
            (None, Some(raw)) => Ok(Access::Admin(format!("/{}", raw.trim_start_matches('/')))),
            (None, None) => Ok(Access::Admin(path()?.url_path())),
        };
    }
    exports.iter().try_for_each(|name| check("apiExportNames", name, OBJECT_NAME))?;
    let scope = match (slice, exports.is_empty()) {
        (Some(slice), true) => AccessScope::Slice(slice),
        (None, false) if entry.api_export_names.is_empty() => AccessScope::Export(exports.concat()),
        (None, false) => AccessScope::Exports { names: exports, optional },
        _ => {
            return Err("without adminAuth, give either endpointSliceName or apiExportNames".into());
        }
    };
    Ok(Access::Scoped(path()?, Rights { scope, is_read_only: entry.read_only }))
}

/// Writing a Secret that the operator also reads, or writes for another purpose, would never end.
fn check_free(secret: &Key, flags: &KcpSettings) -> Result<(), String> {
    let own = [ADMIN_KUBECONFIG, &flags.cluster_admin_secret_name, &flags.webhook_secret_name];
    let is_own = secret.namespace() == flags.place.namespace && own.contains(&secret.name());
    if is_own || secret.name().ends_with(inventory::SUFFIX) {
        return Err(format!("the operator needs the Secret {secret} for itself"));
    }
    Ok(())
}

/// Secrets of one name in two namespaces share a ServiceAccount, and so each other's rights.
fn check_account(
    earlier: &BTreeMap<Key, Result<Connection, String>>,
    secret: &Key,
    access: Access,
) -> Result<Access, String> {
    let mut namesakes =
        earlier.iter().filter(|(key, _)| key.name() == secret.name() && *key != secret);
    let clash = namesakes.find(|(_, other)| match (other.as_ref().map(|c| &c.access), &access) {
        (Ok(Access::Scoped(path, scope)), Access::Scoped(own_path, own)) => {
            path == own_path && scope != own
        }
        _ => false,
    });
    match clash {
        Some((other, _)) => {
            Err(format!("the connection would share a ServiceAccount with {other}; rename one"))
        }
        None => Ok(access),
    }
}

fn check(field: &str, text: &str, rule: Rule) -> Result<(), String> {
    if (rule.allows)(text) { Ok(()) } else { Err(format!("{field} must be {}", rule.expected)) }
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

fn admin(service: &str, path: Option<WorkspacePath>) -> ProviderConnection {
    let (secret, path) = (format!("{service}-kubeconfig"), path.map(|path| path.to_string()));
    ProviderConnection { secret, path, admin_auth: true, ..ProviderConnection::default() }
}

fn defaults() -> Vec<ProviderConnection> {
    let system = |service| admin(service, Some(WorkspacePath::system()));
    let root = |service| admin(service, Some(WorkspacePath::root()));
    let raw = |service, path: &str| ProviderConnection {
        raw_path: Some(path.into()),
        ..admin(service, None)
    };
    let scoped = |service| ProviderConnection {
        admin_auth: false,
        api_export_names: vec![CORE_EXPORT.into()],
        ..system(service)
    };
    vec![
        system("account-operator"),
        system("security-operator"),
        system("kubernetes-graphql-gateway"),
        system("virtual-workspaces"),
        system("init-agent"),
        root("security-initializer"),
        root("security-terminator"),
        raw("virtual-workspace-clusteraccess", "/services/marketplace"),
        raw("portal", "/services/contentconfigurations"),
        scoped("rebac-authz-webhook"),
        scoped("extension-manager-operator"),
        scoped("iam-service"),
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(entries: Value) -> Vec<Result<Connection, String>> {
        let settings =
            serde_json::from_value(json!({"kcp": {"providerConnections": entries}})).unwrap();
        connections(&settings, &KcpSettings::default()).into_values().collect()
    }

    #[test]
    fn a_bad_entry_is_named_and_spoils_no_other() {
        let all = read(json!([
            {"secret": "a", "path": "root"},
            {"secret": "b", "path": "root", "apiExportName": "x", "endpointSliceName": "y"},
            {"secret": "c", "apiExportName": "x"},
            {"secret": "d", "path": "root/../x", "adminAuth": true},
            {"secret": "e,f", "path": "root", "adminAuth": true},
            {"secret": "g", "rawPath": "@evil.example.com", "adminAuth": true, "external": true},
            {"secret": ADMIN_KUBECONFIG, "path": "root", "adminAuth": true},
        ]));
        for (index, why) in
            ["either", "either", "path is required", "workspace path", "secret must"]
                .iter()
                .enumerate()
        {
            let error = all[index].as_ref().unwrap_err();
            assert!(
                error.contains(&format!("providerConnections[{index}]")) && error.contains(why),
                "{error}"
            );
        }
        assert!(all[6].as_ref().unwrap_err().contains("for itself"));
        let origin = "https://kcp.api.portal.localhost:8443".into();
        assert_eq!(
            all[5],
            Ok(Connection { origin, access: Access::Admin("/@evil.example.com".into()) })
        );
    }

    #[test]
    fn namesakes_may_share_an_account_only_with_the_same_rights() {
        let entry = |namespace, export| json!({"secret": "s", "namespace": namespace, "path": "root", "apiExportNames": [export]});
        let mut reader = entry("d", "x");
        reader["readOnly"] = true.into();
        let all = read(json!([entry("a", "x"), entry("b", "x"), entry("c", "y"), reader]));
        assert_eq!(Vec::from_iter(all.iter().map(Result::is_ok)), [true, true, false, false]);
    }

    #[test]
    fn a_read_only_connection_never_gets_the_admins_credentials() {
        let all =
            read(json!([{"secret": "a", "path": "root", "adminAuth": true, "readOnly": true}]));
        assert!(all[0].as_ref().unwrap_err().contains("readOnly"));
    }
}
