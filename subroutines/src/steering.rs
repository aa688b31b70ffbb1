//! Users' own Resources: sources for their charts, and versions in their releases.
//!
//! One that aims at a PlatformMesh's release is an input of that PlatformMesh's chain instead, so
//! that no release has two writers.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use platform_mesh_api::Reason;
use serde_json::Value;

use crate::apply::{Applier, Halt, Mode, Notice, Peers};
use crate::chain::{Context, count_subroutine};
use crate::cluster::{Retry, Scope};
use crate::digest::Digest;
use crate::object::{Key, Kind, Live, ObjectRef, RESOURCE_MANAGER};
use crate::ocm::{Artifact, Pin, Role};
use crate::profile::{Aim, Directory, Technology};
use crate::render::{argo, flux, images};
use crate::yaml;

/// Reconciles all Resources that steer something outside a platform.
pub struct Steering {
    context: Arc<Context>,
    applier: Applier,
    /// The notices that stand, by the Resource's UID.
    said: HashSet<(String, String)>,
    retry: Retry,
}

/// A Resource that steers a release, with its result if it has one.
struct Input {
    resource: Arc<Live>,
    role: Role,
    pin: Option<Arc<Pin>>,
    /// It had a result, and OCM is looking for another or has failed to.
    is_in_doubt: bool,
}

#[derive(Default)]
struct Survey {
    releases: BTreeMap<ObjectRef, Vec<Input>>,
    notices: Vec<(Arc<Live>, Notice)>,
}

impl Steering {
    /// It is woken through the context's signal.
    pub fn new(context: Arc<Context>) -> Self {
        let applier =
            Applier::new(RESOURCE_MANAGER.into(), context.fence.clone(), context.steering.clone());
        Self { context, applier, said: HashSet::new(), retry: Retry::quick() }
    }

    /// Runs one pass, given every PlatformMesh. Returns whether something failed.
    pub async fn reconcile(&mut self, meshes: Arc<[Arc<Live>]>) -> bool {
        let started = Instant::now();
        self.applier.begin_pass(Mode::Write, Peers(meshes));
        let reason = self.steer_all().await.map_or_else(|halt| halt.reason, |()| Reason::Complete);
        self.applier.take_journal();
        self.applier.reader.end_pass();
        count_subroutine(reason, started.elapsed());
        match reason {
            Reason::Error => {
                self.context.steering.wake_at(Instant::now() + self.retry.next_delay())
            }
            _ => self.retry = Retry::quick(),
        }
        reason == Reason::Error
    }

    async fn steer_all(&mut self) -> Result<(), Halt> {
        let runtime = &self.context.runtime;
        let resources = self.applier.reader.list(runtime, Scope::all(Kind::RESOURCE), None).await?;
        let Survey { releases, mut notices } = self.survey(resources);

        let mut halts = Vec::new();
        for (release, inputs) in &releases {
            let Err(halt) = self.steer(release, inputs).await else { continue };
            if matches!(halt.reason, Reason::Error | Reason::Contested | Reason::InvalidInput) {
                let notice = Notice::warning(halt.reason.as_str(), &halt.message);
                notices.extend(inputs.first().map(|input| (input.resource.clone(), notice)));
            }
            halts.push(halt);
        }

        let earlier = std::mem::take(&mut self.said);
        for (resource, notice) in notices {
            let said = (resource.uid.clone(), notice.message.clone());
            if !earlier.contains(&said) {
                self.applier.announce_once(runtime, Kind::RESOURCE, &resource, &notice).await;
            }
            self.said.insert(said);
        }
        Halt::any_of(halts)
    }

    fn survey(&self, resources: Vec<Arc<Live>>) -> Survey {
        let directories = self.context.directories.lock().clone();
        let meshes = self.applier.peers().0.iter().filter(|mesh| self.context.handles(mesh));
        let mut beside = BTreeMap::<&str, Vec<Option<&Directory>>>::new();
        for mesh in meshes {
            beside
                .entry(mesh.key.namespace())
                .or_default()
                .push(directories.get(&mesh.key).map(|d| &**d));
        }

        let mut survey = Survey::default();
        for resource in resources.into_iter().filter(|resource| !resource.deleting) {
            let near = beside.get(resource.key.namespace()).map_or(&[][..], Vec::as_slice);
            let maker =
                near.iter().flatten().find(|directory| directory.has_resource(&resource.key));
            let is_users = !resource.is_from_a_profile() && self.context.handles(&resource);
            // Until a PlatformMesh's profile is known, so is nothing about what lies beside it.
            if near.iter().any(Option::is_none)
                || maker.map_or(!is_users, |maker| maker.is_suspended)
            {
                continue;
            }
            let empty = Directory::empty(resource.key.namespace());
            let directory =
                maker.or_else(|| near.iter().flatten().next()).copied().unwrap_or(&empty);
            let is_platform =
                |role: &Role| directories.values().any(|d| d.aim(&resource.key, role).is_platform);
            match self.input(&resource, directory, maker.is_some(), &is_platform) {
                Ok(Some((release, input))) => {
                    survey.releases.entry(release).or_default().push(input)
                }
                Ok(None) => {}
                Err(notice) => survey.notices.push((resource, notice)),
            }
        }
        survey
    }

