//! Writing the Resources, sources and releases of components. Each fails alone.

use std::collections::BTreeSet;

use platform_mesh_api::{ComponentState, Reason};

use super::env::Env;
use super::owners::ContestedObjects;
use crate::base::text::some_of;
use crate::object::{DesiredObject, Key, Kind};
use crate::runtime::Blocked;
use crate::runtime::apply::Applied;
use crate::runtime::chain::{Done, Outcome};

/// How the writes of one subroutine went.
#[derive(Default)]
pub(crate) struct Delivery {
    /// For the condition while it is True.
    pub notes: Vec<String>,
    pub blockers: Vec<Blocked>,
    /// The components with an object that is paused, contested or refused.
    pub held: BTreeSet<Key>,
    /// Those of them for which a write has failed.
    pub refused: BTreeSet<Key>,
}

impl Delivery {
    /// Applies objects of one cluster, each with its component. Returns the components whose object
    /// is not as desired afterwards.
    pub async fn apply<'a>(
        &mut self,
        env: &Env<'_>,
        objects: &[(&'a Key, &DesiredObject)],
    ) -> Vec<(&'a Key, Reason)> {
        let desired: Vec<&DesiredObject> = objects.iter().map(|(_, object)| *object).collect();
        let Some(first) = desired.first() else { return Vec::new() };
        let cluster = env.context.home_of(first.target().kind);
        let results = env.applier.apply_all(cluster, &desired).await;

        let mut unwritten = Vec::new();
        for (&(component, _), result) in objects.iter().zip(results) {
            match result {
                Ok(Applied::Paused(note)) => {
                    env.components.report(component, ComponentState::Paused, &note);
                    self.held.insert(component.clone());
                    self.notes.push(note);
                }
                Ok(_) => {}
                Err(blocked) => {
                    unwritten.push((component, blocked.reason));
                    self.block(env, component, blocked);
                }
            }
        }
        unwritten
    }

    /// Reports those of the contested objects that are of a kind that this subroutine writes.
    pub fn report_contested(
        &mut self,
        env: &Env<'_>,
        contested: &ContestedObjects,
        is_own_kind: impl Fn(Kind) -> bool,
    ) {
        for (target, blocked) in contested.iter().filter(|(target, _)| is_own_kind(target.kind)) {
            let blocked = match blocked.reason {
                Reason::Contested => env.applier.conflict(blocked.message.clone()),
                _ => blocked.clone(),
            };
            self.block(env, &target.key, blocked);
        }
    }

    pub fn block(&mut self, env: &Env<'_>, component: &Key, blocked: Blocked) {
        env.components.report_blocked(component, &blocked);
        if blocked.reason != Reason::Stopped {
            self.held.insert(component.clone());
        }
        if blocked.reason == Reason::Error {
            self.refused.insert(component.clone());
        }
        self.blockers.push(blocked);
    }

    /// Of equally grave causes, the condition names a write's before any of `others`.
    pub fn outcome(&self, others: impl IntoIterator<Item = Blocked>) -> Outcome {
        Blocked::any_of(self.blockers.iter().cloned().chain(others))?;
        Ok(Done(some_of(&self.notes, "; ")))
    }
}
