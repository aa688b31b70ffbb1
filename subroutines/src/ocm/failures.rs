//! The failures of Resources, held steady while OCM retries.
//!
//! A failing Resource goes back to `ResolutionInProgress` for each try, and its error may hold a
//! port or an id. Neither is news, and neither may hold other components or cause a status write.

use std::collections::BTreeMap;

use super::Unresolved;
use crate::object::Key;
use crate::text::differs_only_in_noise;

/// The cause that each failing Resource was first reported with, and its generation then.
#[derive(Default)]
pub(crate) struct Failures(BTreeMap<Key, (i64, String)>);

impl Failures {
    /// Puts the known failures in place of what only repeats them.
    pub fn steady(
        &mut self,
        unresolved: &mut BTreeMap<Key, Unresolved>,
        generation_of: impl Fn(&Key) -> i64,
    ) {
        self.0.retain(|resource, _| unresolved.contains_key(resource));
        for (resource, now) in unresolved {
            let generation = generation_of(resource);
            let known = self.0.get(resource).filter(|(_, known)| {
                now.cause.as_ref().is_none_or(|cause| differs_only_in_noise(cause, known))
            });
            match (known, &now.cause) {
                (Some((then, known)), _) if *then == generation => {
                    (now.has_failed, now.cause) = (true, Some(known.clone()));
                }
                // OCM's conditions have no generation, so this may still be about the old spec.
                (Some((_, known)), Some(_)) => {
                    (now.has_failed, now.cause) = (false, Some(known.clone()));
                }
                (None, Some(cause)) if now.has_failed => {
                    self.0.insert(resource.clone(), (generation, cause.clone()));
                }
                _ => {
                    self.0.remove(resource);
                }
            }
        }
    }
}
