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
        let runner_image = given(&self.module_runner_image).unwrap_or_default().to_owned();
        if self.modules_enabled && runner_image.is_empty() {
            bail!("--modules-enabled needs --module-runner-image");
        }
        let runner_resources = self.module_runner_resources.clone();
        Ok(ModuleSettings { enabled: self.modules_enabled, runner_image, runner_resources })
    }
}

fn resources(json: &str) -> serde_json::Result<ResourceRequirements> {
    serde_json::from_str(json)
}
