//! The finalizers of a Provider or a ManagedProvider, one for each subroutine that has something to
//! delete. They have the Go operator's names, so either operator can release the other's.

use std::sync::Arc;

use super::env::ProviderEnv;
use super::status::Unfinished;
use crate::object::Live;
use crate::runtime::Blocked;
use crate::runtime::chain::Chain;
use crate::runtime::cluster::{Failure, Fault};

const PREFIX: &str = "providers.platform-mesh.io/";

/// Adds each whose flag is true.
pub(super) async fn add(env: &ProviderEnv<'_>, wanted: &[(&str, bool)]) -> Result<(), Unfinished> {
    let present = env.live.finalizers();
    let wanted = wanted
        .iter()
        .filter(|(_, is_wanted)| *is_wanted)
        .map(|(name, _)| format!("{PREFIX}{name}"));
    let all: Vec<_> =
        present.iter().cloned().chain(wanted.filter(|it| !present.contains(it))).collect();
    if all.len() > present.len() {
        env.applier.set_finalizers(env.home, env.kind, env.live, &all).await?;
    }
    Ok(())
}

/// A deletion that is under way.
pub(super) struct Teardown<'a> {
    env: &'a ProviderEnv<'a>,
    chain: Chain,
    latest: Arc<Live>,
}

impl<'a> Teardown<'a> {
    pub fn new(env: &'a ProviderEnv<'a>, chain: Chain) -> Self {
        Self { env, chain, latest: env.live.clone() }
    }

    /// If the object has this finalizer, does the subroutine's `work` and then removes it. That of a
    /// subroutine that is switched off is removed at once.
    pub async fn step(
        &mut self,
        subroutine: &'static str,
        finalizer: &str,
        work: impl Future<Output = Result<(), Blocked>>,
    ) -> Result<(), Unfinished> {
        let (env, mut others) = (self.env, self.latest.finalizers().to_vec());
        others.retain(|it| it.strip_prefix(PREFIX) != Some(finalizer));
        if others.len() == self.latest.finalizers().len() {
            return Ok(());
        }
        let finalized = self.chain.finalize(subroutine, work).await;
        finalized.map_err(|(subroutine, blocked)| Unfinished::Deleting(subroutine, blocked))?;
        match env.applier.set_finalizers(env.home, env.kind, &self.latest, &others).await {
            Ok(live) => self.latest = live,
            Err(Failure { fault: Fault::Status(404), .. }) => {}
            Err(failure) => return Err(failure.into()),
        }
        Ok(())
    }
}
