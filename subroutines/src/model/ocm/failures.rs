//! The failures of Resources, held steady while OCM retries.
//!
//! A failing Resource goes back to `ResolutionInProgress` for each try, and its error may hold a port or an
//! id. Neither change is news, so neither may block other components or cause a status write.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Unresolved;
use crate::base::differs_only_in_noise;
use crate::object::Key;

/// OCM answers within seconds. A Resource that takes longer than this is stuck.
const PATIENCE: Duration = Duration::from_secs(60);

const OUT_OF_STEP: &str = "the Resources of this release have different versions of their OCM \
    component; one of them may be suspended";

#[derive(Default)]
pub(crate) struct Failures {
    /// The cause that each failing Resource was first reported with, and its generation then.
    causes: BTreeMap<Key, (i64, String)>,
    /// When each Resource that OCM has yet to answer becomes overdue, and its generation.
    deadlines: BTreeMap<Key, (i64, Instant)>,
}

impl Failures {
    /// Replaces each cause that only repeats a known failure with that failure, and marks overdue Resources.
    /// Returns when the next Resource becomes overdue.
    pub fn steady(
        &mut self,
        unresolved: &mut BTreeMap<Key, Unresolved>,
        generation_of: impl Fn(&Key) -> i64,
        time: Instant,
    ) -> Option<Instant> {
        let earlier = std::mem::take(&mut self.deadlines);
        self.causes.retain(|resource, _| unresolved.contains_key(resource));
        for (resource, now) in unresolved {
            let generation = generation_of(resource);
            let deadline = earlier.get(resource).filter(|(then, _)| *then == generation);
            let deadline = deadline.map_or(time + PATIENCE, |(_, deadline)| *deadline);
            now.is_overdue = deadline <= time;

            let known = self.causes.get(resource).filter(|(_, known)| {
                now.cause.as_ref().is_none_or(|cause| differs_only_in_noise(cause, known))
            });
            match (known, &now.cause) {
                (Some((then, known)), _) if *then == generation => {
                    (now.has_failed, now.cause) = (true, Some(known.clone()));
                }
                // OCM's conditions have no generation, so the cause may still be about the old spec.
                (Some((_, known)), Some(_)) if !now.is_overdue => {
                    (now.has_failed, now.cause) = (false, Some(known.clone()));
                }
                (_, Some(cause)) if now.has_failed => {
                    self.causes.insert(resource.clone(), (generation, cause.clone()));
                }
                _ => {
                    self.causes.remove(resource);
                }
            }
            if !now.has_failed {
                self.deadlines.insert(resource.clone(), (generation, deadline));
            }
            // OCM reports no error for the Resource, and yet it keeps a new version from its release.
            if now.is_out_of_step && now.is_overdue {
                (now.has_failed, now.cause) = (true, Some(OUT_OF_STEP.into()));
            }
        }
        self.deadlines.values().map(|(_, deadline)| *deadline).filter(|due| *due > time).min()
    }
}
