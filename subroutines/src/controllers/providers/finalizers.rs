//! The finalizers of a Provider or a ManagedProvider, one for each subroutine that has something to delete.
//! The names are the Go operator's, so either operator can remove the other's finalizers.

use std::sync::Arc;

use platform_mesh_api::ProviderCondition;

use super::env::ProviderEnv;
use crate::object::Live;
use crate::runtime::cluster::Failure;
use crate::runtime::{Blocked, Chain, Conclusion, Subject};

pub(super) const WORKSPACE: &str = "providers.platform-mesh.io/provider-workspace";
pub(super) const KUBECONFIG: &str = "providers.platform-mesh.io/scoped-kubeconfig";
pub(super) const PROVIDER: &str = "providers.platform-mesh.io/provider-resource";
pub(super) const COPY: &str = "providers.platform-mesh.io/kubeconfig-secret";
pub(super) const DEPLOY: &str = "providers.platform-mesh.io/runtime-deployments";

/// Adds each finalizer whose flag is true. The other finalizers stay as they are.
pub(super) async fn add(env: &ProviderEnv<'_>, finalizers: &[(&str, bool)]) -> Result<(), Failure> {
    let wanted = Vec::from_iter(finalizers.iter().copied().filter(|(_, is_wanted)| *is_wanted));
    env.applier.set_finalizers(env.subject(), &wanted).await.map(drop)
}

pub(super) struct Teardown<'a> {
    env: &'a ProviderEnv<'a>,
    chain: Chain<ProviderCondition>,
    latest: Arc<Live>,
}

impl<'a> Teardown<'a> {
    pub fn new(env: &'a ProviderEnv<'a>, chain: Chain<ProviderCondition>) -> Self {
        Self { env, chain, latest: env.live.clone() }
    }

    /// If the object has this finalizer, does the subroutine's `work` and then removes the finalizer. A
    /// subroutine that is switched off loses its finalizer at once.
    pub async fn step(
        &mut self,
        subroutine: ProviderCondition,
        finalizer: &str,
        work: impl Future<Output = Result<(), Blocked>>,
    ) -> Result<(), Conclusion> {
        if self.latest.finalizers().iter().all(|name| name != finalizer) {
            return Ok(());
        }
        let finalized = self.chain.finalize(subroutine, work).await;
        finalized.map_err(|(name, blocked)| {
            Conclusion::of([(format!("{name}Finalize"), Err(blocked))])
        })?;
        let subject = Subject { live: &self.latest, ..self.env.subject() };
        if let Some(live) = self.env.applier.set_finalizers(subject, &[(finalizer, false)]).await? {
            self.latest = live;
        }
        Ok(())
    }
}
