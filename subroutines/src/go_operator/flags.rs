//! The Go operator's flags for what this operator does not have. These flags are accepted and ignored.

/// Each flag takes a value, and is listed with the reason why the flag has no effect.
pub const IGNORED: [(&str, &str); 2] = [
    ("gateway-class-name", "this operator has no such template variable"),
    (
        "subroutines-deployment-ignored-resources",
        "annotate an object with core.platform-mesh.io/reconcile=disabled to pause it",
    ),
];
