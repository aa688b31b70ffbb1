//! `PruneSubroutine`: remove what the revision in force no longer has.

use std::collections::BTreeSet;

use async_trait::async_trait;
use futures::StreamExt;
use platform_mesh_api::{ComponentState, ConditionType, Reason};

use super::Pass;
use super::record::Record;
use super::recovery::survey;
use super::subroutine::{Done, Need, Outcome, Subroutine};
use crate::WRITE_CONCURRENCY;
use crate::apply::Halt;
use crate::cluster::{Failure, Fault, Scope};
use crate::object::{Key, Kind, ObjectRef};
use crate::revision::{Content, Retired, Revision, baseline};

pub(super) struct Prune;

#[async_trait]
impl Subroutine for Prune {
    fn condition(&self) -> ConditionType {
        ConditionType::Prune
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Revision]
    }

    async fn run(&self, pass: &mut Pass<'_>) -> Outcome {
        let Some(revision) = pass.revision.clone() else { return Ok(Done::default()) };
        let mut halts = Vec::new();
        let mut doomed = match pass.memory.pruned == Some(revision.number) {
            true => Vec::new(),
            false => revision.retired.clone(),
        };
        // Whether a Resource is still wanted is the input's to say, so without one they all stay.
        doomed.retain(|entry| entry.object.kind != Kind::RESOURCE);
        match unwanted_resources(pass, &revision).await {
            Ok(resources) => doomed.extend(resources),
            Err(failure) => halts.push(failure.into()),
        }
        halts.extend(remove(pass, doomed, &revision.content).await);
        if halts.is_empty() && pass.blueprint.is_some() {
            pass.memory.pruned = Some(revision.number);
        }
        for secret in std::mem::take(&mut pass.expired) {
            // One that stays goes with the next revision.
            let _ = pass.applier.delete(&pass.context.runtime, Kind::SECRET, &secret).await;
        }
        Halt::any_of(halts).map(|()| Done::default())
    }

    async fn tear_down(&self, pass: &mut Pass<'_>) -> Outcome {
        Record::open(pass).await?;
        let nothing = Content::default();
        let mut doomed = match &pass.revision {
            Some(revision) => revision.content.retired_by(&nothing, revision.retired.clone()),
            None => {
                let mut ours = survey(pass).await?;
                ours.retain(|(_, live)| live.has_manager(pass.applier.manager()));
                baseline(&ours, None, pass.settings()).retired_by(&nothing, Vec::new())
            }
        };
        let resources = pass.list_if_installed(Kind::RESOURCE).await?;
        let ours = resources.iter().filter(|live| live.has_manager(pass.applier.manager()));
        let recorded: BTreeSet<ObjectRef> =
            doomed.iter().map(|entry| entry.object.clone()).collect();
        doomed.extend(
            ours.map(|live| stray(&live.key)).filter(|entry| !recorded.contains(&entry.object)),
        );
        Halt::any_of(remove(pass, doomed, &nothing).await).map(|()| Done::default())
    }
}

fn stray(resource: &Key) -> Retired {
    let object = ObjectRef { kind: Kind::RESOURCE, key: resource.clone() };
    Retired { object, component: resource.clone(), depends_on: Vec::new() }
}

/// Resources are written ahead of any revision, so some are on no record. Their field manager,
/// which names the PlatformMesh, is the proof for those.
async fn unwanted_resources(pass: &Pass<'_>, revision: &Revision) -> Result<Vec<Retired>, Failure> {
    let Some(blueprint) = &pass.blueprint else { return Ok(Vec::new()) };
    let (reader, namespace) = (&pass.applier.reader, Some(pass.key.namespace()));
    let mut resources =
        reader.list(&pass.context.runtime, Scope::all(Kind::RESOURCE), namespace).await?;
    resources
        .retain(|live| !blueprint.directory.has_resource(&live.key) && live.is_from_a_profile());

    let is_held = pass.waiting.is_some() || pass.mesh.spec.rollback_to.is_some();
    let unwanted = resources.iter().filter_map(|live| {
        let mut components = revision.content.components.iter();
        let user = components.find(|(_, component)| component.resources.contains(&live.key));
        if user.is_some_and(|(key, _)| is_held || !blueprint.components.contains_key(key)) {
            return None;
        }
        let is_it =
            |entry: &&Retired| entry.object.kind == Kind::RESOURCE && entry.object.key == live.key;
        let recorded = revision.retired.iter().find(is_it).cloned();
        recorded.or_else(|| {
            (user.is_some() || live.has_manager(pass.applier.manager())).then(|| stray(&live.key))
        })
    });
    Ok(unwanted.collect())
}

