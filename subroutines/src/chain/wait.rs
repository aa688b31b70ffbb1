//! `WaitSubroutine`: every release is Ready at its current generation, `spec.wait` holds, and
//! the services have completed what kcp lacked.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use platform_mesh_api::{ComponentState, ConditionType, WaitTarget};

use super::Pass;
use super::subroutine::{Done, Need, Outcome, Subroutine};
use crate::apply::Halt;
use crate::cluster::Scope;
use crate::names::{LABEL_VALUE, METADATA_KEY, NAMESPACE};
use crate::object::{Key, Live, ObjectRef, Readiness};
use crate::revision::Component;
use crate::settings::Switches;

/// No watch tells when a kind begins to be served.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Wait;

#[async_trait]
impl Subroutine for Wait {
    fn condition(&self) -> ConditionType {
        ConditionType::Wait
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Revision]
    }

    fn is_enabled(&self, switches: Switches) -> bool {
        switches.wait
    }

    async fn run(&self, pass: &mut Pass<'_>) -> Outcome {
        let mut halts = releases(pass).await;
        for (index, target) in pass.settings().wait.resource_types.iter().enumerate() {
            halts.extend(extra(pass, index, target).await.err());
        }
        let mut in_kcp = Vec::from_iter(pass.deferred.take());
        if pass.context.settings.enabled.kcp_setup {
            in_kcp.extend(async { pass.kcp().admin().await?.has_audiences().await }.await.err());
        }
        if pass.standing(ConditionType::Wait).is_none() {
            halts.extend(in_kcp);
        }
        Halt::any_of(halts).map(|()| Done::default())
    }
}

/// Notes how far each release is, and returns what is still awaited, failures first.
pub(super) async fn releases(pass: &mut Pass<'_>) -> Vec<Halt> {
    let Some(revision) = pass.revision.clone() else { return Vec::new() };
    let (mut failed, mut others) = (Vec::new(), Vec::new());
    for (key, component) in &revision.content.components {
        match release(pass, key, component).await {
            Ok(None) => {}
            Ok(Some((state, message))) => {
                pass.find(key, state, &message);
                if state == ComponentState::Failed { &mut failed } else { &mut others }
                    .push(Halt::waiting(message));
            }
            Err(halt) => {
                pass.find_halt(key, &halt);
                others.push(halt);
            }
        }
    }
    failed.extend(others);
    failed
}

async fn release(
    pass: &mut Pass<'_>,
    key: &Key,
    component: &Component,
) -> Result<Option<(ComponentState, String)>, Halt> {
    let Some(target) = component.release.as_ref().map(|release| release.target()) else {
        return Ok(None);
    };
    let Some(live) = pass.applier.reader.get(&pass.context.infra, target).await? else {
        return Ok(Some((ComponentState::Progressing, format!("{target} does not exist yet"))));
    };
    // A new chart version moves only the source, and the release is still Ready with the old one.
    let mut judged = (target, live);
    if let Some(source) = component.source.as_ref().map(|source| source.target())
        && *judged.1.readiness(target.kind) == Readiness::Ready
        && let Some(live) = pass.applier.reader.get(&pass.context.infra, source).await?
        && !matches!(live.readiness(source.kind), Readiness::Ready | Readiness::Suspended)
        // A HelmRepository of type `oci` never gets a status.
        && live.observed().condition("Ready").is_some()
    {
        judged = (source, live);
    }
    let (target, live) = judged;
    Ok(match live.readiness(target.kind) {
        // Flux does not look at a suspended release, so waiting for it would never end.
        Readiness::Suspended if component.suspended => {
            pass.find(key, ComponentState::Suspended, "the profile suspends it");
            None
        }
        Readiness::Ready | Readiness::Suspended => None,
        Readiness::Progressing(why) => {
            Some((ComponentState::Progressing, format!("{target} is not ready: {why}")))
        }
        Readiness::Failed(why) => Some((ComponentState::Failed, format!("{target} failed: {why}"))),
    })
}

async fn extra(pass: &Pass<'_>, index: usize, target: &WaitTarget) -> Result<(), Halt> {
    let invalid = |what: &str| Halt::invalid(format!("spec.wait.resourceTypes[{index}]: {what}"));
    if target.condition_type.is_empty() || target.condition_status.is_empty() {
        return Err(invalid("conditionType and conditionStatus are required"));
    }
    let (reader, cluster) = (&pass.applier.reader, &pass.context.infra);
    let api_version = match target.group.as_str() {
        "" => target.version.clone(),
        group => format!("{group}/{}", target.version),
    };
    let kind = cluster.discover(&api_version, &target.kind).await;
    let kind = kind.inspect_err(|_| pass.wake_at(Instant::now() + DISCOVERY_INTERVAL))?;
    let namespace =
        Some(target.namespace.as_str()).filter(|ns| !ns.is_empty() && kind.is_namespaced());
    if !namespace.is_none_or(NAMESPACE.allows)
        || (!target.name.is_empty() && kind.is_namespaced() && namespace.is_none())
    {
        return Err(invalid(&format!("namespace must be {}", NAMESPACE.expected)));
    }

    let objects = if target.name.is_empty() {
        let selector =
            selector(target).ok_or_else(|| invalid("the label selector is not valid"))?;
        reader.list(cluster, Scope::labelled(kind, namespace, selector), None).await?
    } else {
        let named = ObjectRef::new(kind, namespace.unwrap_or_default(), &target.name);
        let found = reader.get(cluster, &named).await?;
        vec![found.ok_or_else(|| Halt::waiting(format!("{named} does not exist yet")))?]
    };
    let WaitTarget { condition_type, condition_status, .. } = target;
    let unmet =
        objects.iter().filter(|live| !has_condition(live, condition_type, condition_status));
    Halt::any_of(unmet.map(|live| {
        Halt::waiting(format!(
            "{kind} {} does not have {condition_type}={condition_status} yet",
            live.key
        ))
    }))
}

/// A condition that describes an earlier generation does not count.
fn has_condition(live: &Live, type_: &str, status: &str) -> bool {
    let observed = live.observed();
    observed.condition(type_).is_some_and(|condition| {
        let described = condition.observed_generation.or(observed.observed_generation);
        condition.status == status
            && described.is_none_or(|generation| generation >= live.generation)
    })
}

fn selector(target: &WaitTarget) -> Option<String> {
    let expressions = target.match_expressions.iter();
    let mut keys = target.match_labels.keys().chain(expressions.clone().map(|e| &e.key));
    let mut values =
        target.match_labels.values().chain(expressions.flat_map(|e| e.values.iter().flatten()));
    if !keys.all(|key| (METADATA_KEY.allows)(key))
        || !values.all(|value| (LABEL_VALUE.allows)(value))
    {
        return None;
    }
    let selector = LabelSelector {
        match_labels: Some(target.match_labels.clone()),
        match_expressions: Some(target.match_expressions.clone()),
    };
    Selector::try_from(selector).ok().map(|selector| selector.to_string())
}
