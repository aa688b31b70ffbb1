//! Which versions of Flux and Argo CD a cluster has, as the schemas of their kinds tell.

use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::Mutex;

use crate::model::flux::FluxVersion;
use crate::object::{Kind, schema_lacks};
use crate::runtime::cluster::{Cluster, Signal};

/// No watch tells of an upgrade, so an older version is checked again after this long.
const AFTER_AN_OLDER: Duration = Duration::from_secs(120);
/// The server publishes a schema a moment after its CRD.
const AFTER_NO_ANSWER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct InstalledVersions {
    flux: Known<FluxVersion>,
    is_argo_old: Known<bool>,
}

impl InstalledVersions {
    pub async fn flux(&self, cluster: &Cluster, signal: &Signal) -> FluxVersion {
        self.flux.get(cluster, Kind::HELM_RELEASE, signal, FluxVersion::of).await
    }

    /// Whether Argo CD is older than 3.1.
    pub async fn is_argo_old(&self, cluster: &Cluster, signal: &Signal) -> bool {
        let is_old =
            |schema: &Value| schema_lacks(schema, &["spec", "syncPolicy", "automated", "enabled"]);
        self.is_argo_old.get(cluster, Kind::APPLICATION, signal, is_old).await
    }
}

/// A version, and when it expires. The default is the current version, which is never checked again.
#[derive(Default)]
struct Known<T>(Mutex<Option<(T, Option<Instant>)>>);

impl<T: Copy + Default + PartialEq> Known<T> {
    /// Without an answer the known version stays. Taking an older Flux for the current Flux only
    /// makes the server refuse a write.
    async fn get(&self, cluster: &Cluster, kind: Kind, signal: &Signal, of: fn(&Value) -> T) -> T {
        let mut known = self.0.lock().await;
        let (version, until) = match *known {
            Some(valid @ (_, until)) if until.is_none_or(|until| Instant::now() < until) => valid,
            earlier => *known.insert(match cluster.schema_of(kind).await {
                Ok(Some(schema)) => {
                    let version = of(&schema);
                    (version, (version != T::default()).then(|| Instant::now() + AFTER_AN_OLDER))
                }
                unanswered => {
                    let pause = if unanswered.is_ok() { AFTER_NO_ANSWER } else { AFTER_AN_OLDER };
                    (earlier.unwrap_or_default().0, Some(Instant::now() + pause))
                }
            }),
        };
        if let Some(until) = until.filter(|_| version != T::default()) {
            signal.wake_at(until);
        }
        version
    }
}