/// Deletes in rounds: dependants before their dependencies, and a component's release before its
/// source and Resources. Returns what stands in the way.
async fn remove(pass: &mut Pass<'_>, doomed: Vec<Retired>, in_force: &Content) -> Vec<Halt> {
    let mut left = Vec::new();
    for entry in doomed {
        let (reader, cluster) = (&pass.applier.reader, pass.context.home_of(entry.object.kind));
        match reader.get(cluster, &entry.object).await {
            Ok(None) => {}
            Ok(Some(live)) if !pass.applier.owns(&live) => {}
            Err(Failure { fault: Fault::NotInstalled, .. }) => {
                if !pass.needs_kind(entry.object.kind) {
                    reader.forget(cluster, Scope::all(entry.object.kind));
                }
            }
            _ => left.push(entry),
        }
    }

    let (mut stuck, mut halts) = (Vec::new(), Vec::new());
    loop {
        let blockers = Blockers::of(left.iter().chain(&stuck));
        let (due, later): (Vec<_>, Vec<_>) = left
            .into_iter()
            .partition(|entry| blockers.lets_go(entry) && !is_still_in_use(pass, entry, in_force));
        left = later;
        if due.is_empty() {
            break;
        }
        let (applier, context) = (pass.applier, pass.context);
        let removals = futures::stream::iter(due).map(|entry| async move {
            (applier.remove(context.home_of(entry.object.kind), &entry.object).await, entry)
        });
        for (result, entry) in removals.buffered(WRITE_CONCURRENCY).collect::<Vec<_>>().await {
            if let Err(halt) = result {
                if entry.object.kind.is_release() {
                    pass.find(&entry.component, ComponentState::Removing, &halt.message);
                    pass.find_halt(&entry.component, &halt);
                }
                halts.push(halt);
                stuck.push(entry);
            }
        }
    }
    for entry in &left {
        let message = format!("{} is deleted after what uses it", entry.object);
        if entry.object.kind.is_release() {
            pass.find(&entry.component, ComponentState::Removing, &message);
        }
        if stuck.is_empty() {
            halts.push(Halt::new(Reason::Stopped, message));
        }
    }
    halts
}

/// After a change of the source's kind, the old source serves until the release has moved.
fn is_still_in_use(pass: &Pass<'_>, entry: &Retired, in_force: &Content) -> bool {
    let is_source = !entry.object.kind.is_release() && entry.object.kind != Kind::RESOURCE;
    let state = pass.components.get(&entry.component).map(|(state, _)| *state);
    is_source
        && in_force.components.contains_key(&entry.component)
        && (pass.without_source.contains(&entry.component)
            || matches!(
                state,
                Some(ComponentState::Paused | ComponentState::Contested | ComponentState::Failed)
            ))
}

/// What the objects that still exist keep alive.
#[derive(Default)]
struct Blockers {
    needed: BTreeSet<Key>,
    with_release: BTreeSet<Key>,
    with_source: BTreeSet<Key>,
    has_applications: bool,
}

impl Blockers {
    fn of<'a>(existing: impl Iterator<Item = &'a Retired>) -> Self {
        let mut blockers = Self::default();
        for Retired { object, component, depends_on } in existing {
            blockers.needed.extend(depends_on.iter().cloned());
            blockers.has_applications |= object.kind == Kind::APPLICATION;
            if object.kind.is_release() {
                blockers.with_release.insert(component.clone());
            } else if object.kind != Kind::RESOURCE {
                blockers.with_source.insert(component.clone());
            }
        }
        blockers
    }

    fn lets_go(&self, Retired { object, component, .. }: &Retired) -> bool {
        match object.kind {
            kind if kind.is_release() => !self.needed.contains(component),
            Kind::APP_PROJECT => !self.has_applications,
            Kind::RESOURCE => {
                !self.with_release.contains(component) && !self.with_source.contains(component)
            }
            _ => !self.with_release.contains(component),
        }
    }
}
