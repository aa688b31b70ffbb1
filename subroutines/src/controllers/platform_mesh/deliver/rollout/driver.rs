//! Moves the rollouts on, and stores their progress before anything acts on it.

use std::time::Instant;

use jiff::Timestamp;

use crate::controllers::platform_mesh::env::Env;
use crate::model::content::{Progress, Revision};
use crate::model::controls::RolloutSettings;
use crate::model::revision::StoredProgress;
use crate::model::rollout::Rollouts;
use crate::runtime::{Blocked, Mode};

#[derive(Default)]
pub(crate) struct RolloutMemory(pub(super) Option<Rollouts>);

impl RolloutMemory {
    /// The latest progress, which the Secret may lack after a step that started nothing.
    pub fn progress(&self) -> Option<StoredProgress> {
        let rollouts = self.0.as_ref()?;
        Some(StoredProgress {
            revision: rollouts.revision.id(),
            progress: rollouts.progress().clone(),
        })
    }
}

/// Fails while the rollouts must stand still.
pub(super) fn settings(env: &Env<'_>) -> Result<RolloutSettings, Blocked> {
    if env.applier.mode() == Mode::Observe {
        return Err(Blocked::suspended("the rollout waits for spec.suspend to end"));
    }
    RolloutSettings::of(&env.mesh.spec)
        .map_err(|(path, why)| Blocked::invalid(format!("{path}: {why}")))
}

/// `revision` has the progress with which it was opened.
pub(super) async fn store(
    env: &Env<'_>,
    revision: &Revision,
    progress: &Progress,
) -> Result<(), Blocked> {
    // A restore waits for the Secret of every revision that has a rollout.
    let is_awaited = revision.rollout.is_some() && !revision.is_migrated;
    if !is_awaited && *progress == revision.progress {
        return Ok(());
    }
    let (history, next) = (
        env.survey().history().await?,
        StoredProgress { revision: revision.id(), progress: progress.clone() },
    );
    if history.progress().as_ref() != Some(&next) {
        env.applier
            .put_secret(
                &env.context.runtime,
                &next.to_secret(env.key()),
                history.progress_secret.as_deref(),
            )
            .await?;
    }
    Ok(())
}

pub(super) fn as_instant(time: Timestamp) -> Option<Instant> {
    Instant::now().checked_add(Timestamp::now().duration_until(time).try_into().unwrap_or_default())
}
