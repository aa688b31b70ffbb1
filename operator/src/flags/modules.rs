//! The flags of the Module controller.

use anyhow::{Result, bail};
use clap::Args;
use k8s_openapi::api::core::v1::ResourceRequirements;
use platform_mesh_subroutines::settings::ModuleSettings;

use super::given;

#[derive(Args, Debug)]
pub(crate) struct ModuleFlags {
    /// Reconcile Modules, and allow them in profiles
    #[arg(long)]
    modules_enabled: bool,
    /// The image of the Modules' Jobs, which has this program and `tofu`
    #[arg(long, value_name = "IMAGE")]
    module_runner_image: Option<String>,
    /// The `resources` of those Jobs
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = resources)]
    module_runner_resources: ResourceRequirements,
}

impl ModuleFlags {
    pub fn settings(&self) -> Result<ModuleSettings> {
        let mut settings = ModuleSettings::default();
        settings.enabled = self.modules_enabled;
        settings.runner_resources = self.module_runner_resources.clone();
        match given(&self.module_runner_image) {
            Some(image) => settings.runner_image = image.into(),
            None if settings.enabled => bail!("--modules-enabled needs --module-runner-image"),
            None => {}
        }
        Ok(settings)
    }
}

fn resources(json: &str) -> serde_json::Result<ResourceRequirements> {
    serde_json::from_str(json)
}
