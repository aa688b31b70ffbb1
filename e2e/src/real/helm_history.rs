//! The records that Helm keeps of each release.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::text;
use crate::{Installed, parse_yaml};

/// What each record among `secrets` has installed or tried to, by name and oldest first.
pub fn read(secrets: &[Value]) -> Result<Vec<(String, Installed)>> {
    let mut records = Vec::new();
    for record in records_in(secrets)? {
        let time: Timestamp = text(&record, "/info/last_deployed").parse()?;
        let mut objects = parse_yaml(text(&record, "/manifest"))?.into_iter();
        let config_map = objects.find(|it| it["data"]["chart"].is_string());
        let config_map = config_map.context("the record has no ConfigMap")?;
        let number = serde_json::from_value(record["version"].clone())?;
        records
            .push((time, (text(&record, "/name").to_owned(), Installed::by(&config_map, number))));
    }
    records.sort_by_key(|(time, _)| *time);
    Ok(records.into_iter().map(|(_, record)| record).collect())
}

/// The objects of the latest record of the release `name` among `secrets`.
pub fn latest_manifest(secrets: &[Value], name: &str) -> Result<Vec<Value>> {
    let of_release = records_in(secrets)?.into_iter().filter(|record| record["name"] == name);
    let latest =
        of_release.max_by_key(|record| record["version"].as_i64()).context("Helm has no record")?;
    parse_yaml(text(&latest, "/manifest"))
}

fn records_in(secrets: &[Value]) -> Result<Vec<Value>> {
    let record = |secret: &Value| {
        let packed =
            BASE64_STANDARD.decode(BASE64_STANDARD.decode(text(secret, "/data/release"))?)?;
        Ok(serde_json::from_reader(GzDecoder::new(&packed[..]))?)
    };
    secrets.iter().filter(|it| it["type"] == "helm.sh/release.v1").map(record).collect()
}
