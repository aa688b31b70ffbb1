//! Stand-ins for OCM, Flux, Argo CD and the kubelet.
//!
//! The first three fetch nothing, and install nothing unless Flux is told to run `helm`. They go through the statuses that the real controllers were
//! seen to go through, and note what those would have installed.

mod argocd;
pub(crate) mod artifacts;
mod catalog;
mod flux;
pub(crate) mod follow;
mod http_backend;
pub(crate) mod kubelet;
mod ocm;
mod status;
mod steering;

use serde_json::Value;

pub use self::argocd::ArgoCd;
pub use self::artifacts::Artifacts;
pub(crate) use self::catalog::Catalog;
pub use self::flux::Flux;
pub use self::http_backend::HttpBackend;
pub use self::ocm::Ocm;

pub(crate) fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(part)) => {
            part.iter().all(|(key, value)| includes(&whole[key], value))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| includes(a, b))
        }
        _ => whole == part,
    }
}

fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}
