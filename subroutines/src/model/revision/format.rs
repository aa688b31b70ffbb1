//! A revision as a Secret.

use std::io::{self, Read, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use platform_mesh_api::REVISION_SECRET_TYPE;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::base::names::{NAMESPACE, OBJECT_NAME, shortened};
use crate::model::content::{Component, Revision};
use crate::model::flux::SOURCE_KINDS;
use crate::model::kinds::is_delivered;
use crate::object::{DesiredObject, Key, Kind, Live, ObjectRef};

/// Format 2 differs from 1 only in that it may hold Modules. A revision without one is written as 1,
/// so that an older operator can still take over.
const FORMAT: u32 = 2;
const FORMAT_KEY: &str = "format";
const CHECKSUM_KEY: &str = "sha256";
const PAYLOAD_KEY: &str = "revision.json.gz";
const PLATFORM_LABEL: &str = "core.platform-mesh.io/platform-mesh";

/// The API server's limit for a Secret, less room for the other keys.
const MAX_PAYLOAD: usize = (1 << 20) - 1024;
/// A little more than the largest input. Opening a revision takes twice its size in memory.
const MAX_UNPACKED: u64 = 80 << 20;

/// Why a revision Secret cannot be opened.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    /// A later release of the operator wrote it.
    #[error("it has format {0}, and this operator reads up to format {FORMAT}")]
    NewerFormat(u32),
    /// It is not what was written.
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
}

/// A revision that does not fit in a Secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TooLarge {
    #[error("the revision takes {0} bytes when compressed, and a Secret holds 1 MiB")]
    Compressed(usize),
    #[error("the revision takes {0} bytes, and the limit is 80 MiB")]
    Unpacked(usize),
}

fn name_prefix(mesh: &Key) -> String {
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

impl Revision {
    /// The Secret has no owner reference: it must outlive a deleted PlatformMesh, as the platform does.
    pub(crate) fn to_secret(&self, mesh: &Key) -> Result<DesiredObject, TooLarge> {
        let json = serde_json::to_vec(self).unwrap_or_default();
        if json.len() as u64 > MAX_UNPACKED {
            return Err(TooLarge::Unpacked(json.len()));
        }
        let pack = |level| {
            let mut encoder = GzEncoder::new(Vec::new(), level);
            encoder.write_all(&json).and_then(|()| encoder.finish()).unwrap_or_default()
        };
        // Every edit waits for this, so time is spent only when space is short.
        let mut payload = pack(Compression::fast());
        if payload.len() > MAX_PAYLOAD {
            payload = pack(Compression::best());
        }
        if payload.len() > MAX_PAYLOAD {
            return Err(TooLarge::Compressed(payload.len()));
        }

        let name = format!("{}{}", name_prefix(mesh), self.number);
        let body = json!({
            "metadata": {"labels": {PLATFORM_LABEL: shortened(mesh.name(), 63)}},
            "type": REVISION_SECRET_TYPE,
            "immutable": true,
            "data": {
                FORMAT_KEY: ByteString(if self.has_a_module() { "2" } else { "1" }.into()),
                CHECKSUM_KEY: ByteString(checksum(&payload).into()),
                PAYLOAD_KEY: ByteString(payload),
            },
        });
        Ok(DesiredObject::new(ObjectRef::new(Kind::SECRET, mesh.namespace(), &name), body))
    }

    pub(crate) fn from_secret(secret: &Live, number: i64) -> Result<Self, Unreadable> {
        use Unreadable::Damaged;
        let data = secret.decode::<Secret>().map_err(|_| Damaged("it is no Secret"))?.data;
        let field = |key: &str| {
            let bytes = data.as_ref().and_then(|data| data.get(key));
            bytes.map(|bytes| &bytes.0[..]).ok_or(Damaged("a key is missing"))
        };

        match str::from_utf8(field(FORMAT_KEY)?).ok().and_then(|text| text.parse().ok()) {
            Some(1..=FORMAT) => {}
            Some(newer) if newer > FORMAT => return Err(Unreadable::NewerFormat(newer)),
            _ => return Err(Damaged("its format is not a known number")),
        }
        let payload = field(PAYLOAD_KEY)?;
        if field(CHECKSUM_KEY)? != checksum(payload).as_bytes() {
            return Err(Damaged("its checksum does not match"));
        }
        // It is measured first, so that one past the limit takes no memory.
        let unpack = || GzDecoder::new(payload).take(MAX_UNPACKED + 1);
        let not_packed = |_| Damaged("it does not unpack");
        let size = io::copy(&mut unpack(), &mut io::sink()).map_err(not_packed)?;
        if size > MAX_UNPACKED {
            return Err(Damaged("it unpacks to more than 80 MiB"));
        }
        let mut json = Vec::with_capacity(size as usize);
        unpack().read_to_end(&mut json).map_err(not_packed)?;
        let revision: Self =
            serde_json::from_slice(&json).map_err(|_| Damaged("it does not parse"))?;
        if revision.number != number {
            return Err(Damaged("it holds another revision than its name says"));
        }
        if !revision.has_only_its_own_kinds() {
            return Err(Damaged("it holds something else than sources and releases"));
        }
        Ok(revision)
    }

    fn has_a_module(&self) -> bool {
        let members = self.rollout.iter().flat_map(|rollout| rollout.members.values());
        let kept = members.filter_map(|member| member.before.as_ref()).flat_map(|it| it.objects());
        let targets = self.content.objects().chain(kept).map(DesiredObject::target);
        targets.chain(self.retired.iter().map(|it| &it.object)).any(|it| it.kind == Kind::MODULE)
    }

    /// The operator writes and deletes what a revision names, with rights that whoever made the
    /// Secret may lack.
    fn has_only_its_own_kinds(&self) -> bool {
        let is_named =
            |key: &Key| (NAMESPACE.allows)(key.namespace()) && (OBJECT_NAME.allows)(key.name());
        let is_sound = |object: &DesiredObject, key: &Key, is_its_kind: fn(Kind) -> bool| {
            let target = object.target();
            is_its_kind(target.kind) && target.key == *key && object.value().is_object()
        };
        let is_component = |(key, it): (&Key, &Arc<Component>)| {
            (it.is_disabled && it.objects().next().is_none() || is_named(key))
                && it.source.iter().all(|it| is_sound(it, key, |kind| SOURCE_KINDS.contains(&kind)))
                && it.release.iter().all(|it| is_sound(it, key, Kind::is_release))
                && it.resources.iter().all(is_named)
        };
        let is_project = |it: &DesiredObject| {
            let key = &it.target().key;
            is_named(key) && is_sound(it, key, |kind| kind == Kind::APP_PROJECT)
        };
        let is_prunable = |it: &ObjectRef| {
            (is_delivered(it.kind) || it.kind == Kind::RESOURCE) && is_named(&it.key)
        };
        let members = self.rollout.iter().flat_map(|rollout| &rollout.members);
        let kept = members.filter_map(|(key, member)| Some((key, member.before.as_ref()?)));
        self.content.components.iter().chain(kept).all(is_component)
            && self
                .content
                .project
                .iter()
                .chain(self.rollout.iter().flat_map(|it| &it.project))
                .all(is_project)
            && self.retired.iter().all(|entry| is_prunable(&entry.object))
    }
}
