//! A revision as a Secret.

use super::migration;
use serde_json::Value;
use std::fmt::Display;
use std::io::{self, Read, Write};
use std::sync::Arc;

use flate2::read::GzDecoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use platform_mesh_api::REVISION_SECRET_TYPE;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::size::fits_in_memory;
use crate::base::{NAMESPACE, OBJECT_NAME, memory_for, shortened};
use crate::model::content::{Cause, Component, Revision};
use crate::model::flux::SOURCE_KINDS;
use crate::model::kinds::is_delivered;
use crate::object::{DesiredObject, Key, Kind, Live, ObjectRef};

/// The format that is written. Formats 1 and 2 are packed with gzip, and format 1 has no Modules.
/// `migration.rs` has what format 4 has changed.
const FORMAT: u32 = 4;
const FORMAT_KEY: &str = "format";
const CHECKSUM_KEY: &str = "sha256";
const GZIP_KEY: &str = "revision.json.gz";
const ZSTD_KEY: &str = "revision.json.zst";
const PLATFORM_LABEL: &str = "core.platform-mesh.io/platform-mesh";

/// The API server's limit for a Secret, less room for the other keys.
const MAX_PAYLOAD: usize = (1 << 20) - 1024;
/// The limit is a little above the largest input. Opening a revision takes twice its size in memory.
const MAX_UNPACKED: u64 = 80 << 20;
/// No input gives a larger object. A tenant can write a revision, and its objects are read as trees.
const MAX_OBJECT_IN_MEMORY: usize = 80 << 20;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    /// A newer operator wrote the revision.
    #[error("the revision has format {0}, and this operator reads up to format {FORMAT}")]
    NewerFormat(u32),
    #[error("the revision is damaged: {0}")]
    Damaged(&'static str),
}

/// A revision that does not fit in a Secret.
#[derive(Debug, thiserror::Error)]
pub enum TooLarge {
    /// The revision's compressed size.
    #[error("the revision takes {0} bytes when compressed, and a Secret holds 1 MiB")]
    Compressed(usize),
    /// The revision's size as JSON.
    #[error("the revision takes {0} bytes, and the limit is 80 MiB")]
    Unpacked(usize),
}

pub(super) fn name_prefix(mesh: &Key) -> String {
    format!("{}-revision-", shortened(mesh.name(), 220))
}

/// The number of the revision of `mesh` that a Secret of that name holds.
pub(super) fn number_in(mesh: &Key, secret: &Key) -> Option<i64> {
    let digits = secret.name().strip_prefix(&name_prefix(mesh))?;
    digits.parse().ok().filter(|number: &i64| *number > 0 && number.to_string() == digits)
}

/// The PlatformMesh whose revision a Secret of that name holds, as far as the name tells.
pub(super) fn mesh_of(secret: &Key) -> Option<(Key, i64)> {
    let (name, number) = secret.name().rsplit_once("-revision-")?;
    Some((Key::new(secret.namespace(), name), number.parse().ok()?))
}

fn checksum(payload: &[u8]) -> String {
    format!("{:x}", Sha256::digest(payload))
}

/// A window of 32 MiB, so that values which many services share are stored once.
const ZSTD_WINDOW_LOG: u32 = 25;

pub(crate) fn pack(content: &impl Serialize) -> Result<Vec<u8>, TooLarge> {
    let json = serde_json::to_vec(content).unwrap_or_default();
    if json.len() as u64 > MAX_UNPACKED {
        return Err(TooLarge::Unpacked(json.len()));
    }
    let zstd = |level, is_long: bool| {
        let mut compressor = zstd::bulk::Compressor::new(level)?;
        compressor.window_log(ZSTD_WINDOW_LOG)?;
        compressor.long_distance_matching(is_long)?;
        compressor.compress(&json)
    };
    // Every edit waits for the compression, so time is spent only when space is short.
    let mut size = 0;
    for (level, is_long) in [(1, false), (3, true), (12, true)] {
        match zstd(level, is_long) {
            Ok(payload) if payload.len() <= MAX_PAYLOAD => return Ok(payload),
            packed => size = packed.map_or(json.len(), |bytes| bytes.len()),
        }
    }
    Err(TooLarge::Compressed(size))
}

/// Whether a newer operator has written the Secret. The check unpacks nothing.
pub(super) fn has_newer_format(secret: &Live) -> bool {
    #[derive(Deserialize)]
    struct WithData {
        data: FormatOnly,
    }
    #[derive(Deserialize)]
    struct FormatOnly {
        format: ByteString,
    }
    let format =
        secret.decode().ok().and_then(|s: WithData| String::from_utf8(s.data.format.0).ok());
    format.and_then(|text| text.parse().ok()).is_some_and(|format: u32| format > FORMAT)
}

/// `body` as a Secret that a backup of the revisions of `mesh` includes.
pub(super) fn secret_of(mesh: &Key, suffix: impl Display, mut body: Value) -> DesiredObject {
    body["metadata"] = json!({"labels": {PLATFORM_LABEL: shortened(mesh.name(), 63)}});
    body["type"] = REVISION_SECRET_TYPE.into();
    DesiredObject::new(
        ObjectRef::new(Kind::SECRET, mesh.namespace(), &format!("{}{suffix}", name_prefix(mesh))),
        body,
    )
}

