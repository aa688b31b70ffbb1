//! The last checks before a release is written with a Helm release name and namespaces.

use std::collections::BTreeMap;

use serde_json::Value;

use super::env::Env;
use super::owners::with_holders;
use super::revisions::InForce;
use crate::controllers::rivals::{HelmRecords, rivals, supersede};
use crate::model::claim::{HelmClaim, Holder, Rival};
use crate::model::content::Component;
use crate::model::managers::is_operator;
use crate::model::{flux, kinds, release};
use crate::object::{Key, Kind, Live, STAMP_ANNOTATION};
use crate::runtime::Blocked;

/// For each new release, by component: the Application that the release succeeds, or why the release
/// must not be created yet. Someone may have taken a Helm release since the plan, and an owner that has
/// given one up is stopped only now.
pub(super) async fn clear_all(
    env: &Env<'_>,
    in_force: &InForce,
    components: &[&Component],
) -> BTreeMap<Key, Result<Option<Key>, Blocked>> {
    let claims = Vec::from_iter(components.iter().copied().filter_map(HelmClaim::of));
    let keys = claims.iter().map(|claim| claim.release.key.clone());
    let all_rivals = match rivals(env.applier, &env.context.infra, &claims).await {
        Ok(all) => all,
        Err(failure) => return keys.map(|key| (key, Err(failure.clone().into()))).collect(),
    };
    let (mut results, mut records) = (Vec::new(), HelmRecords::default());
    for (claim, rivals) in claims.iter().zip(all_rivals) {
        results.push(clear(env, in_force, claim, rivals, &mut records).await);
    }
    keys.zip(results).collect()
}

async fn clear(
    env: &Env<'_>,
    in_force: &InForce,
    claim: &HelmClaim,
    mut rivals: Vec<Rival>,
    records: &mut HelmRecords,
) -> Result<Option<Key>, Blocked> {
    rivals.retain(|rival| rival.target() != claim.release);
    let rivals = with_holders(env, rivals, &in_force.history).await?;
    for (rival, holder) in &rivals {
        if let Some(objection) = claim.objection_to(rival, holder) {
            return Err(env.applier.conflict(objection));
        }
        if matches!(holder, Holder::Claimant) {
            let (release, holder) = (&claim.release, rival.target());
            return Err(Blocked::waiting(format!(
                "{release} is created once {holder} no longer has its Helm release"
            )));
        }
    }
    let records = records.for_claim(env.context, env.applier, claim).await?;
    if let Some(objection) = claim.objection_to_records(&rivals, &records) {
        return Err(env.applier.conflict(objection));
    }
    for (rival, _) in &rivals {
        supersede(env.applier, &env.context.infra, rival, &claim.release).await?;
    }
    let mut superseded = rivals.iter().map(|(rival, _)| rival.target());
    Ok(superseded.find(|target| target.kind == Kind::APPLICATION).map(|target| target.key))
}

/// Why the release is left as it is, if someone has moved it by hand and Flux has followed. Undoing
/// that would uninstall it again, and no plan has said so.
pub(super) fn moved_by_hand(
    in_force: &InForce,
    component: &Component,
    live: &Live,
) -> Option<String> {
    let target = component.release.as_ref()?.target();
    let is_third = |manager: &String| manager != "helm-controller" && !is_operator(live, manager);
    if target.kind != Kind::HELM_RELEASE
        || live.annotation(STAMP_ANNOTATION).is_none()
        || !live.managers.iter().any(is_third)
    {
        return None;
    }
    let found = release::installation_of(target.kind, live.json(), &Value::Null)?;
    let cause = found.reason_to_relocate(&component.installation()?)?;
    let status = flux::status::of(target.kind, kinds::rules(target.kind), live);
    if status.helm_release != Some(Key::new(&found.namespace, &found.name))
        || status.storage_namespace != found.storage_namespace
    {
        return None;
    }
    let was_planned = in_force.history.releases_named(target.key.name()).any(|past| {
        past.release == *target && past.installation.reason_to_relocate(&found).is_none()
    });
    (!was_planned).then(|| {
        format!(
            "someone has moved {target} by hand, and Flux would uninstall it when {cause}; make \
             that edit by hand too, or put the live value into the input"
        )
    })
}