    fn input(
        &self,
        resource: &Arc<Live>,
        directory: &Directory,
        is_profiles: bool,
        is_platform: &dyn Fn(&Role) -> bool,
    ) -> Result<Option<(ObjectRef, Input)>, Notice> {
        let view = resource.as_resource();
        let role = view
            .role
            .as_ref()
            .map_err(|why| Notice::warning(Reason::InvalidInput.as_str(), *why))?;
        let Some(role) = role else { return Ok(None) };
        let aim = directory.aim(&resource.key, role);
        let Aim { release, technology, .. } = &aim;
        let Some(need) = role.need(*technology).filter(|_| !(is_profiles && aim.is_platform))
        else {
            return Ok(None);
        };

        if !aim.is_near && !self.context.settings.allow_cross_namespace_resources {
            let message = format!(
                "it aims at {release} in another namespace, which needs --allow-cross-namespace-resources"
            );
            return Err(Notice::warning("Refused", message));
        }
        if is_platform(role) {
            return match role {
                Role::Image(_) => Ok(None),
                Role::Chart { .. } => Err(Notice::warning(
                    "Refused",
                    format!("the chart of {release} comes from the profile"),
                )),
            };
        }
        let answer = view.answer(need);
        let is_in_doubt = answer.as_ref().is_err_and(|unresolved| unresolved.was_resolved);
        let kind =
            if *technology == Technology::Argo { Kind::APPLICATION } else { Kind::HELM_RELEASE };
        Ok(Some((
            ObjectRef { kind, key: aim.release },
            Input { resource: resource.clone(), role: role.clone(), pin: answer.ok(), is_in_doubt },
        )))
    }

    async fn steer(&self, release: &ObjectRef, inputs: &[Input]) -> Result<(), Halt> {
        let infra = &self.context.infra;
        let mut charts = inputs.iter().filter(|input| matches!(input.role, Role::Chart { .. }));
        let chart = charts.next();
        if let Some((first, second)) = chart.zip(charts.next()) {
            let (first, second): (&Key, &Key) = (&first.resource.key, &second.resource.key);
            return Err(Halt::invalid(format!(
                "Resources {first} and {second} both give the chart of {release}"
            )));
        }
        // A new chart must not meet its old image.
        if inputs.iter().any(|input| input.is_in_doubt) {
            return Ok(());
        }
        let chart = chart.and_then(|chart| Some(&chart.pin.as_ref()?.artifact));
        let source = chart
            .filter(|_| release.kind == Kind::HELM_RELEASE)
            .and_then(|c| flux::source(&release.key, c));
        if let Some(source) = &source {
            self.applier.apply(infra, source).await?;
        }

        let only_makes_source =
            source.is_some() && inputs.len() == 1 && !matches!(chart, Some(Artifact::Helm { .. }));
        if only_makes_source || inputs.iter().all(|input| input.pin.is_none()) {
            return Ok(());
        }
        // Also one whose removal from the profile waits, or whose PlatformMesh is gone.
        if self
            .applier
            .reader
            .get(infra, release)
            .await?
            .is_some_and(|live| live.is_from_a_profile())
        {
            return Ok(());
        }
        let wish =
            Digest::of_parts(inputs.iter().map(|input| format!("{:?}", (&input.role, &input.pin))));
        let edit = |object: &mut Value| match release.kind {
            Kind::APPLICATION => edit_application(&mut object["spec"]["source"], chart, inputs),
            _ => edit_helm_release(&mut object["spec"], chart, inputs),
        };
        self.applier.edit(infra, release, wish, &edit).await.map(drop)
    }
}

fn inject_images(values: &mut Value, inputs: &[Input]) {
    for input in inputs {
        if let (Role::Image(image), Some(pin)) = (&input.role, &input.pin) {
            images::inject(values, image, &pin.artifact);
        }
    }
}

fn edit_helm_release(spec: &mut Value, chart: Option<&Artifact>, inputs: &[Input]) {
    let mut values = spec["values"].clone();
    inject_images(&mut values, inputs);
    if values.is_object() {
        spec["values"] = values;
    }
    if let (Some(Artifact::Helm { version, .. }), Some(template)) =
        (chart, spec.pointer_mut("/chart/spec"))
    {
        template["version"] = version.as_str().into();
    }
    // It must not start on some of its versions.
    if inputs.iter().any(|input| input.role.unsuspends())
        && inputs.iter().all(|input| input.pin.is_some())
    {
        spec["suspend"] = false.into();
    }
}

fn edit_application(source: &mut Value, chart: Option<&Artifact>, inputs: &[Input]) {
    // One with several sources has no `source`, and is left alone.
    if !source.is_object() {
        return;
    }
    chart.inspect(|chart| argo::point_at(source, chart));
    // Argo CD ignores `values` beside `valuesObject`.
    if let Some(values) = source.pointer_mut("/helm/valuesObject").filter(|it| it.is_object()) {
        return inject_images(values, inputs);
    }
    // Values that cannot be read must not be replaced.
    let Ok(before) = yaml::parse(source["helm"]["values"].as_str().unwrap_or_default()) else {
        return;
    };
    let mut values = before.clone();
    inject_images(&mut values, inputs);
    if values != before {
        source["helm"]["values"] = yaml::to_string(&values).into();
    }
}
