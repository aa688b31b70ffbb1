//! `spec.rollout` and `spec.revisionHistoryLimit`. No revision stores them, so edits apply at once.

use std::time::Duration;

use platform_mesh_api::{OnFailure, PlatformMeshSpec, RolloutStrategy};

use crate::base::{Path, duration};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const DEFAULT_HISTORY_LIMIT: usize = 10;
/// The operator keeps every revision's Secret in memory.
const MAX_HISTORY_LIMIT: usize = 100;

/// The field, and what is wrong with it.
type InvalidField = (Path, String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RolloutSettings {
    pub is_ordered: bool,
    pub max_parallel: usize,
    pub soak: Duration,
    pub timeout: Duration,
    pub rolls_back: bool,
}

impl Default for RolloutSettings {
    fn default() -> Self {
        Self {
            is_ordered: false,
            max_parallel: usize::MAX,
            soak: Duration::ZERO,
            timeout: DEFAULT_TIMEOUT,
            rolls_back: false,
        }
    }
}

impl RolloutSettings {
    pub fn of(spec: &PlatformMeshSpec) -> Result<Self, InvalidField> {
        let rollout = spec.rollout.clone().unwrap_or_default();
        let invalid =
            |field: &str, why: &str| (Path::of(["spec", "rollout", field]), why.to_owned());
        let time = |field, text: &Option<String>, default| {
            let parsed = text.as_deref().map_or(Ok(default), duration::parse);
            parsed
                .map_err(|_| invalid(field, "must be a duration with its unit, such as 90s or 15m"))
        };
        let timeout = time("timeout", &rollout.timeout, DEFAULT_TIMEOUT)?;
        if timeout.is_zero() {
            return Err(invalid("timeout", "must be more than 0"));
        }
        let max_parallel = match rollout.max_parallel {
            Some(..1) => {
                return Err(invalid(
                    "maxParallel",
                    "must be at least 1; leave it out for no limit",
                ));
            }
            given => given.and_then(|number| number.try_into().ok()).unwrap_or(usize::MAX),
        };
        Ok(Self {
            is_ordered: rollout.strategy == Some(RolloutStrategy::Ordered),
            max_parallel,
            soak: time("soak", &rollout.soak, Duration::ZERO)?,
            timeout,
            rolls_back: rollout.on_failure == Some(OnFailure::Rollback),
        })
    }
}

pub(crate) fn history_limit(spec: &PlatformMeshSpec) -> Result<usize, InvalidField> {
    let Some(given) = spec.revision_history_limit else { return Ok(DEFAULT_HISTORY_LIMIT) };
    let limit = usize::try_from(given).ok().filter(|n| (1..=MAX_HISTORY_LIMIT).contains(n));
    let why = || format!("must be from 1 to {MAX_HISTORY_LIMIT}");
    limit.ok_or_else(|| (Path::of(["spec", "revisionHistoryLimit"]), why()))
}
