//! Which namespaces are trusted, and which belong to tenants.

use std::collections::BTreeSet;

use platform_mesh_api::TenancyStatus;

/// Where a platform usually is. This namespace is trusted by default.
pub const SYSTEM_NAMESPACE: &str = "platform-mesh-system";

/// The value of `--trusted-namespaces` that trusts every namespace.
pub const ALL_NAMESPACES: &str = "*";

/// Whose input may use the operator's rights. `Tenancy::default()` trusts every namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tenancy {
    /// `None` stands for all namespaces.
    trusted: Option<BTreeSet<String>>,
    service_account: String,
}

/// A namespace that is not trusted.
#[derive(Clone, Copy)]
pub(crate) struct Tenant<'a> {
    pub namespace: &'a str,
    /// The ServiceAccount that the tenant's releases run as.
    pub service_account: &'a str,
}

impl Tenancy {
    /// Trusts `namespaces`. Every other namespace belongs to a tenant, whose releases run as
    /// `service_account`. There are no tenants if `namespaces` has [`ALL_NAMESPACES`].
    pub fn trusting(namespaces: impl IntoIterator<Item = String>, service_account: String) -> Self {
        let trusted = BTreeSet::from_iter(namespaces);
        Self { trusted: (!trusted.contains(ALL_NAMESPACES)).then_some(trusted), service_account }
    }

    /// What the status of a PlatformMesh in `namespace` says. A tenant does not learn who is trusted.
    pub(crate) fn status(&self, namespace: &str) -> TenancyStatus {
        let trusted_namespaces = match &self.trusted {
            None => vec![ALL_NAMESPACES.into()],
            Some(trusted) if trusted.contains(namespace) => trusted.iter().cloned().collect(),
            Some(_) => Vec::new(),
        };
        TenancyStatus { trusted_namespaces, tenant_service_account: self.service_account.clone() }
    }

    pub(crate) fn tenant<'a>(&'a self, namespace: &'a str) -> Option<Tenant<'a>> {
        let (trusted, service_account) = (self.trusted.as_ref()?, &self.service_account);
        (!trusted.contains(namespace)).then_some(Tenant { namespace, service_account })
    }

    /// Whether an object in the namespace `from` may have a say about an object in `to`.
    pub fn may_reach(&self, from: &str, to: &str) -> bool {
        from == to || self.tenant(from).is_none()
    }
}
