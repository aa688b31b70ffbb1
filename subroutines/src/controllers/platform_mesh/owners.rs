//! Asking whose an object is, with what the clusters say about the other PlatformMeshes.

use std::collections::BTreeSet;

use platform_mesh_api::{REVISION_SECRET_TYPE, Reason};

use super::env::Env;
use crate::model::owner::{Claimant, Owner};
use crate::model::revision::{Assessment, History};
use crate::object::{Key, Kind, Live, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Failure, Fault, Scope};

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
    for other in peers.all().iter().filter(|other| other.key != *mesh) {
        others.push((other.key.clone(), history(env, &other.key).await?));
    }
    Ok(Claimant { mesh, peers, others: &others }.owner_of(kind, live, false))
}

/// The sources and releases that a change would add, and that are not known to be free or ours.
#[derive(Default)]
pub(crate) struct ContestedObjects(Vec<(ObjectRef, Blocked)>);

impl ContestedObjects {
    pub async fn find(env: &Env<'_>, change: &Assessment) -> Result<Self, Failure> {
        let mut found = Vec::new();
        for target in change.additions() {
            let objection = match env.get(target).await {
                Ok(None) | Err(Failure { fault: Fault::NotInstalled, .. }) => continue,
                Ok(Some(live)) => {
                    let owner = owner_of(env, target.kind, &live).await?;
                    owner
                        .objection_to(change, target.kind, &live)
                        .map(|it| Blocked::new(Reason::Contested, it))
                }
                // The plan must not be another one for a moment.
                Err(failure) if failure.is_transient() => return Err(failure),
                Err(failure) => Some(failure.into()),
            };
            found.extend(objection.map(|blocked| (target.clone(), blocked)));
        }
        Ok(Self(found))
    }

    pub fn components(&self) -> BTreeSet<Key> {
        self.0.iter().map(|(target, _)| target.key.clone()).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(ObjectRef, Blocked)> {
        self.0.iter()
    }
}
