//! The Go operator's flags for what this operator does not have. They are accepted and ignored.

/// Why the boolean flags have no effect.
pub const PROVIDERS: &str = "this operator has no Provider and ManagedProvider controllers";
const TEMPLATE_VARIABLE: &str = "this operator has no such template variable";

/// The boolean flags.
pub const SWITCHES: [&str; 8] = [
    "controllers-managed-provider-enabled",
    "subroutines-managed-provider-wait-platform-mesh-enabled",
    "subroutines-managed-provider-resource-enabled",
    "subroutines-managed-provider-wait-enabled",
    "subroutines-managed-provider-kubeconfig-enabled",
    "subroutines-managed-provider-deploy-enabled",
    "subroutines-providers-workspace-enabled",
    "subroutines-providers-kubeconfig-enabled",
];

/// The flags that take a value, each with the reason why it has no effect.
pub const VALUES: [(&str, &str); 4] = [
    ("providers-apiexport-endpointslice-name", PROVIDERS),
    ("providers-apiexport-endpointslice-workspace", PROVIDERS),
    ("gateway-class-name", TEMPLATE_VARIABLE),
    (
        "subroutines-deployment-ignored-resources",
        "annotate an object with core.platform-mesh.io/reconcile=disabled to pause it",
    ),
];
