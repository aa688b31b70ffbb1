//! `WaitSubroutine`: waits until every release has applied its chart and values, `spec.wait` holds,
//! and the services have completed what kcp lacked.

use itertools::Itertools;
use std::sync::Arc;
use std::time::{Duration, Instant};

use platform_mesh_api::{ConditionType, WaitTarget};

use super::env::Env;
use super::kcp::SettingsInForce;
use super::kcp::setup::KcpSetupOutput;
use crate::base::some_of;
use crate::delivery::{ComponentReport, Reports};
use crate::model::wait;
use crate::object::{Kind, Live, ObjectRef};
use crate::runtime::cluster::Scope;
use crate::runtime::{Blocked, Done, Outcome};

/// No watch tells when a kind begins to be served.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) async fn run(
    env: &Env<'_>,
    settings: &Result<SettingsInForce<'_>, Blocked>,
    reports: &Reports,
    setup: &Result<KcpSetupOutput, Blocked>,
) -> Outcome {
    let (kcp, settings) = (env.kcp, settings.as_ref()?);
    let mut blockers = Vec::from_iter(reports.values().filter_map(ComponentReport::not_ready));
    for (index, target) in settings.values.wait.resource_types.iter().enumerate() {
        if let Err(blocked) = wait_for(env, index, target).await {
            blockers.push(blocked);
        }
    }
    let mut in_kcp = Vec::from_iter(setup.iter().filter_map(|setup| setup.deferred.clone()));
    if env.switches().kcp_setup
        && let Err(blocked) = async { kcp.admin().await?.has_audiences().await }.await
    {
        in_kcp.push(blocked);
    }
    if !kcp.was_cut_short() || settings.previous_success(env.mesh, ConditionType::Wait).is_none() {
        blockers.extend(in_kcp);
    }
    Blocked::any_of(blockers)?;
    Ok(Done(some_of(reports.values().flat_map(ComponentReport::warnings).unique(), "; ")))
}

/// Waits for one entry of `spec.wait.resourceTypes`.
async fn wait_for(env: &Env<'_>, index: usize, target: &WaitTarget) -> Result<(), Blocked> {
    let invalid = |why| Blocked::invalid(format!("spec.wait.resourceTypes[{index}]: {why}"));
    // Profile has checked the entry, unless Profile is switched off or the revision is old.
    wait::check(index, target).map_err(invalid)?;
    env.tenant().map_or(Ok(()), |tenant| wait::check_for(tenant, target)).map_err(invalid)?;
    let kind = discover(env, target).await?;
    env.tenant().map_or(Ok(()), |_| wait::check_kind_for_tenant(kind)).map_err(invalid)?;
    let namespace = wait::namespace(target, kind).map_err(invalid)?;

    let (reader, cluster) = (&env.applier.reader, &env.context.infra);
    let objects: Vec<Arc<Live>> = if target.name.is_empty() {
        let selector = wait::selector(target).map_err(invalid)?;
        reader.list(cluster, Scope::conditions(kind, namespace, selector), None).await?
    } else {
        let named = ObjectRef::new(kind, namespace.unwrap_or_default(), &target.name);
        let found = reader.get(cluster, &named).await?;
        vec![found.ok_or_else(|| Blocked::waiting(format!("{named} does not exist yet")))?]
    };
    Blocked::any_of(objects.iter().filter_map(|live| check_condition(kind, live, target).err()))
}

async fn discover(env: &Env<'_>, target: &WaitTarget) -> Result<Kind, Blocked> {
    let api_version = wait::api_version(target);
    if let Some(kind) = Kind::known(&api_version, &target.kind) {
        return Ok(kind);
    }
    let discovered = env.context.infra.discover(&api_version, &target.kind).await;
    if discovered.is_err() {
        env.wake_at(Instant::now() + DISCOVERY_INTERVAL);
    }
    Ok(discovered?)
}

/// A condition that describes an earlier generation does not count.
fn check_condition(kind: Kind, live: &Live, target: &WaitTarget) -> Result<(), Blocked> {
    let WaitTarget { condition_type, condition_status, .. } = target;
    let name = format!("{kind} {}", live.key);
    let status = live.status(&name)?;
    if let Some(condition) = status.condition(condition_type)
        && condition.status == *condition_status
        && let described = condition.observed_generation.or(status.observed_generation)
        && described.is_none_or(|generation| generation >= live.generation)
    {
        return Ok(());
    }
    Err(Blocked::waiting(format!("{name} does not have {condition_type}={condition_status} yet")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::runtime::Category;

    fn target(labels: Value) -> WaitTarget {
        let target = json!({
            "group": "", "version": "v1", "kind": "Pod", "matchLabels": labels,
            "conditionType": "Up", "conditionStatus": "True",
        });
        serde_json::from_value(target).unwrap()
    }

    #[test]
    fn a_condition_counts_only_for_the_current_generation_and_an_odd_status_is_an_error() {
        let check = |status: Value| {
            let live = Live::from_value(&json!({"metadata": {"generation": 2}, "status": status}));
            check_condition(Kind::POD, &live.unwrap(), &target(json!({})))
                .err()
                .map(|blocked| blocked.category)
        };
        let up = json!([{"type": "Up", "status": "True"}]);
        assert_eq!(check(json!({"conditions": up})), None);
        assert_eq!(
            check(json!({"conditions": up, "observedGeneration": 1})),
            Some(Category::Waiting)
        );
        assert_eq!(check(Value::Null), Some(Category::Waiting));
        assert_eq!(check(json!({"conditions": "up"})), Some(Category::Error));
    }

    #[test]
    fn a_label_cannot_add_to_the_selector() {
        assert_eq!(wait::selector(&target(json!({"app": "a"}))).as_deref(), Ok("app=a"));
        assert!(wait::selector(&target(json!({"app": "a,b=c"}))).is_err());
    }
}
