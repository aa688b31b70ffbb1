//! The flags that share a cluster between teams.

use clap::Args;
use platform_mesh_api::TenancyStatus;
use platform_mesh_subroutines::base::{is_namespace, is_object_name};
use platform_mesh_subroutines::settings::{ALL_NAMESPACES, SYSTEM_NAMESPACE, Tenancy};

const DEFAULT_ACCOUNT: &str = "default";

#[derive(Args, Debug)]
pub(crate) struct TenancyFlags {
    /// The trusted namespaces, or '*' for all. Every other namespace belongs to a tenant, and may reach only
    /// itself. Default: the operator's own namespace and platform-mesh-system; `render` trusts all, and the
    /// other commands use the operator's setting
    #[arg(long, value_name = "A,B", value_parser = trusted_namespaces)]
    trusted_namespaces: Option<Namespaces>,
    /// The ServiceAccount that a tenant's releases run as [default: default]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    tenant_service_account: Option<String>,
}

impl TenancyFlags {
    pub fn for_operator(&self, own_namespace: &str) -> Tenancy {
        self.over(Some(&defaults_in(own_namespace)))
    }

    pub fn are_given(&self) -> bool {
        self.trusted_namespaces.is_some()
    }

    /// The tenancy from the given flags. A flag that is not given takes the value known of the `operator`.
    pub fn over(&self, operator: Option<&TenancyStatus>) -> Tenancy {
        let given = self.trusted_namespaces.as_ref().map(|Namespaces(all)| all);
        let trusted = given.or(operator.map(|operator| &operator.trusted_namespaces));
        let account = operator.map(|operator| &operator.tenant_service_account);
        let account = self.tenant_service_account.as_ref().or(account);
        Tenancy::trusting(
            trusted.cloned().unwrap_or_else(|| vec![ALL_NAMESPACES.into()]),
            account.map_or(DEFAULT_ACCOUNT, String::as_str).to_owned(),
        )
    }
}

/// The tenancy of an operator that runs in `namespace` with these arguments, as the chart writes them.
pub(crate) fn tenancy_in_arguments(arguments: &[&str], namespace: &str) -> TenancyStatus {
    let last = |flag: &str| {
        arguments.iter().enumerate().rev().find_map(|(index, argument)| {
            match argument.strip_prefix(flag)? {
                "" => arguments.get(index + 1).copied(),
                rest => rest.strip_prefix('='),
            }
        })
    };
    let mut tenancy = defaults_in(namespace);
    if let Some(Ok(Namespaces(all))) = last("--trusted-namespaces").map(trusted_namespaces) {
        tenancy.trusted_namespaces = all;
    }
    if let Some(account) = last("--tenant-service-account") {
        tenancy.tenant_service_account = account.into();
    }
    tenancy
}

fn defaults_in(own_namespace: &str) -> TenancyStatus {
    TenancyStatus {
        trusted_namespaces: vec![own_namespace.into(), SYSTEM_NAMESPACE.into()],
        tenant_service_account: DEFAULT_ACCOUNT.into(),
    }
}

fn trusted_namespaces(list: &str) -> Result<Namespaces, String> {
    if list.split(',').any(|name| name.trim() == ALL_NAMESPACES) {
        return Ok(Namespaces(vec![ALL_NAMESPACES.into()]));
    }
    namespaces(list)
}

/// The namespaces, sorted and without duplicates.
#[derive(Clone, Debug, Default)]
pub(crate) struct Namespaces(pub Vec<String>);

pub(super) fn namespaces(list: &str) -> Result<Namespaces, String> {
    let mut all = Vec::from_iter(list.split(',').map(str::trim).filter(|name| !name.is_empty()));
    if let Some(wrong) = all.iter().find(|name| !is_namespace(name)) {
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
