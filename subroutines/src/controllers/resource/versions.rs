//! Writing what the Resources of one release have resolved.

use std::sync::Arc;

use serde_json::Value;

use super::targets::UserResource;
use crate::base::digest::Digest;
use crate::controllers::Context;
use crate::model::flux;
use crate::model::managers::is_operator;
use crate::model::ocm::{Artifact, Role};
use crate::model::owner::Owner;
use crate::model::release::{self, VersionEdit};
use crate::model::technology::Technology;
use crate::object::{DesiredObject, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::apply::Applier;
use crate::runtime::cluster::Cluster;

/// Writes the source of the release's chart, and then the versions in the release.
pub(super) async fn apply(
    context: &Context,
    applier: &Applier,
    target: &ObjectRef,
    inputs: &[UserResource],
) -> Result<(), Blocked> {
    let infra = &context.infra;
    // Through a release with more rights, a tenant's chart or values would have them too.
    let mut namespaces = inputs.iter().map(|it| it.resource.key.namespace());
    if let Some(namespace) = namespaces.find(|it| context.settings.tenancy.tenant(it).is_some())
        && let Some(live) = applier.reader.get(infra, target).await?
        && let Some(why) = context.objection_to_release(namespace, target, &live)?
    {
        return Err(Blocked::invalid(why));
    }
    let Some(kind) = release::find(target.kind) else { return Ok(()) };
    let Some(edit) = version_edit(target, inputs)? else { return Ok(()) };
    // A new chart must not meet its old image, so the images are checked before the source moves.
    if let Some(set_versions) = kind.set_versions.filter(|_| !edit.images.is_empty())
        && let Some(live) = applier.reader.get(infra, target).await?
    {
        let misfit = |why| Blocked::invalid(format!("an image does not fit {target}: {why}"));
        set_versions(&mut live.decode_named(target)?, &edit).map_err(misfit)?;
    }
    let flux_chart = edit.chart.filter(|_| kind.technology == Technology::Flux);
    let pulls_by_tag = inputs.iter().any(|input| input.pulls_by_tag);
    let flux_chart =
        flux_chart.map(|chart| if pulls_by_tag { chart.clone() } else { chart.by_digest() });
    if let Some(source) = flux_chart.and_then(|chart| flux::source(&target.key, &chart)) {
        check_source_is_ours(applier, infra, &source).await?;
        applier.apply(infra, &source).await?;
        // Only a chart from a Helm repository has its version in the release.
        if inputs.len() == 1 && !matches!(edit.chart, Some(Artifact::Helm { .. })) {
            return Ok(());
        }
    }
    if let Some(set_versions) = kind.set_versions {
        let digest =
            Digest::of_parts(inputs.iter().map(|it| format!("{:?}", (&it.role, &it.resolved))));
        let change = |release: &mut Value| {
            let mut edited = release.clone();
            if set_versions(&mut edited, &edit).is_ok() {
                *release = edited;
            }
        };
        applier.edit(infra, target, digest, &change).await?;
    }
    Ok(())
}

/// No revision lists these sources, so after a restore only their URL tells that they are ours.
async fn check_source_is_ours(
    applier: &Applier,
    infra: &Arc<Cluster>,
    desired: &DesiredObject,
) -> Result<(), Blocked> {
    let target = desired.target();
    let Some(live) = applier.reader.get(infra, target).await? else { return Ok(()) };
    let is_ours = live.managers.iter().any(|manager| is_operator(&live, manager))
        || live.has_adopt_annotation()
        || live.decode_named::<Value>(target)?["spec"]["url"] == desired.value()["spec"]["url"];
    match Owner::SomeoneElse.objection(target).filter(|_| !is_ours) {
        Some(objection) => Err(applier.conflict(objection)),
        None => Ok(()),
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
    if inputs.iter().any(|it| it.is_in_doubt) || inputs.iter().all(|it| it.resolved.is_none()) {
        return Ok(None);
    }
    let image = |input: &'a UserResource| match (&input.role, &input.resolved) {
        (Role::Image(role), Some(resolved)) => Some((role, &resolved.artifact)),
        _ => None,
    };
    Ok(Some(VersionEdit {
        chart: chart.and_then(|chart| chart.resolved.as_ref()).map(|resolved| &resolved.artifact),
        images: inputs.iter().filter_map(image).collect(),
        // It must not start on some of its versions.
        unsuspend: inputs.iter().any(|it| it.role.unsuspends())
            && inputs.iter().all(|it| it.resolved.is_some()),
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::ocm::ResolvedArtifact;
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
