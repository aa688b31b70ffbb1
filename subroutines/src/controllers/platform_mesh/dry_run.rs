//! Plans as the controller does, for a command: without watches, and without a write.

use platform_mesh_api::GuardedObject;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use platform_mesh_api::PlatformMesh;

use super::survey::{Survey, Surveyed, Unreadables};
use crate::controllers::Context;
use crate::controllers::policy::{CACHE_POLICY, WRITE_POLICY};
use crate::model::content::Revision;
use crate::model::profile::Blueprint;
use crate::model::proposal_cache::RenderCache;
use crate::model::propose::{Proposal, ProposalInput};
use crate::model::render::Resolutions;
use crate::model::resolved_input::ResolvedInput;
use crate::model::revision::{Decision, History, Plan, roll_back};
use crate::object::{Key, Kind, Live, ObjectRef, Peers};
use crate::runtime::cluster::{Cluster, Failure, Fault, Fence, Reader, Scope};
use crate::runtime::{Applier, Category, Mode};
use crate::settings::Settings;

/// Reads the clusters for one PlatformMesh.
pub struct DryRun {
    context: Context,
    applier: Applier,
    mesh: Key,
    /// The OCM Components that take the place of their namesakes on the cluster.
    pub tried_components: Vec<Arc<Live>>,
}

/// What the operator would make of an input.
pub struct DryRunProposal {
    pub proposal: Proposal,
    /// The objects that the input asks for and someone else owns, each with the reason.
    pub contested: BTreeMap<ObjectRef, String>,
    /// The reads that have failed. An object that could not be checked counts as free.
    pub unchecked: BTreeSet<String>,
    /// What OCM has resolved. `None` without a valid input.
    pub resolutions: Option<Resolutions>,
}

impl DryRun {
    /// `runtime` has the PlatformMesh, and `infra` has Flux or Argo CD.
    pub async fn new(
        runtime: Arc<Cluster>,
        infra: Arc<Cluster>,
        settings: Settings,
        mesh: Key,
    ) -> Self {
        let context = Context::on([runtime, infra.clone(), infra], settings, Fence::closed());
        let mut applier =
            context.applier(Kind::PLATFORM_MESH, &mesh, &WRITE_POLICY, Arc::default());
        applier.reader = Reader::without_watches(&CACHE_POLICY);
        // A user may have rights only in the PlatformMesh's namespace.
        let list = |namespace| {
            applier.reader.list(&context.runtime, Scope::all(Kind::PLATFORM_MESH), namespace)
        };
        let peers = match list(None).await {
            Err(_) => list(Some(mesh.namespace())).await,
            everywhere => everywhere,
        };
        applier.begin_pass(
            Mode::Observe,
            Peers::new(Kind::PLATFORM_MESH, peers.unwrap_or_default().into()),
        );
        Self {
            applier: context.confine(applier, mesh.namespace()),
            context,
            mesh,
            tried_components: Vec::new(),
        }
    }

    /// The Resources on the cluster that give the platform its versions.
    pub async fn resources(&self, blueprint: &Blueprint) -> Result<Vec<Arc<Live>>, Failure> {
        match self.survey().resources(blueprint).await {
            Err(Failure { fault: Fault::NotInstalled, .. }) => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// Plans on every version that the input's Resources have. The controller gets to the same versions after
    /// the settle time. Only a rollback can do without an `input`. `kept` comes from the status.
    pub async fn propose(
        &self,
        mesh: &PlatformMesh,
        input: Option<(&Arc<Blueprint>, &[Arc<Live>])>,
        (in_force, history): (Option<&Revision>, &History),
        kept: &[GuardedObject],
    ) -> Result<DryRunProposal, String> {
        let (survey, mut contested, mut resolutions) = (self.survey(), BTreeMap::new(), None);
        if let Some((blueprint, resources)) = input {
            for resource in blueprint.resources() {
                let blocked = survey.resource_to_write(resource).await.err();
                let objection = blocked.filter(|blocked| blocked.category == Category::Contested);
                contested
                    .extend(objection.map(|blocked| (resource.target().clone(), blocked.message)));
            }
            let keys = contested.keys().map(|resource| &resource.key).collect();
            let mut found = survey.resolutions(blueprint, resources, &keys).await;
            if let Some(tried) =
                self.tried_components.iter().find(|it| Some(&it.key) == blueprint.ocm_component())
            {
                found = found.with_platform(Some(tried));
            }
            resolutions = Some(found);
        }
        let resolved = input.zip(resolutions.as_ref());
        let resolved = resolved
            .map(|((blueprint, _), found)| ResolvedInput::latest(blueprint, found, in_force));
        let input = ProposalInput {
            mesh,
            resolved: resolved.as_ref(),
            in_force,
            history,
            flags: &self.context.settings.kcp,
        };
        let surveyed =
            survey.propose(input, Unreadables::AssumeFree, &mut RenderCache::default()).await;
        let Surveyed { proposal, existing, unreadable } =
            surveyed.map_err(|blocked| blocked.message)?;
        let proposal = proposal.or_deleting(kept, input);
        contested.extend(existing.contested);
        let refused = self.applier.reader.refused_searches();
        let unchecked = unreadable.into_iter().map(|(_, failure)| failure).chain(refused);
        Ok(DryRunProposal {
            proposal,
            contested,
            unchecked: unchecked.map(|failure| failure.to_string()).collect(),
            resolutions,
        })
    }

    /// The change from `in_force` back to `target`, and what the operator would do about it.
    pub async fn roll_back(
        &self,
        target: &Revision,
        in_force: &Revision,
        mesh: &PlatformMesh,
    ) -> (Plan, Decision) {
        let with =
            |guarded| roll_back(target, Some(in_force), mesh, &self.context.settings.kcp, guarded);
        let nothing = BTreeMap::new();
        let lost = self.survey().lost_in(&with(&nothing).0, Some(in_force), None).await;
        with(
            &lost
                .into_iter()
                .map(|(release, found)| (release, found.unwrap_or_default()))
                .collect(),
        )
    }

    fn survey(&self) -> Survey<'_> {
        Survey::new(&self.context, &self.applier, &self.mesh)
    }
}
