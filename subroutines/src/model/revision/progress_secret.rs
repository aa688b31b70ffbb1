//! The progress of the revision in force as a Secret. The Secret is part of the stored format.

use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::format::{name_prefix, secret_of};
use crate::model::content::{Progress, Revision};
use crate::object::{DesiredObject, Key, Live};

const SUFFIX: &str = "progress";
const DATA_KEY: &str = "progress.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredProgress {
    /// The number and the time of the revision that the states belong to.
    pub revision: (i64, Timestamp),
    #[serde(flatten)]
    pub progress: Progress,
}

impl StoredProgress {
    pub fn is_named_by(mesh: &Key, secret: &Key) -> bool {
        secret.name().strip_prefix(&name_prefix(mesh)) == Some(SUFFIX)
    }

    pub fn to_secret(&self, mesh: &Key) -> DesiredObject {
        let json = serde_json::to_vec(self).unwrap_or_default();
        secret_of(mesh, SUFFIX, json!({"data": {DATA_KEY: ByteString(json)}}))
    }

    /// A Secret that does not parse counts as lost. The live objects then show which components have moved.
    pub(super) fn from_secret(secret: &Live) -> Option<Self> {
        serde_json::from_slice(&secret.decode::<Secret>().ok()?.data?.get(DATA_KEY)?.0).ok()
    }

    pub fn is_about(&self, revision: &Revision) -> bool {
        self.revision == revision.id() && revision.can_have(&self.progress.states)
    }
}
