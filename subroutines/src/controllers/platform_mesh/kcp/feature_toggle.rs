//! `FeatureToggleSubroutine`: applies the manifests of the features that are switched on.

use platform_mesh_api::{ConditionType, FeatureToggle};
use serde_json::Value;
use std::path::Path;

use super::SettingsInForce;
use crate::base::{OBJECT_NAME, some_of};
use crate::controllers::platform_mesh::env::Env;
use crate::kcp::{Admin, ContentSource, RenderedTree, Session};
use crate::model::content::PlatformSettings;
use crate::model::kcp::connection::CORE_EXPORT;
use crate::model::kcp::manifest::Manifests;
use crate::model::kcp::{Address, WorkspacePath, toggles};
use crate::object::Kind;
use crate::runtime::{Blocked, Done, Outcome};

const TREES: &str = "manifests/features";

pub(crate) async fn run(
    env: &Env<'_>,
    settings: &Result<SettingsInForce<'_>, Blocked>,
    gate: Result<(), Blocked>,
) -> Outcome {
    let (kcp, settings) = (env.kcp, settings.as_ref()?);
    gate?;
    let outcome = apply(env, kcp, &settings.values).await;
    settings.keep_success(env.mesh, ConditionType::FeatureToggle, kcp.was_cut_short(), outcome)
}

pub(crate) async fn tear_down(kcp: Session<'_>) -> Result<(), Blocked> {
    if !kcp.inventory().await?.features.is_empty() {
        let progress =
            kcp.admin().await?.install(ContentSource::Features, &Manifests::default(), &[]).await?;
        Blocked::any_of(progress.blockers)?;
        kcp.record(|inventory| inventory.features.clear()).await?;
    }
    kcp.close_inventory().await
}

async fn apply(env: &Env<'_>, kcp: Session<'_>, settings: &PlatformSettings) -> Outcome {
    let is_folder = |tree: &str| Path::new(&kcp.flags.workspace_dir).join(tree).is_dir();
    let (trees, unknown_names) = trees(&settings.feature_toggles, is_folder);
    let (mut folders, mut unreadable, mut mistakes) = (Vec::new(), Vec::new(), Vec::new());
    for tree in trees {
        match kcp.read_tree(&tree) {
            Ok(read) => folders.extend(read),
            Err(blocked) => {
                unreadable.push(tree);
                mistakes.push(blocked);
            }
        }
    }
    if folders.is_empty() && kcp.inventory().await?.features.is_empty() {
        return Blocked::any_of(mistakes).map(|()| Done(unknown_names.unwrap_or_default()));
    }
    let admin = kcp.admin().await?;
    let RenderedTree { manifests, unrendered, .. } =
        admin.render(TREES, folders, settings, &env.context.settings).await?;
    let mut manifests = Manifests { unreadable, ..Manifests::clone(&manifests) };
    use_live_hash(&admin, &mut manifests).await?;

    let progress = admin.install(ContentSource::Features, &manifests, &[]).await?;
    let notes: Vec<_> = progress.notes().chain(unknown_names).collect();
    Blocked::any_of([mistakes, unrendered, progress.blockers, progress.deferred].concat())?;
    Ok(Done(notes.join("; ")))
}

/// The trees of the features in list order, and a note on the names that mean nothing.
fn trees(
    features: &[FeatureToggle],
    is_folder: impl Fn(&str) -> bool,
) -> (Vec<String>, Option<String>) {
    let (mut trees, mut unknown) = (Vec::new(), Vec::new());
    for name in features.iter().map(|feature| feature.name.as_str()) {
        let tree = format!("{TREES}/{name}");
        if toggles::WITH_FOLDER.contains(&name) || ((OBJECT_NAME.allows)(name) && is_folder(&tree))
        {
            trees.push(tree);
        } else if !toggles::WITHOUT_FOLDER.contains(&name) {
            unknown.push(format!("{name:?}"));
        }
    }
    let note =
        (!unknown.is_empty()).then(|| format!("unknown features: {}", some_of(unknown, ", ")));
    (trees, note)
}

/// An identity hash differs in each installation, yet the terminal's APIExport has a hard-coded hash.
async fn use_live_hash(admin: &Admin<'_>, manifests: &mut Manifests) -> Result<(), Blocked> {
    let system = WorkspacePath::system();
    let objects = manifests.stages.iter_mut().flatten();
    let exports = objects.filter(|object| object.address.kind == Kind::API_EXPORT.name());
    let claims = exports
        .filter_map(|export| export.body.pointer_mut("/spec/permissionClaims")?.as_array_mut());
    let claims: Vec<&mut Value> =
        claims.flatten().filter(|claim| claim["identityHash"].is_string()).collect();
    if claims.is_empty()
        || admin.find(&Address::new(&system, Kind::API_EXPORT, "", CORE_EXPORT)).await?.is_none()
    {
        return Ok(());
    }
    let core = admin.export(&system, CORE_EXPORT).await?;
    for claim in claims {
        let [group, resource] =
            ["group", "resource"].map(|field| claim[field].as_str().unwrap_or_default());
        if core.offers(group, resource) {
            claim["identityHash"] = admin.identity_hash(&system, CORE_EXPORT).await?.into();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_is_a_folder_only_if_it_cannot_leave_the_tree() {
        let names = ["own", "../kcp", toggles::WITHOUT_FOLDER[0], "absent"];
        let features = names.map(|name| serde_json::from_value(json!({"name": name})).unwrap());
        let (trees, note) = trees(&features, |tree| tree.ends_with("own") || tree.ends_with("kcp"));
        assert_eq!(trees, ["manifests/features/own"]);
        assert_eq!(note.unwrap(), r#"unknown features: "../kcp", "absent""#);
    }
}
