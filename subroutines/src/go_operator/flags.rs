//! The Go operator's flags for what this operator does not have. They are accepted and ignored.

/// Each takes a value, and stands here with the reason why it has no effect.
pub const IGNORED: [(&str, &str); 2] = [
    ("gateway-class-name", "this operator has no such template variable"),
    (
        "subroutines-deployment-ignored-resources",
        "annotate an object with core.platform-mesh.io/reconcile=disabled to pause it",
    ),
];
