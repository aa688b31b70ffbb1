//! Flux's sources, HelmReleases and Kustomizations.

use serde_json::{Value, json};

use super::{labelled, with_spec};
use crate::object::{Key, Kind, Object, ObjectRef};
use crate::ocm::Artifact;
use crate::profile::{ComponentSpec, HelmSpec};
use crate::settings::SecretKeyRef;
use crate::template::is_on;

const CHART_MEDIA_TYPE: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

/// The source for a chart; `None` for any other artifact.
pub(crate) fn source(key: &Key, chart: &Artifact) -> Option<Object> {
    let (kind, spec) = match chart {
        Artifact::Oci { location, tag, insecure, digest } => {
            let mut spec = json!({
                "url": format!("oci://{location}"),
                "ref": {"tag": tag},
                "provider": "generic",
                "interval": "1m0s",
                "layerSelector": {"mediaType": CHART_MEDIA_TYPE, "operation": "copy"},
            });
            if *insecure {
                spec["insecure"] = true.into();
            }
            // Flux goes by the digest. The tag stays for people to read.
            if let Some(digest) = digest {
                spec["ref"]["digest"] = digest.as_str().into();
            }
            (Kind::OCI_REPOSITORY, spec)
        }
        Artifact::Helm { url, .. } => {
            let mut spec = json!({"url": url, "provider": "generic", "interval": "5m"});
            // Without the type, Flux refuses such a URL.
            if url.starts_with("oci://") {
                spec["type"] = "oci".into();
            }
            (Kind::HELM_REPOSITORY, spec)
        }
        Artifact::Git { url, revision } => (
            Kind::GIT_REPOSITORY,
            json!({"url": url, "ref": {"commit": revision}, "interval": "1m0s", "timeout": "5m"}),
        ),
        Artifact::Image { .. } | Artifact::Nothing => return None,
    };
    Some(Object::new(ObjectRef { kind, key: key.clone() }, with_spec(spec)))
}

pub(super) fn helm_release(
    component: &ComponentSpec,
    helm: &HelmSpec,
    chart: &Artifact,
    values: Value,
    unsuspend: bool,
    remote: Option<&SecretKeyRef>,
) -> Object {
    let (namespace, name) = (component.key.namespace(), component.key.name());
    let mut spec = json!({
        "releaseName": name,
        "interval": helm.interval,
        "timeout": helm.timeout,
        "targetNamespace": helm.target_namespace,
        "install": {"remediation": {"retries": helm.install_retries}},
        "upgrade": {"remediation": {"retries": helm.upgrade_retries}},
    });
    let template = |chart: &str, source: Kind, strategy: &str| {
        json!({"spec": {
            "chart": chart,
            "reconcileStrategy": strategy,
            "sourceRef": {"kind": source.name(), "name": name},
        }})
    };
    match chart {
        Artifact::Helm { version, chart, .. } => {
            let chart = helm.chart.as_deref().or(chart.as_deref()).unwrap_or(name);
            spec["chart"] = template(chart, Kind::HELM_REPOSITORY, "ChartVersion");
            spec["chart"]["spec"]["version"] = version.as_str().into();
        }
        // With `ChartVersion`, Flux ignores a commit that leaves the version in Chart.yaml.
        Artifact::Git { .. } => {
            spec["chart"] = template(&helm.path, Kind::GIT_REPOSITORY, "Revision")
        }
        _ => {
            let kind = Kind::OCI_REPOSITORY.name();
            spec["chartRef"] = json!({"kind": kind, "name": name, "namespace": namespace});
        }
    }
    if helm.create_namespace {
        spec["install"]["createNamespace"] = true.into();
    }
    if let Some(dependencies) = component.helm_dependencies() {
        spec["dependsOn"] = json!(dependencies);
    }
    if let Some(post_renderers) = &helm.post_renderers {
        spec["postRenderers"] = post_renderers.clone();
    }
    if helm.suspend || unsuspend {
        spec["suspend"] = (!unsuspend).into();
    }
    // `values: null` would move the generation at every write.
    if is_on(&values) {
        spec["values"] = values;
    }
    release(Kind::HELM_RELEASE, &component.key, spec, remote)
}

pub(super) fn kustomization(
    key: &Key,
    interval: &str,
    path: Option<&str>,
    remote: Option<&SecretKeyRef>,
) -> Object {
    let mut spec = json!({
        "interval": interval,
        "force": false,
        "prune": true,
        "sourceRef": {"kind": Kind::GIT_REPOSITORY.name(), "name": key.name()},
    });
    if let Some(path) = path {
        spec["path"] = path.into();
    }
    release(Kind::KUSTOMIZATION, key, spec, remote)
}

fn release(kind: Kind, key: &Key, mut spec: Value, remote: Option<&SecretKeyRef>) -> Object {
    if let Some(SecretKeyRef { name, key }) = remote {
        spec["kubeConfig"]["secretRef"]["name"] = name.as_str().into();
        if !key.is_empty() {
            spec["kubeConfig"]["secretRef"]["key"] = key.as_str().into();
        }
    }
    labelled(kind, key, with_spec(spec))
}
