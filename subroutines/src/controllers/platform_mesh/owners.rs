//! Asking whose an object is, with what the clusters say about the other PlatformMeshes.

use platform_mesh_api::{REVISION_SECRET_TYPE, Reason};

use super::env::Env;
use crate::controllers::rivals::{HelmRecords, rivals};
use crate::model::claim::{HelmClaim, Holder, Rival};
use crate::model::content::Revision;
use crate::model::owner::{Claimant, ExistingObjects, Owner};
use crate::model::revision::{Assessment, History};
use crate::object::{Key, Kind, Live, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Failure, Scope};

/// Each with what its subroutine says about it.
pub(super) type ContestedObjects = Vec<(ObjectRef, Blocked)>;

/// The revisions of a PlatformMesh.
pub(super) async fn history(env: &Env<'_>, mesh: &Key) -> Result<History, Failure> {
    let scope = Scope::secrets_of_type(mesh.namespace(), REVISION_SECRET_TYPE);
    Ok(History::new(mesh, env.applier.reader.list(&env.context.runtime, scope, None).await?))
}

/// Of an object that the revision in force lists.
pub(super) fn owner_of_listed(env: &Env<'_>, kind: Kind, live: &Live) -> Owner {
    Claimant { mesh: env.key(), peers: env.applier.peers(), others: &[] }.owner_of(kind, live, true)
}

/// Of any object.
pub(super) async fn owner_of(env: &Env<'_>, kind: Kind, live: &Live) -> Result<Owner, Failure> {
    let target = ObjectRef { kind, key: live.key.clone() };
    if live.has_manager(env.applier.manager())
        || history(env, env.key()).await?.lists(&target, Some(&live.uid))
    {
        return Ok(owner_of_listed(env, kind, live));
    }
    let others = other_histories(env, live).await?;
    let claimant = Claimant { mesh: env.key(), peers: env.applier.peers(), others: &others };
    Ok(claimant.owner_of(kind, live, false))
}

/// Each rival with its holder. `own` is the PlatformMesh's history.
pub(super) async fn with_holders(
    env: &Env<'_>,
    rivals: Vec<Rival>,
    own: &History,
) -> Result<Vec<(Rival, Holder)>, Failure> {
    let mut found = Vec::new();
    for rival in rivals {
        let is_written = rival.live().has_manager(env.applier.manager());
        let others =
            if is_written { Vec::new() } else { other_histories(env, rival.live()).await? };
        let claimant = Claimant { mesh: env.key(), peers: env.applier.peers(), others: &others };
        let holder = claimant.holder_of(&rival, own);
        found.push((rival, holder));
    }
    Ok(found)
}

/// The revisions of the other PlatformMeshes that may have a claim on `live`.
async fn other_histories(env: &Env<'_>, live: &Live) -> Result<Vec<(Key, History)>, Failure> {
    let (mesh, mut others) = (env.key(), Vec::new());
    // A tenant reads no revision of another namespace, and its own claim nothing there.
    let counts = |other: &Key| {
        let tenancy = &env.context.settings.tenancy;
        other != mesh
            && tenancy.may_reach(mesh.namespace(), other.namespace())
            && tenancy.may_reach(other.namespace(), live.key.namespace())
    };
    for other in env.applier.peers().all().iter().filter(|other| counts(&other.key)) {
        others.push((other.key.clone(), history(env, &other.key).await?));
    }
    Ok(others)
}

/// What the cluster has of the sources, releases and Helm releases that `change` adds, and what to say
/// about those that are not known to be free or ours. `base` is the revision in force.
pub(super) async fn existing_objects(
    env: &Env<'_>,
    change: &Assessment,
    (base, own): (Option<&Revision>, &History),
) -> Result<(ExistingObjects, ContestedObjects), Failure> {
    let (mut existing, mut unreadable) = (ExistingObjects::default(), Vec::new());
    for target in change.additions() {
        match env.get_if_installed(target).await {
            Ok(None) => {}
            Ok(Some(live)) => {
                existing.add(change, target.kind, &live, &owner_of(env, target.kind, &live).await?)
            }
            // The plan must not be another one for a moment.
            Err(failure) if failure.is_transient() => return Err(failure),
            Err(failure) => unreadable.push((target.clone(), Blocked::from(failure))),
        }
    }
    let (claims, mut records) = (HelmClaim::all_in(change), HelmRecords::default());
    let all_rivals = rivals(env.applier, &env.context.infra, &claims).await?;
    for (claim, rivals) in claims.iter().zip(all_rivals) {
        let rivals = with_holders(env, rivals, own).await?;
        match records.for_claim(env.context, env.applier, claim).await {
            Ok(records) => existing.add_claim(claim, (&rivals, &records), (base, own)),
            Err(failure) if failure.is_transient() => return Err(failure),
            Err(failure) => unreadable.push((claim.release.clone(), Blocked::from(failure))),
        }
    }
    let blocked = |(target, why): (&ObjectRef, &String)| {
        (target.clone(), Blocked::new(Reason::Contested, why))
    };
    let contested = existing.contested.iter().map(blocked).chain(unreadable.clone()).collect();
    existing.contested.extend(unreadable.into_iter().map(|(target, it)| (target, it.message)));
    Ok((existing, contested))
}
