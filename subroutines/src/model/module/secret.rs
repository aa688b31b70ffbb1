//! The Secrets in which a Module's records, reports, outputs and snapshots are kept.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use platform_mesh_api::MODULE_LABEL;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::object::{DesiredObject, Key, Live, ObjectRef};

pub(crate) const MAX_SECRET: usize = 1 << 20;
/// For each Secret of the packed bytes. A Secret of 1 MiB can unpack to a thousand times that.
const MAX_UNPACKED: u64 = 64 << 20;
/// Leaves room for the outputs in the same Secret.
const MAX_PACKED_TEXT: usize = 256 << 10;

pub(crate) fn secret_with<'a>(
    module: &Key,
    target: ObjectRef,
    type_: &str,
    data: impl IntoIterator<Item = (&'a str, &'a [u8])>,
) -> DesiredObject {
    let data: BTreeMap<_, _> =
        data.into_iter().map(|(key, bytes)| (key, BASE64_STANDARD.encode(bytes))).collect();
    let metadata = json!({"labels": {MODULE_LABEL: module.name()}});
    DesiredObject::new(target, json!({"metadata": metadata, "type": type_, "data": data}))
}

pub(crate) fn data_of(secret: &Live) -> BTreeMap<String, Vec<u8>> {
    #[derive(Deserialize)]
    struct WithData {
        data: BTreeMap<String, ByteString>,
    }
    let data = secret.decode::<WithData>().map(|secret| secret.data).unwrap_or_default();
    data.into_iter().map(|(key, bytes)| (key, bytes.0)).collect()
}

/// `None` if the Secret lacks the key. The error quotes nothing.
pub(crate) fn json_in<T: DeserializeOwned>(secret: &Live, key: &str) -> Result<Option<T>, String> {
    let parsed = data_of(secret).get(key).map(|json| serde_json::from_slice(json)).transpose();
    parsed.map_err(|_| format!("the key {key} of Secret {} cannot be read", secret.key))
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    // Writing to memory cannot fail.
    packer.write_all(bytes).and_then(|()| packer.finish()).unwrap_or_default()
}

pub(crate) fn gunzip(packed: &[u8]) -> impl Read {
    let secrets = packed.len().div_ceil(MAX_SECRET) as u64;
    io::BufReader::new(GzDecoder::new(packed).take(MAX_UNPACKED * secrets))
}

/// A plan or diagnostics, as OpenTofu has printed them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PackedText(String);

impl PackedText {
    /// A text that does not fit is cut short, with a note that says so.
    pub fn of(text: &str) -> Self {
        let (mut packed, mut length) = (gzip(text.as_bytes()), text.len());
        while packed.len() > MAX_PACKED_TEXT {
            length = text.floor_char_boundary(length / 2);
            let (shown, rest) = text.split_at(length);
            let lines = rest.lines().count();
            packed =
                gzip(format!("{shown}\n[{lines} more lines are too long to store]\n").as_bytes());
        }
        Self(BASE64_STANDARD.encode(packed))
    }

    pub fn text(&self) -> String {
        let packed = BASE64_STANDARD.decode(&self.0).unwrap_or_default();
        io::read_to_string(gunzip(&packed)).unwrap_or_default()
    }
}
