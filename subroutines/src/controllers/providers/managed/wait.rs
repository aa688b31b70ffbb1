//! `WaitPlatformMeshSubroutine` and `WaitProviderSubroutine`.

use crate::controllers::providers::env::ProviderEnv;
use crate::controllers::providers::status;
use crate::model::provider::DesiredManagedProvider;
use crate::object::{Kind, Live, ObservedCondition};
use crate::runtime::{Blocked, Done, Outcome};

pub(super) async fn for_platform_mesh(
    env: &ProviderEnv<'_>,
    desired: &DesiredManagedProvider,
) -> Outcome {
    let target = Kind::PLATFORM_MESH.at(&desired.platform_mesh);
    let why = match env.applier.reader.get(env.home, &target).await? {
        None => "does not exist yet",
        Some(live) => match live.status(&target)?.condition("Ready") {
            Some(ready) if ready.status == "True" && is_current(ready, &live) => {
                return Ok(Done::default());
            }
            // The PlatformMesh's own message changes all through an upgrade.
            _ => "is not Ready",
        },
    };
    Err(Blocked::waiting(format!("{target} {why}")))
}

pub(super) async fn for_provider(
    env: &ProviderEnv<'_>,
    desired: &DesiredManagedProvider,
    gate: Result<(), Blocked>,
) -> Outcome {
    gate?;
    let address = &desired.provider;
    let live = env.kcp.admin_unchecked().await?.get(address).await?;
    let (observed, phase) =
        (live.status(address)?, status::stored(&live).phase.unwrap_or_default());
    let ready = observed.condition("Ready").filter(|ready| is_current(ready, &live));
    Err(Blocked::waiting(match ready {
        None => format!("{address} is not reconciled yet"),
        Some(ready) if ready.status != "True" => {
            format!("{address} is {phase}: {}", ready.message)
        }
        Some(_) if phase != "Ready" => format!("{address} is {phase}"),
        Some(_) => return Ok(Done::default()),
    }))
}

fn is_current(condition: &ObservedCondition, live: &Live) -> bool {
    condition.observed_generation == Some(live.generation) && !live.deleting
}
