//! Whether a state is the one on record, and its snapshots.

use std::io::Read;

use platform_mesh_api::StateMark;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{ModuleObjects, secret_with};
use crate::base::{Digest, clipped};
use crate::object::{DesiredObject, Key, Kind, Live};

/// The key of the gzipped state, in the backend's Secret and in a snapshot.
pub(crate) const STATE_KEY: &str = "tfstate";

const SNAPSHOT_TYPE: &str = "core.platform-mesh.io/state-snapshot";
const MARK_ANNOTATION: &str = "core.platform-mesh.io/state";

/// Reads a state file. An encrypted state shows its lineage and serial, but not its resources.
pub(crate) fn mark_of(state: impl Read) -> Result<StateMark, StateMismatch> {
    #[derive(Deserialize)]
    struct StateFile {
        lineage: String,
        serial: i64,
        resources: Option<Vec<IgnoredAny>>,
    }
    let StateFile { lineage, serial, resources } = serde_json::from_reader(state)
        .map_err(|_| StateMismatch { id: None, message: "the state cannot be read".into() })?;
    let empty = resources.is_some_and(|list| list.is_empty());
    Ok(StateMark { lineage: clipped(lineage, 64), serial, empty })
}

/// Why no plan may be made from a state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateMismatch {
    /// The id that adopts the state. The id stands for just this pair of states, so an annotation that is
    /// left behind hides no later loss.
    pub id: Option<String>,
    pub message: String,
}

/// A state without resources may be lost or replaced, since nothing is forgotten with it.
pub(crate) fn check_state(
    recorded: Option<&StateMark>,
    found: Option<&StateMark>,
) -> Result<(), StateMismatch> {
    let is_nothing = |state: Option<&StateMark>| state.is_none_or(|state| state.empty);
    let message = match (recorded, found) {
        _ if is_nothing(recorded) && is_nothing(found) => return Ok(()),
        (Some(recorded), Some(found)) if recorded.lineage == found.lineage => {
            if found.serial >= recorded.serial {
                return Ok(());
            }
            format!(
                "the state is older than the one on record: its serial is {}, and was {}",
                found.serial, recorded.serial
            )
        }
        (Some(recorded), None) => {
            format!("the state is missing; its serial was {}", recorded.serial)
        }
        (Some(recorded), Some(found)) if !recorded.empty => format!(
            "the state is of another lineage than the one on record: {}, and not {}",
            found.lineage, recorded.lineage
        ),
        _ => "there is a state that this Module has not made".into(),
    };
    let id = format!("state-{}", Digest::of(json!([recorded, found]).to_string()).short());
    Err(StateMismatch { id: Some(id), message })
}

/// Whether a state that [`check_state`] accepts has been changed since it was recorded.
pub(crate) fn is_ahead(recorded: Option<&StateMark>, found: Option<&StateMark>) -> bool {
    recorded.zip(found).is_some_and(|(recorded, found)| {
        recorded.lineage == found.lineage && recorded.serial < found.serial
    })
}

/// An immutable copy of a state.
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
    pub(crate) fn secret(module: &Key, packed: &[u8], state: Option<&StateMark>) -> DesiredObject {
        let (serial, hash) = (state.map_or(0, |mark| mark.serial), Digest::of(packed).short());
        let name = format!("{}-state-{serial}-{}", module.name(), &hash[..6]);
        let target = ModuleObjects(module).named(Kind::SECRET, &name);
        let annotations = json!({MARK_ANNOTATION: json!(state).to_string()});
        secret_with(module, target, SNAPSHOT_TYPE, [(STATE_KEY, packed)])
            .with_field("/metadata", "annotations", Some(annotations))
            .with_field("", "immutable", Some(true.into()))
    }
}
