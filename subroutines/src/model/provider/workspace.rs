//! What a Provider gets: a workspace, a ServiceAccount in it, and a kubeconfig.

use platform_mesh_api::EXPIRING_TOKEN_ANNOTATION;
use serde::Deserialize;
use serde_json::{Value, json};

use super::SecretPlace;
use crate::base::is_on;
use crate::model::kcp::kubeconfig::{self, TOKEN_KEY};
use crate::model::kcp::rbac::{self, ACCOUNT_NAMESPACE};
use crate::model::kcp::{Address, WorkspacePath};
use crate::object::{Key, Kind, Live};

/// The names of what a Provider has in kcp.
pub(crate) struct ProviderWorkspace {
    pub address: Address,
    pub path: WorkspacePath,
    provider: String,
}

impl ProviderWorkspace {
    /// `provider` has the id of the workspace that holds the Provider in place of a namespace.
    pub fn of(provider: &Key) -> Result<Self, String> {
        let parent = WorkspacePath::providers();
        let name = format!("{}-{}", provider.name(), provider.namespace());
        let path = parent.child(&name).ok().filter(|_| !name.contains(':')).ok_or_else(|| {
            let longest = 62usize.saturating_sub(provider.namespace().len());
            format!("the name becomes part of a workspace's name, and so must have no dot and at most {longest} characters")
        })?;
        let address = Address::new(&parent, Kind::WORKSPACE, "", &name);
        Ok(Self { address, path, provider: provider.name().into() })
    }

    pub fn body() -> Value {
        json!({"spec": {"type": {"name": "provider", "path": "root"}}})
    }

    /// A token outlives its ServiceAccount and its Secret. So each rotation has a new name.
    pub fn account(&self, generation: u32) -> Address {
        let suffix = if generation == 1 { String::new() } else { format!("-{generation}") };
        let name = format!("{}-provider{suffix}", self.provider);
        Address::new(&self.path, Kind::SERVICE_ACCOUNT, ACCOUNT_NAMESPACE, &name)
    }

    /// The Secret that kcp fills with a token that never expires, and its body.
    pub fn token_secret(&self, generation: u32) -> (Address, Value) {
        let account = self.account(generation).name;
        let body = json!({
            "type": "kubernetes.io/service-account-token",
            "metadata": {"annotations": {"kubernetes.io/service-account.name": account}},
        });
        (
            Address::new(&self.path, Kind::SECRET, ACCOUNT_NAMESPACE, &format!("{account}-token")),
            body,
        )
    }

    pub fn binding(&self) -> Address {
        Address::new(&self.path, Kind::CLUSTER_ROLE_BINDING, "", &self.account(1).name)
    }

    pub fn binding_body(&self, generation: u32) -> Value {
        rbac::binding("cluster-admin", &self.account(generation).name)
    }

    /// The generation of the account that a live binding names.
    pub fn generation_in(&self, binding: &Value) -> Option<u32> {
        let name = binding["subjects"][0]["name"].as_str()?;
        let generation = name.rsplit('-').next()?.parse().unwrap_or(1);
        (generation > 0 && self.account(generation).name == name).then_some(generation)
    }
}

/// A Provider's spec, checked.
pub(crate) struct DesiredProvider {
    pub workspace: ProviderWorkspace,
    pub secret: SecretPlace,
    /// Scheme, host and port of the kubeconfig's server.
    pub host: Option<String>,
    pub is_token_expiring: bool,
}

impl DesiredProvider {
    pub fn read(key: &Key, live: &Live) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct WithSpec {
            #[serde(default)]
            spec: ProviderSpec,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct ProviderSpec {
            provider_kubeconfig_secret: Option<NamedSecretKey>,
            host_override: String,
            authentication: Value,
        }
        #[derive(Deserialize)]
        struct NamedSecretKey {
            name: String,
            namespace: String,
            key: String,
        }
        let WithSpec { spec } =
            live.decode().map_err(|why| format!("the spec cannot be read: {why}"))?;
        if is_on(&spec.authentication) {
            return Err("spec.authentication is not supported, and this Provider gets no token in its place".into());
        }
        let secret = match spec.provider_kubeconfig_secret {
            Some(given) => SecretPlace {
                cluster: None,
                secret: Key::new(&given.namespace, &given.name),
                key: given.key,
            },
            None => default_secret("default", key.name()),
        };
        let is_token_expiring = wants_expiring_token(live, &secret)?;
        secret.check()?;
        let host = host("spec.hostOverride", &spec.host_override)?;
        Ok(Self { workspace: ProviderWorkspace::of(key)?, secret, host, is_token_expiring })
    }
}

pub(super) fn default_secret(namespace: &str, owner: &str) -> SecretPlace {
    let secret = Key::new(namespace, &format!("{owner}-provider-kubeconfig"));
    SecretPlace { cluster: None, secret, key: kubeconfig::KEY.into() }
}

pub(super) fn wants_expiring_token(owner: &Live, secret: &SecretPlace) -> Result<bool, String> {
    match owner.annotation(EXPIRING_TOKEN_ANNOTATION) {
        None | Some("false") => Ok(false),
        Some("true") if secret.key == TOKEN_KEY => Err(format!(
            "an expiring token needs the key {TOKEN_KEY}, so the kubeconfig must have another"
        )),
        Some("true") => Ok(true),
        Some(_) => Err(format!("the annotation {EXPIRING_TOKEN_ANNOTATION} must be true or false")),
    }
}

pub(super) fn host(field: &str, text: &str) -> Result<Option<String>, String> {
    let text = text.trim().trim_end_matches('/');
    let is_url =
        text.parse::<http::Uri>().is_ok_and(|url| url.scheme().is_some() && url.query().is_none());
    if !is_url && !text.is_empty() {
        return Err(format!("{field} must be a URL, such as https://kcp.example.com:8443"));
    }
    Ok(is_url.then(|| text.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, spec: Value) -> Result<DesiredProvider, String> {
        let live = Live::from_value(&json!({"metadata": {"name": name}, "spec": spec})).unwrap();
        DesiredProvider::read(&Key::new("2x7k1qzq0j4d9f3a", name), &live)
    }

    #[test]
    fn what_could_never_work_is_refused_by_name() {
        let secret =
            json!({"providerKubeconfigSecret": {"name": "a", "namespace": "A", "key": "k"}});
        for (name, spec, cause) in [
            ("a.b", json!({}), "no dot"),
            (&"a".repeat(47), json!({}), "at most 46"),
            ("a", json!({"authentication": {"oidc": {}}}), "spec.authentication"),
            ("a", json!({"hostOverride": "kcp.example.com"}), "spec.hostOverride"),
            ("a", secret, "providerKubeconfigSecret.namespace"),
        ] {
            let error = read(name, spec).err().unwrap();
            assert!(error.contains(cause), "{error}");
        }
        assert!(read(&"a".repeat(46), json!({"hostOverride": "https://kcp:8443/"})).is_ok());
    }

    #[test]
    fn a_binding_tells_the_generation_also_if_the_name_ends_in_a_number() {
        let workspace = read("shop-7", json!({})).unwrap().workspace;
        for generation in [1, 2, 10] {
            assert_eq!(
                workspace.generation_in(&workspace.binding_body(generation)),
                Some(generation)
            );
        }
        assert_eq!(workspace.generation_in(&rbac::binding("cluster-admin", "other-2")), None);
    }
}
