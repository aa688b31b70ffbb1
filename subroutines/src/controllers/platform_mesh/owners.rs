//! Asking whose an object is, with what the clusters say about the other PlatformMeshes.

use platform_mesh_api::{REVISION_SECRET_TYPE, Reason};

use super::env::Env;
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
    let (mesh, peers, mut others) = (env.key(), env.applier.peers(), Vec::new());
    // A tenant reads no revision of another namespace, and its own claim nothing there.
    let counts = |other: &Key| {
        let tenancy = &env.context.tenancy;
        other != mesh
            && tenancy.may_reach(mesh.namespace(), other.namespace())
            && tenancy.may_reach(other.namespace(), live.key.namespace())
    };
    for other in peers.all().iter().filter(|other| counts(&other.key)) {
        others.push((other.key.clone(), history(env, &other.key).await?));
    }
    Ok(Claimant { mesh, peers, others: &others }.owner_of(kind, live, false))
}

/// What the cluster has of the sources and releases that `change` adds, and what to say about those
/// that are not known to be free or ours.
pub(super) async fn existing_objects(
    env: &Env<'_>,
    change: &Assessment,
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
    let blocked = |(target, why): (&ObjectRef, &String)| {
        (target.clone(), Blocked::new(Reason::Contested, why))
    };
    let contested = existing.contested.iter().map(blocked).chain(unreadable.clone()).collect();
    existing.contested.extend(unreadable.into_iter().map(|(target, it)| (target, it.message)));
    Ok((existing, contested))
}
