//! What a plan changes among the objects that releases install. Secrets are hidden here, so that no caller can forget.

mod object;

mod conceal;

mod compare;

mod pods;
mod rbac;

mod risks;

mod summary;

#[cfg(test)]
mod tests;

pub(crate) use compare::{ComponentChange, CrdPolicy, ObjectChange, ServerVerdict};
pub(crate) use conceal::RenderedSide;
pub(crate) use object::{ObjectId, ObjectRole, Rendering};
pub(crate) use risks::RiskKind;
pub(crate) use summary::{ComponentPreview, ManifestPreview, NotPreviewed};
