//! Whether a state is the one on record.

use std::collections::BTreeMap;
use std::io::Read;

use platform_mesh_api::StateMark;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::gunzip;
use crate::base::{Digest, clipped};

/// The key of the gzipped state, in the backend's Secret and in a snapshot.
pub(crate) const STATE_KEY: &str = "tfstate";

/// What a state file shows without a key.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StateHeader {
    /// An encrypted state shows its lineage and serial, but not whether it is empty.
    pub mark: StateMark,
    pub is_encrypted: bool,
}

impl StateHeader {
    pub fn of(packed: &[u8]) -> Result<Self, StateMismatch> {
        #[derive(Deserialize)]
        struct StateFile {
            lineage: String,
            serial: i64,
            resources: Option<Vec<IgnoredAny>>,
            encryption_version: Option<IgnoredAny>,
        }
        let unreadable = |_| StateMismatch { id: None, message: "the state cannot be read".into() };
        let StateFile { lineage, serial, resources, encryption_version } =
            serde_json::from_reader(gunzip(packed)).map_err(unreadable)?;
        let empty = resources.is_some_and(|list| list.is_empty());
        Ok(Self {
            mark: StateMark { lineage: clipped(lineage, 64), serial, empty },
            is_encrypted: encryption_version.is_some(),
        })
    }
}

/// A plain state as `state pull` prints it. OpenTofu writes the results of validations and checks in another order
/// each time, and then takes the same state for another. The values stay text, so that no number is rounded.
pub(crate) struct PulledState(BTreeMap<String, Box<RawValue>>);

impl PulledState {
    const CHECK_RESULTS: &str = "check_results";

    pub fn read(json: impl Read) -> Option<Self> {
        serde_json::from_reader(json).ok().map(Self)
    }

    pub fn has_check_results(&self) -> bool {
        self.0.get(Self::CHECK_RESULTS).is_some_and(|list| list.get().contains('{'))
    }

    pub fn without_check_results(mut self) -> Vec<u8> {
        self.0.remove(Self::CHECK_RESULTS);
        serde_json::to_vec(&self.0).unwrap_or_default()
    }

    pub fn with_next_serial(mut self) -> Option<Vec<u8>> {
        let serial = self.0.get_mut("serial")?;
        *serial = to_raw_value(&serial.get().parse::<u64>().ok()?.checked_add(1)?).ok()?;
        serde_json::to_vec(&self.0).ok()
    }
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
