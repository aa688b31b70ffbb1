//! The list of controllers.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::{Context, module, platform_mesh, providers, resource};
use crate::runtime::Workers;

/// Runs every controller. Returns after the shutdown, when running passes have finished.
pub async fn run(context: Arc<Context>, workers: Workers) {
    let mut controllers = JoinSet::new();
    controllers.spawn(platform_mesh::run(context.clone(), workers.clone()));
    controllers.spawn(resource::run(context.clone(), workers.clone()));
    controllers.spawn(providers::run(context.clone(), workers.separate()));
    if context.settings.providers.managed {
        controllers.spawn(providers::run_managed(context.clone(), workers.separate()));
    }
    if context.settings.modules.enabled {
        controllers.spawn(module::run(context.clone(), workers.separate()));
    }
    controllers.join_all().await;
}
