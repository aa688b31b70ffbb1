//! `ScopedKubeconfigSubroutine`: puts a kubeconfig for a Provider's workspace beside the Provider.

use jiff::Timestamp;
use serde_json::Value;

use super::{account, workspace};
use crate::base::Digest;
use crate::controllers::providers::env::ProviderEnv;
use crate::controllers::providers::{secret, status};
use crate::kcp::{Admin, Secret};
use crate::model::kcp::kubeconfig::{self, Kubeconfig, TOKEN_KEY};
use crate::model::kcp::token::Token;
use crate::model::provider::{DesiredProvider, ProviderWorkspace, SecretPlace};
use crate::object::Key;
use crate::runtime::{Blocked, Done, Finished};

/// Gives the time when the token expires, if it does.
pub(super) async fn run(
    env: &ProviderEnv<'_>,
    desired: &DesiredProvider,
    gate: Result<(), Blocked>,
) -> Result<Finished<Option<Timestamp>>, Blocked> {
    gate?;
    let output = write(env, desired).await?;
    let accepted = env.kcp.check_is_accepted(&desired.secret.secret);
    Ok(Finished { output, outcome: accepted.map(|()| Done::default()) })
}

async fn write(
    env: &ProviderEnv<'_>,
    desired: &DesiredProvider,
) -> Result<Option<Timestamp>, Blocked> {
    let (admin, place) = (env.kcp.admin_unchecked().await?, &desired.secret);
    admin.enter(&desired.workspace.path).await?;
    // The account comes first, so that a revocation does not depend on the Secret.
    let generation = account::establish(env, &admin, desired).await?;

    let workspace = admin.find_json(&desired.workspace.address).await?.unwrap_or_default();
    let no_id =
        || Blocked::waiting(format!("{} has no spec.cluster yet", desired.workspace.address));
    let id = workspace["spec"]["cluster"].as_str().ok_or_else(no_id)?;
    let server = format!("{}/clusters/{id}", desired.host.as_deref().unwrap_or(admin.origin()));

    let text =
        secret::read(env, env.home, place).await?.and_then(|old| old.find(&place.key).ok()?);
    let stored = text.as_deref().and_then(|text| Kubeconfig::parse(text).ok());
    let (kubeconfig, expiry) = if desired.is_token_expiring {
        let stored = stored.as_ref().and_then(|config| Token::parse(config.token()?));
        let token = expiring_token(&admin, desired, generation, stored).await?;
        let kubeconfig = Kubeconfig::scoped(&server, &token.text);
        let ca = env.kcp.authorities_for(&kubeconfig).await?;
        (kubeconfig.with_ca(&ca), Some(token.expires))
    } else {
        let (token, ca) = lasting_token(env, &admin, desired, generation).await?;
        (Kubeconfig::with_inline_token(&server, &token).with_ca(&ca), None)
    };

    // The Go operator's text stays, so that nothing that mounts it sees a change.
    let text = text.filter(|_| stored.is_some_and(|old| old.means_the_same_as(&kubeconfig)));
    let mut texts = vec![(place.clone(), text.unwrap_or_else(|| kubeconfig.to_yaml()))];
    texts.extend(kubeconfig.token_for_file().map(|token| (place.of_token(), token.to_owned())));
    secret::write(env, env.home, &texts).await?;
    for former in secret::former_places(env, &texts) {
        secret::remove(env, env.home, &former).await?;
    }
    Ok(expiry)
}

async fn expiring_token(
    admin: &Admin<'_>,
    desired: &DesiredProvider,
    generation: u32,
    stored: Option<Token>,
) -> Result<Token, Blocked> {
    let (secret, account) = (&desired.secret.secret, desired.workspace.account(generation));
    let token = admin.token(secret, &account, stored, None).await?;
    if admin.must_replace(secret, &account.workspace, &token.text).await {
        return admin.token(secret, &account, None, Some(&token)).await;
    }
    Ok(token)
}

/// The token and the CA that kcp has put into the account's Secret.
async fn lasting_token(
    env: &ProviderEnv<'_>,
    admin: &Admin<'_>,
    desired: &DesiredProvider,
    generation: u32,
) -> Result<(String, String), Blocked> {
    let (address, _) = desired.workspace.token_secret(generation);
    let secret = Secret::decode(&*admin.get(&address).await?)?;
    let (token, ca) = (secret.text(TOKEN_KEY)?, secret.text("ca.crt")?);
    if !admin.must_replace(&desired.secret.secret, &address.workspace, &token).await {
        return Ok((token, ca));
    }
    // kcp fills the token in again. The account stays, so a temporary refusal has revoked nothing.
    let (cluster, target) = admin.locate(&address).await?;
    let empty = |secret: &mut Value| secret["data"][TOKEN_KEY] = "".into();
    env.applier.edit(&cluster, &target, Digest::of(&token), &empty).await?;
    env.kcp.note_replacement(&desired.secret.secret);
    Err(Blocked::waiting("kcp refuses the token, and has been asked to sign a new one"))
}

pub(super) async fn tear_down(
    env: &ProviderEnv<'_>,
    key: &Key,
    own: Option<&ProviderWorkspace>,
) -> Result<(), Blocked> {
    if let Some(own) = own {
        let admin = env.kcp.admin_unchecked().await?;
        let phase = admin.phase(&own.path).await?;
        // A workspace that cannot be entered is not waited for if the next step deletes it anyway.
        let has_account = match env.context.settings.providers.workspace {
            true => {
                phase.as_deref() == Some("Ready") && workspace::is_ours(env, &admin, own).await?
            }
            false => phase.is_some(),
        };
        if has_account {
            account::tear_down(env, &admin, own).await?;
        }
    }
    // The Go operator has left no record.
    let inherited = status::secret_in(&status::stored(env.live)).map(|secret| {
        let key = DesiredProvider::read(key, env.live)
            .map_or(kubeconfig::KEY.into(), |spec| spec.secret.key);
        SecretPlace { cluster: None, secret, key }
    });
    for place in
        env.recorded().secrets.into_iter().chain(inherited.filter(|place| place.check().is_ok()))
    {
        secret::remove(env, env.home, &place).await?;
    }
    Ok(())
}
