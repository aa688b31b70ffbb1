//! The flags that share a cluster between teams.

use clap::Args;
use platform_mesh_subroutines::base::names::{is_namespace, is_object_name};
use platform_mesh_subroutines::settings::Tenancy;

#[derive(Args, Debug)]
pub(crate) struct TenancyFlags {
    /// Treat every other namespace as a tenant's, which may reach only itself. Default: trust all
    #[arg(long, value_name = "A,B", value_parser = namespaces)]
    trusted_namespaces: Option<Namespaces>,
    /// The ServiceAccount of its own namespace as which a tenant's releases run
    #[arg(long, value_name = "NAME", default_value = "default", value_parser = object_name)]
    tenant_service_account: String,
}

impl TenancyFlags {
    pub fn tenancy(&self) -> Tenancy {
        match &self.trusted_namespaces {
            Some(Namespaces(all)) => {
                Tenancy::trusting(all.clone(), self.tenant_service_account.clone())
            }
            None => Tenancy::default(),
        }
    }
}

/// Sorted, and each once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Namespaces(pub Vec<String>);

pub(super) fn namespaces(list: &str) -> Result<Namespaces, String> {
    let mut all = Vec::from_iter(list.split(',').map(str::trim).filter(|it| !it.is_empty()));
    if let Some(wrong) = all.iter().find(|it| !is_namespace(it)) {
        return Err(format!("{wrong:?} cannot be the name of a namespace"));
    }
    all.sort_unstable();
    all.dedup();
    Ok(Namespaces(all.into_iter().map(String::from).collect()))
}

pub(super) fn object_name(name: &str) -> Result<String, &'static str> {
    is_object_name(name)
        .then(|| name.into())
        .ok_or("expected lower-case letters, digits, `-` and `.`")
}
