//! What Providers and ManagedProviders ask for, and which objects they own.

mod charts;
mod managed;
mod owner;
mod record;
mod rules;
mod workspace;

pub(crate) use charts::{ChartSource, ProviderChart};
pub(crate) use managed::DesiredManagedProvider;
pub(crate) use owner::ProviderOwner;
pub(crate) use record::{AccountGeneration, ProviderRecord, RECORD_ANNOTATION, SecretPlace};
pub(crate) use rules::{is_own_manager, rules};
pub(crate) use workspace::{DesiredProvider, ProviderWorkspace};
