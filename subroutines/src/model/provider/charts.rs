//! The objects of one entry of a ManagedProvider's `runtimeDeployments`.

use platform_mesh_api::{
    FluxChart, ManagedProviderSpec, OcmChart, RegistryType, RuntimeDeployment,
};
use serde_json::{Value, json};

use crate::base::{OBJECT_NAME, is_on};
use crate::model::flux;
use crate::model::ocm::Artifact;
use crate::object::{Key, Kind, ObjectRef};

/// One chart to install. All the chart's objects have the same name.
pub(crate) struct ProviderChart {
    pub key: Key,
    pub source: ChartSource,
    is_insecure: bool,
    values: Value,
    /// The Secret with the kubeconfig of the cluster to install the chart in.
    cluster: Option<String>,
}

pub(crate) enum ChartSource {
    Given(Artifact),
    Ocm(Box<OcmChart>),
}

impl ProviderChart {
    /// Each kind uses the kinds after it, so this is the order for deleting.
    pub const KINDS: [Kind; 6] = [
        Kind::HELM_RELEASE,
        Kind::OCI_REPOSITORY,
        Kind::HELM_REPOSITORY,
        Kind::RESOURCE,
        Kind::OCM_COMPONENT,
        Kind::OCM_REPOSITORY,
    ];

    /// Each entry, or what is wrong with it.
    pub fn all(
        owner: &Key,
        spec: &ManagedProviderSpec,
    ) -> impl Iterator<Item = Result<Self, String>> {
        let cluster =
            spec.runtime_kubeconfig_secret_name.as_deref().filter(|name| !name.is_empty());
        spec.runtime_deployments.iter().enumerate().map(move |(index, entry)| {
            Self::read(owner.namespace(), entry, cluster)
                .map_err(|why| format!("spec.runtimeDeployments[{index}]: {why}"))
        })
    }

    fn read(
        namespace: &str,
        entry: &RuntimeDeployment,
        cluster: Option<&str>,
    ) -> Result<Self, String> {
        let (name, source, is_insecure, values) = match (&entry.flux, &entry.ocm) {
            (Some(flux), None) => (
                last_part(&flux.chart),
                ChartSource::Given(artifact(flux)),
                flux.insecure,
                &flux.values,
            ),
            (None, Some(ocm)) => {
                (ocm_name(ocm), ChartSource::Ocm(Box::new(ocm.clone())), ocm.insecure, &ocm.values)
            }
            _ => return Err("give either flux or ocm".into()),
        };
        check_name("the name of the chart's objects", name)?;
        let values = values.clone().unwrap_or_default();
        if !values.is_object() && !values.is_null() {
            return Err("values must be a map".into());
        }
        Ok(Self {
            key: Key::new(namespace, name),
            source,
            is_insecure,
            values,
            cluster: cluster.map(String::from),
        })
    }

    pub fn target(&self, kind: Kind) -> ObjectRef {
        kind.at(&self.key)
    }

    pub fn targets(&self) -> impl Iterator<Item = ObjectRef> {
        let below: &[Kind] = match self.source {
            ChartSource::Given(Artifact::Helm { .. }) => &[Kind::HELM_REPOSITORY],
            ChartSource::Given(_) => &[Kind::OCI_REPOSITORY],
            ChartSource::Ocm(_) => {
                &[Kind::OCI_REPOSITORY, Kind::RESOURCE, Kind::OCM_COMPONENT, Kind::OCM_REPOSITORY]
            }
        };
        [Kind::HELM_RELEASE].iter().chain(below).map(|kind| self.target(*kind))
    }

    /// The Repository, the Component and the Resource that look the chart up, with their bodies.
    pub fn lookup(&self, ocm: &OcmChart) -> [(Kind, Value); 3] {
        let (namespace, name) = (self.key.namespace(), self.key.name());
        let registry = ocm.registry.trim_end_matches('/');
        let host_begins = registry.find("://").map_or(0, |at| at + 3);
        let host_ends =
            registry[host_begins..].find('/').map_or(registry.len(), |at| host_begins + at);
        let (base, path) = registry.split_at(host_ends);
        let repository = json!({"type": "OCIRegistry", "baseUrl": base, "subPath": path.trim_start_matches('/')});
        let config = json!([{
            "apiVersion": Kind::OCM_REPOSITORY.api_version(),
            "kind": Kind::OCM_REPOSITORY.name(),
            "name": name,
            "namespace": namespace,
            "policy": "Propagate",
        }]);
        let component = json!({
            "component": ocm.component,
            "semver": ocm.version,
            "interval": "1m0s",
            "downgradePolicy": "Deny",
            "repositoryRef": {"name": name},
            "ocmConfig": config,
        });
        let mut reference = json!({"resource": {"name": resource_name(ocm)}});
        if !ocm.reference_path.is_empty() {
            reference["referencePath"] = json!(ocm.reference_path);
        }
        let resource = json!({
            "metadata": {"labels": {"artifact": "chart", "repo": "oci"}},
            "spec": {"componentRef": {"name": name}, "resource": {"byReference": reference}, "ocmConfig": config},
        });
        [
            (
                Kind::OCM_REPOSITORY,
                json!({"spec": {"interval": "1m0s", "repositorySpec": repository}}),
            ),
            (Kind::OCM_COMPONENT, json!({"spec": component})),
            (Kind::RESOURCE, resource),
        ]
    }

