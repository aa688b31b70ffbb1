//! One pass over all Resources. Several can name one release, so none is reconciled alone.

use std::collections::HashSet;
use std::sync::Arc;

use platform_mesh_api::Reason;
use tracing::Instrument;

use super::restored::{MissingReleases, Recorded};
use super::targets::{Platforms, Targets};
use super::versions;
use crate::controllers::Context;
use crate::controllers::policy::WRITE_POLICY;
use crate::model::managers::RESOURCE_MANAGER;
use crate::object::{Kind, Live, Peers};
use crate::runtime::apply::{Applier, Event, Mode};
use crate::runtime::chain::{Chain, Done, Outcome};
use crate::runtime::cluster::{Retry, Scope};
use crate::runtime::dispatcher::ObjectList;
use crate::runtime::worker::{PassResult, Work};
use crate::runtime::{Blocked, Workers};

/// The label `controller` of the metrics.
pub(crate) const CONTROLLER: &str = "ResourceReconciler";

pub(crate) async fn run(context: Arc<Context>, workers: Workers) {
    let signal = context.release_indexes.changed.clone();
    workers.run_alone(signal, ResourceReconciler::new(context)).await;
}

/// Reconciles all Resources that name a release outside a platform.
pub struct ResourceReconciler {
    context: Arc<Context>,
    applier: Applier,
    meshes: ObjectList,
    /// The warnings of the latest pass, each by its Resource's UID and its message.
    recorded: HashSet<(String, String)>,
    missing: MissingReleases,
    retry: Retry,
}

impl Work for ResourceReconciler {
    const CONTROLLER: &'static str = CONTROLLER;

    async fn pass(&mut self) -> PassResult {
        let failed = match self.meshes.read_or_retry(self.applier.reader.signal()).await {
            Some(all) => self.reconcile(all).instrument(tracing::info_span!("resources")).await,
            None => true,
        };
        PassResult { failed, wrote: false }
    }
}

impl ResourceReconciler {
    /// Its passes start when a Resource changes, or the releases of a PlatformMesh do.
    pub fn new(context: Arc<Context>) -> Self {
        let (fence, signal) = (context.fence.clone(), context.release_indexes.changed.clone());
        let applier = Applier::new(RESOURCE_MANAGER.into(), &WRITE_POLICY, fence, signal);
        // Most changes of a PlatformMesh are to its status, and are no reason for a pass.
        let meshes = ObjectList::new(context.runtime.clone(), Kind::PLATFORM_MESH, Arc::default());
        Self {
            context,
            applier,
            meshes,
            recorded: HashSet::new(),
            missing: MissingReleases::default(),
            retry: Retry::quick(),
        }
    }

    /// Runs one pass, given every PlatformMesh. Returns whether something failed.
    pub async fn reconcile(&mut self, meshes: Arc<[Arc<Live>]>) -> bool {
        self.applier.begin_pass(Mode::Write, Peers::new(Kind::PLATFORM_MESH, meshes));
        let mut chain = Chain::new(CONTROLLER, |_| true);
        chain.run("ResourceSubroutine", Ok(self.set_versions())).await;
        self.applier.take_journal();
        self.applier.reader.end_pass();

        let mut blockers = chain.into_outcomes().into_iter().filter_map(|(_, it)| it.err());
        let failed = blockers.any(|blocked| blocked.reason == Reason::Error);
        self.retry.after_pass(failed, self.applier.reader.signal());
        failed
    }

    async fn set_versions(&mut self) -> Outcome {
        let (context, applier) = (&self.context, &self.applier);
        let resources =
            applier.reader.list(&context.runtime, Scope::all(Kind::RESOURCE), None).await?;
        let meshes = applier.peers().all().iter().filter(|mesh| context.handles(mesh));
        let platforms = Platforms::new(
            meshes.map(|mesh| &mesh.key),
            context.release_indexes.all(),
            context.settings.tenancy.clone(),
        );
        let Targets { mut releases, mut warnings } =
            platforms.targets(resources, &context.settings);
        let recorded = Recorded::read(context, applier, releases.values().flatten()).await?;
        releases.retain(|release, inputs| {
            inputs.retain(|input| !recorded.has(input, release));
            !inputs.is_empty()
        });
        self.missing.retain(|release| releases.contains_key(release));

        let mut blockers = Vec::new();
        for (release, inputs) in &releases {
            let written =
                match self.missing.may_be_a_platforms(context, applier, release, inputs).await {
                    Ok(true) => continue,
                    Ok(false) => versions::apply(context, applier, release, inputs).await,
                    Err(failure) => Err(failure.into()),
                };
            let Err(blocked) = written else { continue };
            if matches!(blocked.reason, Reason::Error | Reason::Contested | Reason::InvalidInput)
                && let Some(first) = inputs.first()
            {
                let warning = Event::warning(blocked.reason.as_str(), &blocked.message);
                warnings.push((first.resource.clone(), warning));
            }
            blockers.push(blocked);
        }

        let earlier = std::mem::take(&mut self.recorded);
        for (resource, warning) in warnings {
            let id = (resource.uid.clone(), warning.message.clone());
            if !earlier.contains(&id) {
                applier
                    .record_event_once(&context.runtime, Kind::RESOURCE, &resource, &warning)
                    .await;
            }
            self.recorded.insert(id);
        }
        Blocked::any_of(blockers)?;
        Ok(Done::default())
    }
}
