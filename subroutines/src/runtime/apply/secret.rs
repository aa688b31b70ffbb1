//! Writing a Secret that is read as a summary, and so is not in the cache to be compared with.

use std::sync::Arc;

use serde_json::json;

use super::Applier;
use super::applier::{on_cluster, redacted};
use crate::base::merge;
use crate::object::{DesiredObject, Kind, Live, Rules, test_operation};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Cluster, Failure};

impl Applier {
    /// Creates the Secret, or patches the data and labels of `present` unless `present` is out of date.
    pub async fn put_secret(
        &self,
        cluster: &Arc<Cluster>,
        secret: &DesiredObject,
        present: Option<&Live>,
    ) -> Result<Arc<Live>, Blocked> {
        let (target, digest) = (secret.target(), secret.digest());
        let Some(present) = present else {
            return self.create(cluster, secret, target, digest).await;
        };
        let (object_ref, body) = (on_cluster(cluster, target), secret.value());
        let attempt = self.attempt(object_ref, digest, "the Secret's data differ", None)?;
        let mut labels = json!(present.labels());
        merge(&mut labels, body["metadata"]["labels"].clone());
        let operations = vec![
            test_operation("/metadata/resourceVersion", present.version.to_string()),
            json!({"op": "add", "path": "/metadata/labels", "value": labels}),
            json!({"op": "add", "path": "/data", "value": body["data"]}),
        ];
        let written =
            self.writer.json_patch(cluster, Kind::SECRET, present, None, operations).await;
        if written.as_ref().is_err_and(Failure::may_be_stale)
            && cluster.fetch(target).await?.is_none_or(|fresh| fresh.version != present.version)
        {
            self.reader.signal().trigger_debounced();
            return Err(Blocked::waiting(format!("{target} has just changed")));
        }
        let written = written.map_err(|failure| redacted(failure, &Rules::DEFAULT, &[&body]));
        attempt.end(written, format!("cannot write {target}"))
    }
}
