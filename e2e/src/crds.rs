//! The CRDs of the kinds that the operator delivers to.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::cluster::{items, text};
use crate::kinds::{self, Kind};
use crate::{Cluster, eventually, parse_yaml, reference_data};

/// Which CRDs of Flux, OCM and Argo CD a platform starts with.
#[derive(Clone, Copy, Debug)]
pub enum Crds {
    /// Small ones of our own: any field is accepted, and the real defaults are filled in.
    Small,
    /// The projects' own, from `REFERENCE_DATA`.
    Real,
    /// The small ones of just these kinds.
    Only(&'static [Kind]),
}

impl Crds {
    /// The CRD objects.
    pub fn objects(self) -> Result<Vec<Value>> {
        match self {
            Self::Small => {
                let others = [kinds::HELM_CHART, kinds::OCM_REPOSITORY, kinds::OCM_COMPONENT];
                Ok(kinds::DELIVERED.into_iter().chain(others).map(small).collect())
            }
            Self::Only(kinds) => Ok(kinds.iter().copied().map(small).collect()),
            // The reference data lacks the HelmChart's.
            Self::Real => {
                Ok([real(&["flux", "ocm", "argocd"])?, vec![small(kinds::HELM_CHART)]].concat())
            }
        }
    }

    /// Those, and the operator's own.
    pub(crate) fn with_own(self) -> Result<Vec<Value>> {
        Ok([self.objects()?, own()?].concat())
    }
}

/// The operator's own.
pub(crate) fn own() -> Result<Vec<Value>> {
    Ok(platform_mesh_api::crds().iter().map(serde_json::to_value).collect::<Result<_, _>>()?)
}

/// Every CRD in these folders of the reference data.
pub(crate) fn real(folders: &[&str]) -> Result<Vec<Value>> {
    let mut crds = Vec::new();
    for folder in folders {
        crds.extend(in_folder(&reference_data()?.join("crds").join(folder))?);
    }
    Ok(crds)
}

/// The objects of a folder's YAML files.
pub(crate) fn in_folder(folder: &Path) -> Result<Vec<Value>> {
    let mut crds = Vec::new();
    for entry in
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "yaml") {
            let parsed = parse_yaml(&fs::read_to_string(&path)?);
            crds.extend(parsed.with_context(|| path.display().to_string())?);
        }
    }
    Ok(crds)
}

fn small(kind: Kind) -> Value {
    let default = |value: &str| json!({"type": "string", "default": value});
    let interval = json!({"type": "string", "pattern": r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$"});
    let spec = match kind {
        kinds::RESOURCE => json!({
            "verificationPolicy": default("Always"),
            "ocmConfig": {"type": "array", "items": open(json!({"policy": default("Propagate")}))},
        }),
        kinds::OCI_REPOSITORY => {
            json!({"interval": interval, "provider": default("generic"), "timeout": default("60s")})
        }
        kinds::HELM_REPOSITORY => json!({"interval": interval, "provider": default("generic")}),
        kinds::GIT_REPOSITORY => json!({"interval": interval, "timeout": default("60s")}),
        kinds::KUSTOMIZATION => {
            json!({"interval": interval, "force": {"type": "boolean", "default": false}})
        }
        kinds::HELM_RELEASE => json!({
            "interval": interval,
            "timeout": interval,
            "valuesFrom": {"type": "array", "items": open(json!({"valuesKey": default("values.yaml")}))},
            "values": {"x-kubernetes-preserve-unknown-fields": true},
            "chart": open(json!({"spec": open(json!({
                "version": default("*"),
                "reconcileStrategy": default("ChartVersion"),
            }))})),
        }),
        _ => json!({}),
    };
    let mut status = open(json!({}));
    if kind.api_version.contains("fluxcd") {
        status["default"] = json!({"observedGeneration": -1});
    }
    let mut crd =
        definition(kind, "Namespaced", open(json!({"spec": open(spec), "status": status})));
    // Argo CD has no status subresource, so its status writes move the generation.
    if matches!(kind, kinds::APPLICATION | kinds::APP_PROJECT) {
        crd["spec"]["versions"][0]["subresources"] = json!({});
    }
    crd
}

/// The schema of an object that has these properties and accepts any other.
pub(crate) fn open(properties: Value) -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties})
}

pub(crate) fn definition(kind: Kind, scope: &str, schema: Value) -> Value {
    let (group, version) = kind.group_and_version();
    json!({
        "apiVersion": kinds::CRD.api_version,
        "kind": kinds::CRD.kind,
        "metadata": {"name": format!("{}.{group}", kind.plural)},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind.kind, "plural": kind.plural},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

impl Cluster {
    /// Applies CRDs, and waits until their kinds are served and discovery shows them.
    pub async fn install_crds(&self, crds: &[Value]) -> Result<()> {
        try_join_all(crds.iter().map(|crd| self.install_crd(crd))).await.map(drop)
    }

    async fn install_crd(&self, crd: &Value) -> Result<()> {
        self.apply_object(crd).await?;
        let collection = format!("{}/{}", group_path(crd)?, text(crd, "/spec/names/plural"));
        let served = || async {
            ensure!(self.discovers(crd).await?, "not listed");
            self.get_path(&collection).await.map(drop)
        };
        eventually(&format!("{collection} is served"), served).await
    }

    /// Whether discovery shows the CRD's kind.
    pub(crate) async fn discovers(&self, crd: &Value) -> Result<bool> {
        let list = match self.get_path(&group_path(crd)?).await {
            Err(error) if Self::refusal(&error) == Some(404) => return Ok(false),
            list => list?,
        };
        Ok(items(&list, "/resources").iter().any(|it| it["name"] == crd["spec"]["names"]["plural"]))
    }
}

/// Of the version that the CRD stores.
fn group_path(crd: &Value) -> Result<String> {
    let stored = items(crd, "/spec/versions").iter().find(|version| version["storage"] == true);
    let version = text(stored.context("the CRD stores no version")?, "/name");
    Ok(format!("/apis/{}/{version}", text(crd, "/spec/group")))
}