impl Revision {
    /// The Secret has no owner reference: it must outlive a deleted PlatformMesh, as the platform does.
    pub(crate) fn to_secret(&self, mesh: &Key) -> Result<DesiredObject, TooLarge> {
        let payload = pack(self)?;
        let data = json!({
            FORMAT_KEY: ByteString(FORMAT.to_string().into()),
            CHECKSUM_KEY: ByteString(checksum(&payload).into()),
            ZSTD_KEY: ByteString(payload),
        });
        Ok(secret_of(mesh, self.number, json!({"immutable": true, "data": data})))
    }

    /// The revision as it was recorded. [`History::open`](super::History::open) adds how far it has got.
    pub(super) fn from_secret(secret: &Live, number: i64) -> Result<Self, Unreadable> {
        use Unreadable::Damaged;
        let data = secret.decode::<Secret>().map_err(|_| Damaged("the object is no Secret"))?.data;
        let field = |key: &str| {
            let bytes = data.as_ref().and_then(|data| data.get(key));
            bytes.map(|bytes| &bytes.0[..]).ok_or(Damaged("a key is missing"))
        };

        let format =
            match str::from_utf8(field(FORMAT_KEY)?).ok().and_then(|text| text.parse().ok()) {
                Some(format @ 1..=FORMAT) => format,
                Some(newer) if newer > FORMAT => return Err(Unreadable::NewerFormat(newer)),
                _ => return Err(Damaged("the format is not a known number")),
            };
        let is_zstd = format >= 3;
        let payload = field(if is_zstd { ZSTD_KEY } else { GZIP_KEY })?;
        if field(CHECKSUM_KEY)? != checksum(payload).as_bytes() {
            return Err(Damaged("the checksum does not match"));
        }
        // The payload is measured first, so that a payload past the limit takes no memory.
        let unpack = |to: &mut dyn Write| match is_zstd {
            true => {
                let mut decoder = zstd::Decoder::with_buffer(payload)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                io::copy(&mut decoder.take(MAX_UNPACKED + 1), to)
            }
            false => io::copy(&mut GzDecoder::new(payload).take(MAX_UNPACKED + 1), to),
        };
        let not_packed = |_| Damaged("the data does not unpack");
        let size = unpack(&mut io::sink()).map_err(not_packed)?;
        if size > MAX_UNPACKED {
            return Err(Damaged("the data unpacks to more than 80 MiB"));
        }
        let mut json = Vec::with_capacity(size as usize);
        unpack(&mut json).map_err(not_packed)?;
        let json = String::from_utf8(json).map_err(|_| Damaged("the JSON does not parse"))?;
        if !fits_in_memory(&json) {
            return Err(Damaged("the JSON has too many entries to hold in memory"));
        }
        let mut revision: Self =
            serde_json::from_str(&json).map_err(|_| Damaged("the JSON does not parse"))?;
        drop(json);
        if format < 4 {
            migration::convert(&mut revision, secret);
        }
        if let (&Cause::Rollback { to }, Some(failure)) =
            (&revision.cause, revision.failures.last())
            && failure.revision == number - 1
        {
            revision.cause = Cause::AutomaticRollback { to };
        }
        if !revision.can_have(&revision.progress.states) {
            return Err(Damaged("the rollout has not one state for each of its components"));
        }
        if revision.number != number {
            return Err(Damaged("the Secret holds another revision than its name says"));
        }
        if !revision.has_only_allowed_kinds() {
            return Err(Damaged("the content has other objects than sources and releases"));
        }
        Ok(revision)
    }

    /// The operator writes and deletes what a revision names, with rights that whoever made the
    /// Secret may lack.
    fn has_only_allowed_kinds(&self) -> bool {
        let is_named =
            |key: &Key| (NAMESPACE.allows)(key.namespace()) && (OBJECT_NAME.allows)(key.name());
        let is_sound = |object: &DesiredObject, key: &Key, is_allowed_kind: fn(Kind) -> bool| {
            let target = object.target();
            is_allowed_kind(target.kind)
                && target.key == *key
                && object.json().starts_with('{')
                && memory_for(object.json()) <= MAX_OBJECT_IN_MEMORY
        };
        let is_component = |(key, c): (&Key, &Arc<Component>)| {
            (c.is_disabled && c.objects().next().is_none() || is_named(key))
                && c.source.iter().all(|s| is_sound(s, key, |kind| SOURCE_KINDS.contains(&kind)))
                && c.release.iter().all(|release| is_sound(release, key, Kind::is_release))
                && c.resources.iter().all(is_named)
        };
        let is_project = |project: &DesiredObject| {
            let key = &project.target().key;
            is_named(key) && is_sound(project, key, |kind| kind == Kind::APP_PROJECT)
        };
        let is_prunable = |target: &ObjectRef| {
            (is_delivered(target.kind) || target.kind == Kind::RESOURCE) && is_named(&target.key)
        };
        self.content.components.iter().chain(self.other_entries()).all(is_component)
            && self
                .content
                .project
                .iter()
                .chain(self.rollout.iter().flat_map(|rollout| &rollout.project))
                .all(is_project)
            && self.retired.iter().all(|entry| is_prunable(&entry.object))
    }
}
