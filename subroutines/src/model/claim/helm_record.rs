//! The Secrets in which Helm keeps its releases.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use jiff::Timestamp;
use serde::Deserialize;

use crate::model::release::Installation;
use crate::object::{Key, Live};

/// Selects Helm's Secrets.
pub const HELM_RECORDS: &str = "owner=helm";

/// A tenant can write such a Secret, and a small one can unpack to gigabytes.
const MAX_UNPACKED: u64 = 64 << 20;

/// What the newest Secret of a Helm release says.
#[derive(Clone)]
pub struct HelmRecord {
    pub(super) installation: Installation,
    pub(super) first_deployed: Option<Timestamp>,
    pub(super) may_be_adopted: bool,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Release {
    namespace: String,
    info: Info,
    chart: RecordedChart,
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
    /// Among Helm's Secrets, of which the metadata is enough: the newest of each release that is
    /// installed, by the namespace of the Secret and the name of the release.
    pub fn newest(mut secrets: Vec<Arc<Live>>) -> BTreeMap<Key, Arc<Live>> {
        secrets.sort_by_key(|secret| secret.label("version").and_then(|it| it.parse::<u64>().ok()));
        let named = |secret: Arc<Live>| {
            Some((Key::new(secret.key.namespace(), secret.label("name")?), secret))
        };
        let mut newest = BTreeMap::from_iter(secrets.into_iter().filter_map(named));
        newest.retain(|_, secret| secret.label("status") != Some("uninstalled"));
        newest
    }

    /// A record that cannot be unpacked still shows that the release exists.
    pub fn read(secret: &Live) -> Self {
        let Release { namespace, info, chart } = unpack(secret).unwrap_or_default();
        let storage_namespace = secret.key.namespace().to_owned();
        let installation = Installation {
            name: secret.label("name").unwrap_or_default().to_owned(),
            namespace: if namespace.is_empty() { storage_namespace.clone() } else { namespace },
            chart: chart.metadata.name,
            storage_namespace,
            ..Installation::default()
        };
        let first_deployed = info.first_deployed.parse().ok();
        Self { installation, first_deployed, may_be_adopted: secret.has_adopt_annotation() }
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
