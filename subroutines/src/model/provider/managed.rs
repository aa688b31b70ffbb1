//! A ManagedProvider's spec, checked.

use std::collections::BTreeSet;

use platform_mesh_api::{EXPIRING_TOKEN_ANNOTATION, ManagedProviderSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use super::charts::check_name;
use super::workspace::{default_secret, host, wants_expiring_token};
use super::{ProviderChart, SecretPlace};
use crate::model::kcp::{Address, WorkspacePath};
use crate::object::{Key, Kind, Live};

pub(crate) struct DesiredManagedProvider {
    pub platform_mesh: Key,
    pub provider: Address,
    /// Where the kubeconfig's copy goes. In kcp the Secret has the same namespace, name and key.
    pub secret: SecretPlace,
    host: Option<String>,
    is_token_expiring: bool,
    pub charts: Vec<ProviderChart>,
}

impl DesiredManagedProvider {
    pub fn spec_of(live: &Live) -> Result<ManagedProviderSpec, String> {
        #[derive(Deserialize)]
        struct WithManagedSpec {
            spec: ManagedProviderSpec,
        }
        let WithManagedSpec { spec } =
            live.decode().map_err(|why| format!("the spec cannot be read: {why}"))?;
        Ok(spec)
    }

    pub fn read(live: &Live) -> Result<Self, String> {
        let (spec, namespace) = (Self::spec_of(live)?, live.key.namespace());
        let cluster = spec.runtime_kubeconfig_secret_name.clone().filter(|name| !name.is_empty());
        check_name("spec.platformMeshRef.name", &spec.platform_mesh_ref.name)?;
        if let Some(name) = &cluster {
            check_name("spec.runtimeKubeconfigSecretName", name)?;
        }
        let secret = match &spec.provider_kubeconfig_secret {
            Some(own) => SecretPlace {
                cluster,
                secret: Key::new(namespace, &own.name),
                key: own.key.clone(),
            },
            None => SecretPlace { cluster, ..default_secret(namespace, live.key.name()) },
        };
        secret.check()?;

        let charts: Vec<_> = ProviderChart::all(&live.key, &spec).collect::<Result<_, _>>()?;
        let mut names = BTreeSet::new();
        if let Some(index) = charts.iter().position(|chart| !names.insert(chart.key.name())) {
            let name = charts[index].key.name();
            return Err(format!(
                "spec.runtimeDeployments[{index}]: an earlier entry also has the name {name}"
            ));
        }
        Ok(Self {
            platform_mesh: Key::new(namespace, &spec.platform_mesh_ref.name),
            provider: Self::provider_of(&live.key, &spec)?,
            host: host(
                "spec.providerHostOverride",
                spec.provider_host_override.as_deref().unwrap_or_default(),
            )?,
            is_token_expiring: wants_expiring_token(live, &secret)?,
            secret,
            charts,
        })
    }

    pub fn provider_of(own: &Key, spec: &ManagedProviderSpec) -> Result<Address, String> {
        let (path, name) = match &spec.provider {
            Some(provider) => (provider.path.as_str(), provider.name.as_str()),
            None => ("root:providers:system", own.name()),
        };
        check_name("spec.provider.name", name)?;
        let path =
            WorkspacePath::parse(path).map_err(|why| format!("spec.provider.path: {why}"))?;
        Ok(Address::new(&path, Kind::PROVIDER, "", name))
    }

    pub fn provider_body(&self) -> Value {
        let SecretPlace { secret, key, .. } = &self.secret;
        let secret = json!({"namespace": secret.namespace(), "name": secret.name(), "key": key});
        let mut body = json!({"spec": {"providerKubeconfigSecret": secret}});
        if let Some(host) = &self.host {
            body["spec"]["hostOverride"] = host.as_str().into();
        }
        if self.is_token_expiring {
            body["metadata"]["annotations"][EXPIRING_TOKEN_ANNOTATION] = "true".into();
        }
        body
    }

    /// Whether a Provider puts its kubeconfig where the copy is taken from.
    pub fn shares_its_secret_with(&self, provider: &Live) -> bool {
        let secret = |provider: Value| provider["spec"]["providerKubeconfigSecret"].clone();
        match provider.decode().map(secret) {
            Ok(Value::Null) => {
                let default = default_secret("default", provider.key.name());
                (default.secret, default.key)
                    == (self.secret.secret.clone(), self.secret.key.clone())
            }
            theirs => theirs == Ok(secret(self.provider_body())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_entry_is_named_and_no_value_is_quoted() {
        let flux = |chart: &str| json!({"registry": "r", "chart": chart, "version": "1.0.0"});
        let ocm = json!({"registry": "r", "component": "example.com/web", "version": "1.0.0"});
        let mut listed = flux("web");
        listed["values"] = json!(["hunter2"]);
        for (entries, cause) in [
            (json!([{}]), "[0]: give either flux or ocm"),
            (json!([{"flux": flux("web"), "ocm": ocm}]), "[0]: give either flux or ocm"),
            (
                json!([{"flux": flux("a/web")}, {"ocm": ocm}]),
                "[1]: an earlier entry also has the name web",
            ),
            (json!([{"flux": flux("Web")}]), "[0]: the name of the chart's objects must be"),
            (json!([{"flux": listed}]), "[0]: values must be a map"),
        ] {
            let spec = json!({"platformMeshRef": {"name": "mesh"}, "runtimeDeployments": entries});
            let live = Live::from_value(
                &json!({"metadata": {"namespace": "a", "name": "b"}, "spec": spec}),
            );
            let error = DesiredManagedProvider::read(&live.unwrap()).err().unwrap();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
