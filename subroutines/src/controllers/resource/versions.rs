//! Writing what the Resources of one release have resolved.

use serde_json::Value;

use super::targets::UserResource;
use crate::base::Digest;
use crate::controllers::Context;
use crate::delivery::{Delivery, Requester, TargetAccess};
use crate::model::flux;
use crate::model::managers::is_operator;
use crate::model::ocm::Role;
use crate::model::release::{self, VersionEdit};
use crate::model::technology::Technology;
use crate::model::written::{FormerOwners, Writing};
use crate::object::{Kind, Live, ObjectRef, Owner};
use crate::runtime::{Applier, Blocked};

/// Writes the source of the release's chart, and then the versions in the release.
pub(super) async fn apply(
    context: &Context,
    applier: &Applier,
    target: &ObjectRef,
    inputs: &[UserResource],
) -> Result<(), Blocked> {
    let Some(edit) = version_edit(target, inputs)? else { return Ok(()) };
    let is_flux =
        release::find(target.kind).is_some_and(|kind| kind.technology == Technology::Flux);
    let pulls_by_tag = inputs.iter().any(|input| input.pulls_by_tag);
    let chart = edit
        .chart
        .filter(|_| is_flux)
        .map(|chart| if pulls_by_tag { chart.clone() } else { chart.by_digest() });
    let source = chart.and_then(|chart| flux::source(&target.key, &chart));

    let mut namespaces = inputs.iter().map(|input| input.resource.key.namespace());
    let tenant = namespaces.find_map(|namespace| context.settings.tenancy.tenant(namespace));
    let access = TargetAccess { tenant, ..context.access(applier, target.key.namespace()) };
    let url =
        source.as_ref().map(|source| source.value()["spec"]["url"].take()).unwrap_or_default();
    let digest = Digest::of_parts(
        inputs.iter().map(|input| format!("{:?}", (&input.role, &input.resolved))),
    );
    Delivery::new(access, SourceRequester { url }, Writing::FRESH)
        .set_versions(target, source, &edit, digest)
        .await
}

/// A Resource that asks for a source with this URL.
struct SourceRequester {
    url: Value,
}

impl FormerOwners for SourceRequester {}

impl Requester for SourceRequester {
    /// No revision lists these sources, so after a restore only their URL tells that they are ours.
    fn owner_of(&self, _: Kind, live: &Live) -> Owner {
        let is_marked = live.managers.iter().any(|manager| is_operator(live, manager))
            || live.decode::<Value>().is_ok_and(|source| source["spec"]["url"] == self.url);
        Owner::of(live, is_marked)
    }
}

/// `None` while nothing may be written.
fn version_edit<'a>(
    target: &ObjectRef,
    inputs: &'a [UserResource],
) -> Result<Option<VersionEdit<'a>>, Blocked> {
    let mut charts = inputs.iter().filter(|input| matches!(input.role, Role::Chart { .. }));
    let chart = charts.next();
    if let Some((first, second)) = chart.zip(charts.next()) {
        let (first, second) = (&first.resource.key, &second.resource.key);
        let message = format!("Resources {first} and {second} both give the chart of {target}");
        return Err(Blocked::invalid(message));
    }
    // A new chart must not meet its old image.
    let is_in_doubt = inputs.iter().any(|input| input.is_in_doubt);
    if is_in_doubt || inputs.iter().all(|input| input.resolved.is_none()) {
        return Ok(None);
    }
    let image = |input: &'a UserResource| match (&input.role, &input.resolved) {
        (Role::Image(role), Some(resolved)) => Some((role, &resolved.artifact)),
        _ => None,
    };
    Ok(Some(VersionEdit {
        chart: chart.and_then(|chart| chart.resolved.as_ref()).map(|resolved| &resolved.artifact),
        images: inputs.iter().filter_map(image).collect(),
        // A release must not start with only some of its versions.
        unsuspend: inputs.iter().any(|input| input.role.unsuspends())
            && inputs.iter().all(|input| input.resolved.is_some()),
    }))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::model::ocm::{Artifact, ResolvedArtifact};
    use crate::object::{Kind, Live};

    fn input(artifact: &str, is_resolved: bool, is_in_doubt: bool) -> UserResource {
        let annotations = json!({"artifact": artifact, "repo": "oci", "unsuspend": "true"});
        let metadata = json!({"namespace": "home", "name": "a", "annotations": annotations});
        let resource = Arc::new(Live::from_value(&json!({"metadata": metadata})).unwrap());
        let role = resource.as_resource().role.clone().unwrap().unwrap();
        let resolved = is_resolved.then(|| {
            ResolvedArtifact { lookup: Digest::of(""), artifact: Artifact::Nothing }.into()
        });
        UserResource {
            resource,
            role,
            resolved,
            is_in_doubt,
            is_in_a_profile: false,
            is_beside_a_mesh: false,
            pulls_by_tag: false,
        }
    }

    fn unsuspends(inputs: &[UserResource]) -> Result<Option<bool>, Blocked> {
        let edit = version_edit(&ObjectRef::new(Kind::HELM_RELEASE, "home", "a"), inputs)?;
        Ok(edit.map(|edit| edit.unsuspend))
    }

    #[test]
    fn a_release_starts_only_with_all_its_versions_and_moves_only_with_none_in_doubt() {
        let beside_a_chart = |image| unsuspends(&[input("chart", true, false), image]);
        assert_eq!(beside_a_chart(input("image", true, false)), Ok(Some(true)));
        assert_eq!(beside_a_chart(input("image", false, false)), Ok(Some(false)));
        assert_eq!(beside_a_chart(input("image", false, true)), Ok(None));
        assert!(beside_a_chart(input("chart", true, false)).is_err());
    }
}
