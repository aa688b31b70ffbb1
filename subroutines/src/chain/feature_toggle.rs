//! `FeatureToggleSubroutine`: the manifests of the features that are switched on.

use async_trait::async_trait;
use platform_mesh_api::{ConditionType, FeatureToggle as Toggle};
use serde_json::Value;

use super::Pass;
use super::subroutine::{Done, Need, Outcome, Subroutine};
use crate::apply::Halt;
use crate::kcp::connection::CORE_EXPORT;
use crate::kcp::manifest::Content;
use crate::kcp::tree::Folder;
use crate::kcp::{Address, Admin, Owner, Session, WorkspacePath, toggles};
use crate::names::OBJECT_NAME;
use crate::object::Kind;
use crate::settings::Switches;
use crate::text::some_of;

const TREES: &str = "manifests/features";

pub(super) struct FeatureToggle;

#[async_trait]
impl Subroutine for FeatureToggle {
    fn condition(&self) -> ConditionType {
        ConditionType::FeatureToggle
    }

    fn needs(&self) -> &'static [Need] {
        &[
            Need::Revision,
            Need::Condition(ConditionType::ProviderSecret),
            Need::Condition(ConditionType::KcpSetup),
            Need::Condition(ConditionType::Deployment),
        ]
    }

    fn is_enabled(&self, switches: Switches) -> bool {
        switches.feature_toggles
    }

    async fn run(&self, pass: &mut Pass<'_>) -> Outcome {
        let (session, settings) = (pass.kcp(), pass.settings());
        let (folders, unknown_names) = read(session, &settings.feature_toggles)?;
        if folders.is_empty() && session.inventory().await?.features.is_empty() {
            return Ok(Done(unknown_names.unwrap_or_default()));
        }
        let admin = session.admin().await?;
        let (content, unknown) = admin.render(TREES, folders, &settings).await?;
        let mut content = Content::clone(&content);
        use_live_hash(&admin, &mut content).await?;

        let progress = admin.install(Owner::Features, &content, &[]).await?;
        let notes: Vec<_> = [progress.note(), unknown_names].into_iter().flatten().collect();
        Halt::any_of([unknown, progress.halts, progress.deferred].concat())
            .map(|()| Done(notes.join("; ")))
    }

    async fn tear_down(&self, pass: &mut Pass<'_>) -> Outcome {
        let session = pass.kcp();
        if !session.inventory().await?.features.is_empty() {
            let progress =
                session.admin().await?.install(Owner::Features, &Content::default(), &[]).await?;
            Halt::any_of(progress.halts)?;
            session.record(|inventory| inventory.features.clear()).await?;
        }
        session.close_inventory().await.map(|()| Done::default())
    }
}

/// The folders of all features in list order, and a note on the names that mean nothing.
fn read(session: Session<'_>, features: &[Toggle]) -> Result<(Vec<Folder>, Option<String>), Halt> {
    let (mut folders, mut unknown) = (Vec::new(), Vec::new());
    for name in features.iter().map(|feature| feature.name.as_str()) {
        let tree = format!("{TREES}/{name}");
        let has_folder =
            (OBJECT_NAME.allows)(name) && session.flags().workspace_dir.join(&tree).is_dir();
        if has_folder || toggles::WITH_FOLDER.contains(&name) {
            folders.extend(session.read_tree(&tree)?);
        } else if !toggles::WITHOUT_FOLDER.contains(&name) {
            unknown.push(format!("{name:?}"));
        }
    }
    let note =
        (!unknown.is_empty()).then(|| format!("unknown features: {}", some_of(unknown, ", ")));
    Ok((folders, note))
}

/// An identity hash differs in each installation, yet the terminal's export has one written in.
async fn use_live_hash(admin: &Admin<'_>, content: &mut Content) -> Result<(), Halt> {
    let system = WorkspacePath::system();
    let exports =
        content.stages.iter_mut().flatten().filter(|it| it.address.kind == Kind::API_EXPORT.name());
    let claims =
        exports.filter_map(|it| it.body.pointer_mut("/spec/permissionClaims")?.as_array_mut());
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
