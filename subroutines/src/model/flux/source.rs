//! Flux's sources: HelmRepository, GitRepository and OCIRepository.

use serde_json::json;

use crate::model::ocm::Artifact;
use crate::object::{DesiredObject, Key, Kind};

pub(crate) const SOURCE_KINDS: [Kind; 3] =
    [Kind::HELM_REPOSITORY, Kind::GIT_REPOSITORY, Kind::OCI_REPOSITORY];

/// Where a source names its version.
pub(crate) const SOURCE_VERSION: &[&str] = &["/spec/ref/tag", "/spec/ref/commit"];

const CHART_MEDIA_TYPE: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

/// The source for a chart; `None` for any other artifact.
pub(crate) fn source(key: &Key, chart: &Artifact) -> Option<DesiredObject> {
    let (kind, spec) = match chart {
        Artifact::Oci { location, tag, insecure, digest, .. } => {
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
    Some(DesiredObject::new(kind.at(key), json!({"spec": spec})))
}
