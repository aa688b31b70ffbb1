//! `WaitSubroutine`: every release has applied its chart and values, `spec.wait` holds, and
//! the services have completed what kcp lacked.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use platform_mesh_api::{ConditionType, WaitTarget};

use super::Pass;
use super::health::{Releases, check_releases};
use super::subroutine::{Done, Need, Outcome, Subroutine};
use crate::apply::Halt;
use crate::cluster::Scope;
use crate::names::{LABEL_VALUE, METADATA_KEY, NAMESPACE};
use crate::object::{Live, ObjectRef};
use crate::settings::Switches;
use crate::text::some_of;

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
        let Releases { mut halts, warnings } = check_releases(pass).await;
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
        Halt::any_of(halts).map(|()| Done(some_of(warnings, "; ")))
    }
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
