//! One pass over all Resources. Several Resources can name one release, so none is reconciled alone.

use std::collections::HashSet;
use std::sync::Arc;

use tracing::Instrument;

use super::restored::{MissingReleases, Recorded};
use super::targets::{Platforms, Targets};
use super::versions;
use crate::controllers::Context;
use crate::controllers::policy::WRITE_POLICY;
use crate::model::managers::RESOURCE_MANAGER;
use crate::object::{Kind, Peers};
use crate::runtime::cluster::Scope;
use crate::runtime::dispatcher::ObjectList;
use crate::runtime::{
    Applier, Blocked, Category, Chain, Done, Event, Frame, Mode, Outcome, PassResult, Subject,
    Work, Workers,
};

/// The label `controller` of the metrics.
pub(crate) const CONTROLLER: &str = "ResourceReconciler";

pub(crate) async fn run(context: Arc<Context>, workers: Workers) {
    // A pass starts when a Resource changes, or the releases of a PlatformMesh do.
    let signal = context.release_indexes.changed.clone();
    let applier =
        Applier::new(RESOURCE_MANAGER.into(), &WRITE_POLICY, context.fence.clone(), signal.clone());
    let reconciler = ResourceReconciler {
        frame: Frame::new(CONTROLLER, applier),
        // Most changes of a PlatformMesh are to its status, and are no reason for a pass.
        meshes: ObjectList::new(context.runtime.clone(), Kind::PLATFORM_MESH, Arc::default()),
        context,
        recorded: HashSet::new(),
        missing: MissingReleases::default(),
    };
    workers.run_alone(signal, reconciler).await;
}

/// Reconciles all Resources that name a release outside a platform.
struct ResourceReconciler {
    context: Arc<Context>,
    /// The frame writes no status, since OCM owns a Resource's status.
    frame: Frame<()>,
    meshes: ObjectList,
    /// The warnings of the latest pass, each by its Resource's UID and its message.
    recorded: HashSet<(String, String)>,
    missing: MissingReleases,
}

impl Work for ResourceReconciler {
    const CONTROLLER: &'static str = CONTROLLER;

    async fn pass(&mut self) -> PassResult {
        let Some(meshes) = self.meshes.read_or_retry(self.frame.applier.reader.signal()).await
        else {
            return PassResult { failed: true, wrote: false };
        };
        self.frame.applier.begin_pass(Mode::Write, Peers::new(Kind::PLATFORM_MESH, meshes));
        let mut chain = Chain::new(CONTROLLER, |_| true);
        chain
            .check("ResourceSubroutine", self.set_versions())
            .instrument(tracing::info_span!("resources"))
            .await;
        let conclusion = chain.conclude();
        // One pass covers every user's Resources, so one invalid Resource does not make the pass an error.
        PassResult { failed: conclusion.has(Category::Error), ..self.frame.end(&conclusion) }
    }
}

impl ResourceReconciler {
    async fn set_versions(&mut self) -> Outcome {
        let (context, applier) = (&self.context, &self.frame.applier);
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
            let written = match self
                .missing
                .may_belong_to_platform(context, applier, release, inputs)
                .await
            {
                Ok(true) => continue,
                Ok(false) => versions::apply(context, applier, release, inputs).await,
                Err(failure) => Err(failure.into()),
            };
            let Err(blocked) = written else { continue };
            let warning = Event::of_condition(blocked.category.reason().as_str(), &blocked.message);
            warnings.extend(inputs.first().map(|first| first.resource.clone()).zip(warning));
            blockers.push(blocked);
        }

        let earlier = std::mem::take(&mut self.recorded);
        for (resource, warning) in warnings {
            let id = (resource.uid.clone(), warning.message.clone());
            if !earlier.contains(&id) {
                let subject =
                    Subject { cluster: &context.runtime, kind: Kind::RESOURCE, live: &resource };
                applier.record_event_once(subject, &warning).await;
            }
            self.recorded.insert(id);
        }
        Blocked::any_of(blockers)?;
        Ok(Done::default())
    }
}
