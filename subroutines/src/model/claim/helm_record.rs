//! The Secrets in which Helm keeps its releases.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::base::yaml;
use crate::model::release::Installation;
use crate::object::{Key, Live};

/// Selects Helm's Secrets, without the older versions of each release.
pub(crate) const HELM_RECORDS: &str = "owner=helm,status!=superseded";

const FLUX_LABELS: &str = "helm.toolkit.fluxcd.io";

/// A tenant can write Helm's Secrets, and a small Secret can unpack to gigabytes.
const MAX_UNPACKED: u64 = 64 << 20;

/// What the newest Secret of a Helm release says.
#[derive(Clone)]
pub(crate) struct HelmRecord {
    pub(super) installation: Installation,
    pub(super) first_deployed: Option<Timestamp>,
    pub(super) may_be_adopted: bool,
    /// The HelmRelease that installed the Helm release, according to Flux's labels on the objects.
    pub(super) made_by: Option<Key>,
    /// The kind, namespace and name of each object.
    objects: Arc<BTreeSet<[String; 3]>>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Release {
    namespace: String,
    info: Info,
    chart: RecordedChart,
    manifest: String,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Info {
    first_deployed: String,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct RecordedChart {
    metadata: ChartMetadata,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ChartMetadata {
    name: String,
}

impl HelmRecord {
    /// The newest Secret of each installed Helm release, keyed by the Secret's namespace and the release's
    /// name. `secrets` need only their metadata.
    pub fn newest(mut secrets: Vec<Arc<Live>>) -> BTreeMap<Key, Arc<Live>> {
        secrets.sort_by_key(|secret| secret.label("version").and_then(|v| v.parse::<u64>().ok()));
        let named = |secret: Arc<Live>| {
            Some((Key::new(secret.key.namespace(), secret.label("name")?), secret))
        };
        let mut newest = BTreeMap::from_iter(secrets.into_iter().filter_map(named));
        newest.retain(|_, secret| secret.label("status") != Some("uninstalled"));
        newest
    }

    /// A record that cannot be unpacked still shows that the release exists.
    pub fn read(secret: &Live) -> Self {
        let Release { namespace, info, chart, manifest } = unpack(secret).unwrap_or_default();
        let storage_namespace = secret.key.namespace().to_owned();
        let installation = Installation {
            name: secret.label("name").unwrap_or_default().to_owned(),
            namespace: if namespace.is_empty() { storage_namespace.clone() } else { namespace },
            chart: chart.metadata.name,
            storage_namespace,
            ..Installation::default()
        };
        let first_deployed = info.first_deployed.parse().ok();
        let documents = yaml::documents(&manifest).unwrap_or_default();
        let made_by = documents.iter().find_map(|object| {
            let label = |key| object["metadata"]["labels"][format!("{FLUX_LABELS}/{key}")].as_str();
            Some(Key::new(label("namespace")?, label("name")?))
        });
        let identity = |object: &Value| {
            let metadata = &object["metadata"];
            let namespace = metadata["namespace"].as_str().unwrap_or(&installation.namespace);
            Some(
                [object["kind"].as_str()?, namespace, metadata["name"].as_str()?].map(String::from),
            )
        };
        let objects = Arc::new(documents.iter().filter_map(identity).collect());
        let may_be_adopted = secret.has_adopt_annotation();
        Self { installation, first_deployed, may_be_adopted, made_by, objects }
    }

    pub(super) fn shares_an_object_with(&self, other: &Self) -> bool {
        !self.objects.is_disjoint(&other.objects)
    }

    /// Whether the Helm release has objects, and Flux has not installed them.
    pub(super) fn is_made_by_hand(&self) -> bool {
        self.made_by.is_none() && !self.objects.is_empty()
    }
}

fn unpack(secret: &Live) -> Option<Release> {
    #[derive(Deserialize)]
    struct Secret {
        data: BTreeMap<String, String>,
    }
    let Secret { data } = secret.decode().ok()?;
    // Helm encodes the release once, and Kubernetes again.
    let packed = BASE64_STANDARD.decode(BASE64_STANDARD.decode(data.get("release")?).ok()?).ok()?;
    serde_json::from_reader(BufReader::new(GzDecoder::new(&packed[..]).take(MAX_UNPACKED))).ok()
}
