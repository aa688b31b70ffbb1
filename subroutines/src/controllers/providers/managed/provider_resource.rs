//! `ProviderResourceSubroutine`: creates the Provider in kcp, or adopts it.

use std::sync::Arc;

use crate::base::some_of;
use crate::controllers::providers::env::ProviderEnv;
use crate::controllers::providers::status;
use crate::kcp::Admin;
use crate::model::kcp::Address;
use crate::model::provider::DesiredManagedProvider;
use crate::object::{Kind, Live};
use crate::runtime::{Blocked, Done, Outcome};

pub(super) async fn run(
    env: &ProviderEnv<'_>,
    desired: &DesiredManagedProvider,
    gate: Result<(), Blocked>,
) -> Outcome {
    let address = &desired.provider;
    let found = async {
        let admin = env.kcp.admin_unchecked().await?;
        Ok::<_, Blocked>((admin.find(address).await?, admin))
    };
    let admin = match (found.await, gate) {
        (Ok((Some(live), admin)), _) => check_is_free(env, desired, &live).map(|()| admin)?,
        (_, Err(unmet)) => return Err(unmet),
        (found, Ok(())) => found?.1,
    };
    env.record(|record| record.providers.extend([address.clone()])).await?;
    let mut body = desired.provider_body();
    env.owner.mark(&mut body);
    admin.apply(address, &body).await?;

    let mut kept = Vec::new();
    for former in env.recorded().providers.into_iter().filter(|known| known != address) {
        match find_own(env, &admin, &former).await {
            Ok(None) => env.record(|record| record.providers.retain(|old| *old != former)).await?,
            _ => kept.push(former),
        }
    }
    let kept = some_of(kept, ", ");
    Ok(Done(if kept.is_empty() {
        kept
    } else {
        format!("these Providers are no longer used, but are kept with their workspaces: {kept}")
    }))
}

/// Whoever wrote a Provider has chosen its Secret. Adopting the Provider must not redirect the kubeconfig.
pub(super) fn check_is_free(
    env: &ProviderEnv<'_>,
    desired: &DesiredManagedProvider,
    provider: &Live,
) -> Result<(), Blocked> {
    if let Some(owner) = env.owner.other_owner(provider) {
        return env.applier.check_is_ours(&Kind::PROVIDER.at(&provider.key), &owner);
    }
    if env.owner.has_marked(provider) || desired.shares_its_secret_with(provider) {
        return Ok(());
    }
    let (address, place) = (&desired.provider, &desired.secret);
    Err(env.applier.conflict(format!(
        "{address} exists, and is adopted only if its kubeconfig goes to the key {} of Secret {}",
        place.key, place.secret
    )))
}

pub(super) fn is_cleaned_up(env: &ProviderEnv<'_>) -> bool {
    DesiredManagedProvider::spec_of(env.live).is_ok_and(|spec| spec.cleanup_on_delete)
}

/// Deletes the Provider that the spec names, which deletes its workspace. Former Providers stay.
pub(super) async fn tear_down(env: &ProviderEnv<'_>) -> Result<(), Blocked> {
    let spec = DesiredManagedProvider::spec_of(env.live).ok().filter(|spec| spec.cleanup_on_delete);
    let address =
        spec.and_then(|spec| DesiredManagedProvider::provider_of(&env.live.key, &spec).ok());
    let Some(address) = address else { return Ok(()) };
    let admin = env.kcp.admin_unchecked().await?;
    if find_own(env, &admin, &address).await?.is_some() {
        admin.delete(&address).await?;
    }
    Ok(())
}

/// A kcp that is starting serves no Providers. So where a Provider existed, the kind is waited for.
async fn find_own(
    env: &ProviderEnv<'_>,
    admin: &Admin<'_>,
    address: &Address,
) -> Result<Option<Arc<Live>>, Blocked> {
    let had_one = env.recorded().providers.contains(address)
        || status::secret_in(&status::stored(env.live)).is_some();
    if admin.phase(&address.workspace).await?.is_none()
        || !(had_one || admin.serves(address).await?)
    {
        return Ok(None);
    }
    // Under the Go operator two ManagedProviders can have shared a Provider, so the Secret must agree too.
    let is_inherited = |live: &Live| {
        env.owns(Kind::PROVIDER, live)
            && DesiredManagedProvider::read(env.live)
                .is_ok_and(|desired| desired.shares_its_secret_with(live))
    };
    Ok(admin.find(address).await?.filter(|live| env.owner.has_marked(live) || is_inherited(live)))
}