    /// The source and the HelmRelease, with their bodies. `None` if the artifact is no chart.
    pub fn delivery(&self, chart: &Artifact) -> Option<[(Kind, Value); 2]> {
        let source = flux::source(&self.key, chart)?;
        let (kind, mut source) = (source.target().kind, source.value());
        // `insecure` is written even when false, so that the Go operator's sources keep their generation.
        source["spec"]["insecure"] =
            (self.is_insecure || source["spec"]["insecure"] == true).into();

        // A `targetNamespace` or a `releaseName` would make Flux install the chart anew, under another name.
        let mut spec = json!({"interval": "5m"});
        let reference = json!({"kind": kind.name(), "name": self.key.name(), "namespace": self.key.namespace()});
        match chart {
            Artifact::Helm { chart, version, .. } => {
                spec["chart"] =
                    json!({"spec": {"chart": chart, "version": version, "sourceRef": reference}});
            }
            _ => spec["chartRef"] = reference,
        }
        if is_on(&self.values) {
            spec["values"] = self.values.clone();
        }
        if let Some(secret) = &self.cluster {
            spec["kubeConfig"] = json!({"secretRef": {"name": secret, "key": "kubeconfig"}});
        }
        Some([(kind, source), (Kind::HELM_RELEASE, json!({"spec": spec}))])
    }
}

fn artifact(FluxChart { type_, registry, chart, version, .. }: &FluxChart) -> Artifact {
    if *type_ == RegistryType::Helm {
        return Artifact::Helm {
            url: registry.clone(),
            version: version.clone(),
            chart: Some(chart.clone()),
        };
    }
    let (scheme, host) = registry.split_once("://").unwrap_or(("", registry));
    Artifact::Oci {
        location: format!("{}/{chart}", host.trim_end_matches('/')),
        // A tag cannot hold '+', so Helm pushes such a version with '_'.
        tag: version.replace('+', "_"),
        insecure: scheme == "http",
        digest: None,
        verified: None,
    }
}

fn resource_name(ocm: &OcmChart) -> &str {
    ocm.resource_name.as_deref().filter(|name| !name.is_empty()).unwrap_or("chart")
}

fn ocm_name(ocm: &OcmChart) -> &str {
    let given = ocm.name.as_deref().filter(|name| !name.is_empty());
    given
        .or(Some(resource_name(ocm)).filter(|name| *name != "chart"))
        .or(ocm.reference_path.last().map(|step| step.name.as_str()))
        .unwrap_or(last_part(&ocm.component))
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(super) fn check_name(field: &str, name: &str) -> Result<(), String> {
    if (OBJECT_NAME.allows)(name) {
        Ok(())
    } else {
        Err(format!("{field} must be {}", OBJECT_NAME.expected))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(entry: Value) -> ProviderChart {
        ProviderChart::read("ns", &serde_json::from_value(entry).unwrap(), None).unwrap()
    }

    fn ocm(more: Value) -> Value {
        let mut ocm =
            json!({"registry": "r", "component": "example.com/component", "version": "1"});
        json_patch::merge(&mut ocm, &more);
        json!({"ocm": ocm})
    }

    #[test]
    fn an_ocm_entry_is_named_by_the_first_thing_that_it_has() {
        let path = json!([{"name": "first"}, {"name": "last"}]);
        for (more, name) in [
            (json!({"name": "own", "resourceName": "ui", "referencePath": path}), "own"),
            (json!({"resourceName": "ui", "referencePath": path}), "ui"),
            (json!({"resourceName": "chart", "referencePath": path}), "last"),
            (json!({"name": ""}), "component"),
        ] {
            assert_eq!(read(ocm(more)).key.name(), name);
        }
    }

    #[test]
    fn an_ocm_registry_keeps_its_scheme() {
        for (registry, base, path) in [
            ("example.com", "example.com", ""),
            ("example.com/a/b/", "example.com", "a/b"),
            ("http://localhost:5000/a", "http://localhost:5000", "a"),
        ] {
            let chart = read(ocm(json!({"registry": registry})));
            let ChartSource::Ocm(ocm) = &chart.source else { panic!() };
            let spec = &chart.lookup(ocm)[0].1["spec"]["repositorySpec"];
            assert_eq!([&spec["baseUrl"], &spec["subPath"]], [base, path]);
        }
    }

    #[test]
    fn a_source_is_built_as_for_a_profile() {
        let source = |type_: &str, registry: &str| {
            let chart = read(
                json!({"flux": {"type": type_, "registry": registry, "chart": "web", "version": "1.0.0+a"}}),
            );
            let ChartSource::Given(artifact) = &chart.source else { panic!() };
            chart.delivery(artifact).unwrap()[0].1["spec"].take()
        };
        let oci = source("oci", "oci://example.com/charts/");
        assert_eq!([&oci["url"], &oci["ref"]["tag"]], ["oci://example.com/charts/web", "1.0.0_a"]);
        assert_eq!(oci["insecure"], false);
        assert_eq!(source("helm", "oci://example.com")["type"], "oci");
    }
}
