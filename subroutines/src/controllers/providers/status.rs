//! The status of a Provider or a ManagedProvider, which have the same shape.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::SecretReference;
use platform_mesh_api::ManagedProviderStatus;
use serde::Deserialize;

use crate::object::{Key, Live};
use crate::runtime::Blocked;
use crate::runtime::chain::Outcome;
use crate::runtime::cluster::Failure;
use crate::runtime::conditions::Conditions;

/// A pass that has run every subroutine.
pub(super) struct ChainReport {
    pub outcomes: Vec<(&'static str, Outcome)>,
    pub phase: &'static str,
    /// The Secret with the kubeconfig, if this pass found it in order.
    pub secret: Option<Key>,
    /// What Flux has given up on.
    pub stalled: Option<Blocked>,
    pub token_expiry: Option<Timestamp>,
}

pub(super) enum Unfinished {
    /// Before the first subroutine.
    Stopped(Blocked),
    /// That subroutine is not done with its part of the deletion.
    Deleting(&'static str, Blocked),
}

impl From<Failure> for Unfinished {
    fn from(failure: Failure) -> Self {
        Self::Stopped(failure.into())
    }
}

/// One that cannot be read is written anew.
pub(super) fn stored(live: &Live) -> ManagedProviderStatus {
    #[derive(Deserialize)]
    struct WithProviderStatus {
        status: ManagedProviderStatus,
    }
    live.decode::<WithProviderStatus>().map(|it| it.status).unwrap_or_default()
}

pub(super) fn secret_in(status: &ManagedProviderStatus) -> Option<Key> {
    let reference = status.provider_kubeconfig_secret_ref.as_ref()?;
    Some(Key::new(reference.namespace.as_deref()?, reference.name.as_deref()?))
}

/// The phase of the first subroutine that is not done. Only the `last` one makes it `Ready`, since
/// others act on that phase.
pub(super) fn phase(
    outcomes: &[(&str, Outcome)],
    last: &str,
    of: fn(&str, &Blocked) -> &'static str,
) -> &'static str {
    match outcomes.iter().find_map(|(name, outcome)| Some((name, outcome.as_ref().err()?))) {
        Some((subroutine, blocked)) => of(subroutine, blocked),
        None if outcomes.last().is_some_and(|(name, _)| *name == last) => "Ready",
        None => "Pending",
    }
}

pub(super) fn after(
    live: &Live,
    before: &ManagedProviderStatus,
    ending: &Result<ChainReport, Unfinished>,
    now: Timestamp,
) -> ManagedProviderStatus {
    let mut secret = before.provider_kubeconfig_secret_ref.clone();
    let mut conditions = Conditions::new(&before.conditions, Some(live.generation), now);
    let (phase, conditions) = match ending {
        Ok(ChainReport { outcomes, phase, secret: written, stalled, .. }) => {
            if let Some(key) = written {
                let (namespace, name) = (Some(key.namespace().into()), Some(key.name().into()));
                secret = Some(SecretReference { namespace, name });
            }
            for (subroutine, outcome) in outcomes {
                conditions.add(subroutine, outcome);
            }
            let cause = outcomes.iter().find_map(|(_, outcome)| outcome.as_ref().err());
            (*phase, conditions.finish(cause, stalled.as_ref()))
        }
        Err(Unfinished::Stopped(cause)) => {
            conditions.keep_earlier();
            (
                if live.deleting { "Deleting" } else { "Pending" },
                conditions.finish(Some(cause), None),
            )
        }
        Err(Unfinished::Deleting(subroutine, cause)) => {
            conditions.add(&format!("{subroutine}Finalize"), &Err(cause.clone()));
            ("Deleting", conditions.finish(Some(cause), None))
        }
    };
    ManagedProviderStatus {
        observed_generation: Some(live.generation),
        phase: Some(phase.into()),
        conditions,
        provider_kubeconfig_secret_ref: secret,
    }
}
