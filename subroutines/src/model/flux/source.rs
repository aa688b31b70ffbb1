//! Flux's sources: HelmRepository, GitRepository and OCIRepository.

use serde_json::{Value, json};

use super::REQUESTED_AT;
use crate::base::path::Path;
use crate::model::ocm::Artifact;
use crate::object::{
    ControllerRequest, DesiredObject, Key, Kind, Live, ObjectRef, Undecodable, annotate_operations,
};

pub(crate) const SOURCE_KINDS: [Kind; 3] =
    [Kind::HELM_REPOSITORY, Kind::GIT_REPOSITORY, Kind::OCI_REPOSITORY];

/// Where a source names its version.
pub(crate) const SOURCE_VERSION: &[&str] = &["/spec/ref/tag", "/spec/ref/commit"];

const CHART_MEDIA_TYPE: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

/// The source for a chart; `None` for any other artifact.
pub(crate) fn source(key: &Key, chart: &Artifact) -> Option<DesiredObject> {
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
    Some(DesiredObject::new(ObjectRef { kind, key: key.clone() }, json!({"spec": spec})))
}

/// Makes Flux fetch a HelmRepository's index again, unless `token` has asked for that already.
pub(crate) fn index_request(
    repository: &Live,
    token: &str,
) -> Result<Option<ControllerRequest>, Undecodable> {
    if repository.annotation(REQUESTED_AT) == Some(token) {
        return Ok(None);
    }
    let object: Value =
        repository.decode_named(format_args!("HelmRepository {}", repository.key))?;
    let has_annotations = object["metadata"]["annotations"].is_object();
    let operations = annotate_operations(has_annotations, REQUESTED_AT, token);
    let path = Path::of(["metadata", "annotations", REQUESTED_AT]);
    Ok(Some(ControllerRequest { field: path.to_string(), operations }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(annotations: Value) -> Option<Vec<Value>> {
        let repository = json!({"metadata": {"name": "a", "annotations": annotations}});
        let request = index_request(&Live::from_value(&repository).unwrap(), "1.2.0-3").unwrap();
        request.map(|request| request.operations.iter().map(|it| it["op"].clone()).collect())
    }

    #[test]
    fn an_index_is_asked_for_once_and_no_other_annotation_is_lost() {
        assert_eq!(request(json!({REQUESTED_AT: "1.2.0-3"})), None);
        assert_eq!(request(json!({REQUESTED_AT: "1.1.0-2"})).unwrap(), ["add"]);
        assert_eq!(request(Value::Null).unwrap(), ["test", "add"]);
    }
}
