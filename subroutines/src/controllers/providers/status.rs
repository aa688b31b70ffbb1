//! The status of a Provider or a ManagedProvider, which have the same shape.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::SecretReference;
use platform_mesh_api::{ManagedProviderStatus, ProviderCondition};

use crate::object::{Key, Live};
use crate::runtime::{Category, Chain, Conclusion, stored_status};

pub(super) struct ProviderReport {
    pub conclusion: Conclusion,
    pub phase: &'static str,
    /// The Secret with the kubeconfig, if this pass found the Secret in order.
    pub secret: Option<Key>,
    pub token_expiry: Option<Timestamp>,
}

impl ProviderReport {
    /// The report of a pass that did not get to the end of the chain.
    pub fn unfinished(live: &Live, conclusion: Conclusion) -> Self {
        let phase = if live.deleting { "Deleting" } else { "Pending" };
        Self { conclusion, phase, secret: None, token_expiry: None }
    }

    pub fn status(
        &self,
        live: &Live,
        before: &ManagedProviderStatus,
        now: Timestamp,
    ) -> ManagedProviderStatus {
        let reference = |secret: &Key| SecretReference {
            namespace: Some(secret.namespace().into()),
            name: Some(secret.name().into()),
        };
        ManagedProviderStatus {
            observed_generation: Some(live.generation),
            phase: Some(self.phase.into()),
            conditions: self.conclusion.conditions(&before.conditions, Some(live.generation), now),
            provider_kubeconfig_secret_ref: self
                .secret
                .as_ref()
                .map(reference)
                .or_else(|| before.provider_kubeconfig_secret_ref.clone()),
        }
    }
}

pub(super) fn stored(live: &Live) -> ManagedProviderStatus {
    stored_status(live).unwrap_or_default()
}

pub(super) fn secret_in(status: &ManagedProviderStatus) -> Option<Key> {
    let reference = status.provider_kubeconfig_secret_ref.as_ref()?;
    Some(Key::new(reference.namespace.as_deref()?, reference.name.as_deref()?))
}

/// The phase of the first subroutine that is not done. Other controllers act on the phase `Ready`, so that
/// phase needs the `last` subroutine to have run.
pub(super) fn phase(
    chain: &Chain<ProviderCondition>,
    last: ProviderCondition,
    of: fn(ProviderCondition, Category) -> &'static str,
) -> &'static str {
    match chain.first_blocked() {
        Some((subroutine, blocked)) => of(subroutine, blocked.category),
        None if chain.is_enabled(last) => "Ready",
        None => "Pending",
    }
}
