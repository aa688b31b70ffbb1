//! Immutable copies of a state. A snapshot that outgrows its Secret goes on in further Secrets, its parts.

use platform_mesh_api::StateMark;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{MAX_SECRET, ModuleObjects, STATE_KEY, StateMismatch, secret_with};
use crate::base::Digest;
use crate::object::{DesiredObject, Key, Kind, Live};

const SECRET_TYPE: &str = "core.platform-mesh.io/state-snapshot";
const MARK_ANNOTATION: &str = "core.platform-mesh.io/state";
/// The names of the further parts, in order and with commas between.
const PARTS_ANNOTATION: &str = "core.platform-mesh.io/further-parts";

#[derive(Serialize)]
pub struct Snapshot {
    pub name: String,
    pub created: String,
    /// `None` if the state could not be read.
    pub state: Option<StateMark>,
}

impl Snapshot {
    /// The snapshots among a Module's Secrets, oldest first.
    pub fn all_in<'a>(secrets: impl IntoIterator<Item = &'a Live>) -> Vec<Self> {
        let read = |secret: &Live| {
            let state = serde_json::from_str(secret.annotation(MARK_ANNOTATION)?).ok()?;
            Some(Self { name: secret.key.name().into(), created: secret.created.clone(), state })
        };
        let mut all: Vec<_> = secrets.into_iter().filter_map(read).collect();
        all.sort_by_key(|copy| (copy.created.clone(), copy.state.as_ref().map(|mark| mark.serial)));
        all
    }

    /// The same state always gives the same name.
    pub(crate) fn name_of(module: &Key, packed: &[u8], state: Option<&StateMark>) -> String {
        let (serial, hash) = (state.map_or(0, |mark| mark.serial), Digest::of(packed).short());
        format!("{}-state-{serial}-{}", module.name(), &hash[..6])
    }

    /// The Secrets in the order in which to create them. The snapshot exists only with the last.
    pub(crate) fn secrets(
        module: &Key,
        name: &str,
        packed: &[u8],
        state: Option<&StateMark>,
    ) -> Vec<DesiredObject> {
        let secret = |name: &str, bytes| {
            let target = ModuleObjects(module).named(Kind::SECRET, name);
            secret_with(module, target, SECRET_TYPE, [(STATE_KEY, bytes)]).with_field(
                "",
                "immutable",
                Some(true.into()),
            )
        };
        let (first, rest) = packed.split_at(packed.len().min(MAX_SECRET));
        // Encrypting a state again gives other bytes, so a part that a killed run has left must not be reused.
        let part = |bytes| secret(&format!("{name}-{}", Digest::of(bytes).short()), bytes);
        let mut all = Vec::from_iter(rest.chunks(MAX_SECRET).map(part));
        let mut annotations = json!({MARK_ANNOTATION: json!(state).to_string()});
        if !all.is_empty() {
            let names = Vec::from_iter(all.iter().map(|part| part.target().key.name()));
            annotations[PARTS_ANNOTATION] = names.join(",").into();
        }
        all.push(secret(name, first).with_field("/metadata", "annotations", Some(annotations)));
        all
    }

    /// A module's code may have written the annotation, so only names that fit the `snapshot` count.
    pub(crate) fn further_parts(snapshot: &Live) -> impl Iterator<Item = &str> {
        let names =
            snapshot.annotation(PARTS_ANNOTATION).into_iter().flat_map(|all| all.split(','));
        names.filter(|name| {
            let hash =
                name.strip_prefix(snapshot.key.name()).and_then(|rest| rest.strip_prefix('-'));
            hash.is_some_and(|hash| hash.chars().all(|c| c.is_ascii_hexdigit()))
        })
    }
}

/// The state after an apply, which the backend has not taken. Only the snapshot knows what that apply has made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnsavedState {
    pub snapshot: String,
    pub cause: String,
}

impl UnsavedState {
    pub fn mismatch(&self) -> StateMismatch {
        let Self { snapshot, cause } = self;
        StateMismatch {
            id: Some(format!("state-{}", Digest::of(snapshot).short())),
            message: format!(
                "only the snapshot {snapshot} has the state after the last apply ({cause})"
            ),
        }
    }
}
