//! Rendering one release before and after a plan, as often as it takes to tell what is random and what is secret.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use platform_mesh_subroutines::model::revision::{
    ReleaseChange, Succession, WorkloadCluster, WrittenRelease,
};
use platform_mesh_subroutines::object::{Key, ObjectRef};
use platform_mesh_subroutines::runtime::cluster::Cluster;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::chart::TemplateHabits;
use super::helm::{HelmRun, role_of};
use super::inputs::{ReleaseInputs, UnreadReference, ValueFiles};
use super::programs::Previewed;
use super::recipe::{Recipe, RenderingTool, SourceLocation};
use super::server::{Capabilities, WorkloadServer, group_and_version, is_namespaced};
use super::sources::SourceCache;
use super::substitute;
use crate::view::Hiding;
use crate::view::manifests::{
    ComponentChange, CrdPolicy, NotPreviewed, ObjectChange, ObjectId, ObjectRole, RenderedSide,
    Rendering,
};

/// After this long, a chart that reads the clock renders another time.
const CLOCK_TICK: Duration = Duration::from_secs(1);

pub(crate) struct ManifestSettings {
    pub clusters: Option<Clusters>,
    /// What charts are told where no cluster can be asked.
    pub capabilities: Capabilities,
    /// Before the plan, and after it.
    pub files: (ValueFiles, ValueFiles),
    /// The ConfigMaps and Secrets whose data the files change.
    pub edited: Vec<ObjectRef>,
    pub reads_secrets: bool,
    pub hiding: Hiding,
}

pub(crate) struct Clusters {
    /// The cluster with the PlatformMesh.
    pub runtime: Arc<Cluster>,
    /// The cluster with Flux or Argo CD.
    pub infra: Arc<Cluster>,
    /// The name of the Secret with which Flux reaches the runtime cluster.
    pub runtime_secret: Option<String>,
}

pub(super) struct ReleaseRenderer {
    settings: ManifestSettings,
    sources: SourceCache,
    runtime: OnceCell<Result<WorkloadServer, String>>,
    infra: OnceCell<Result<WorkloadServer, String>>,
}

/// A release with all that its renderings need.
struct Prepared<'a> {
    written: &'a WrittenRelease,
    recipe: Recipe,
    inputs: ReleaseInputs,
    content: SourceContent,
    habits: TemplateHabits,
    server: Result<&'a WorkloadServer, Option<&'a str>>,
    is_upgrade: bool,
}

enum SourceContent {
    Chart(PathBuf),
    /// A checkout, and a folder in it.
    Manifests(PathBuf, PathBuf),
}

impl ReleaseRenderer {
    pub fn new(settings: ManifestSettings) -> std::io::Result<Self> {
        Ok(Self {
            settings,
            sources: SourceCache::new()?,
            runtime: OnceCell::new(),
            infra: OnceCell::new(),
        })
    }

    /// The server with the release's workloads. The error says why there is none, unless the plan has no cluster.
    pub async fn server_of(
        &self,
        release: &WrittenRelease,
    ) -> Result<&WorkloadServer, Option<&str>> {
        let Clusters { runtime, infra, runtime_secret } =
            self.settings.clusters.as_ref().ok_or(None)?;
        let (slot, cluster) = match &release.cluster {
            WorkloadCluster::Own => (&self.infra, infra),
            WorkloadCluster::Kubeconfig(secret) if runtime_secret.as_ref() == Some(secret) => {
                (&self.runtime, runtime)
            }
            _ => return Err(Some("only Flux or Argo CD can reach the release's cluster")),
        };
        let server = slot
            .get_or_init(async || Box::pin(WorkloadServer::discover(&cluster.client())).await)
            .await;
        server.as_ref().map_err(|why| Some(why.as_str()))
    }

    pub async fn fetch_ahead(&self, releases: &[ReleaseChange]) {
        let sides = releases.iter().flat_map(|release| release.before.iter().chain(&release.after));
        self.sources
            .fetch_ahead(&Vec::from_iter(sides.filter_map(|side| Recipe::of(side, false).ok())))
            .await;
    }

    pub async fn change_of(&self, release: &mut ReleaseChange) -> Previewed<ComponentChange> {
        let change = self.compare(release).await.map_err(NotPreviewed::shortened)?;
        if let Some((clusters, before)) =
            self.settings.clusters.as_ref().zip(release.before.as_ref())
            && change.objects.iter().any(ObjectChange::is_removal)
            && let Ok(Some(live)) = clusters.infra.get_uncached(before.release.target()).await
        {
            release.note_claim_owners(&live);
        }
        Ok(change)
    }

    async fn compare(&self, release: &ReleaseChange) -> Previewed<ComponentChange> {
        let before =
            release.before.as_ref().filter(|_| release.succession != Succession::LeftRunning);
        let goes_on = before.is_some() && release.succession == Succession::Upgrade;
        let (old_files, new_files) = &self.settings.files;
        let side = async |written: Option<_>, files, is_upgrade| {
            let Some(written) = written else { return Ok(None) };
            let mut prepared = self.prepare(written, files, is_upgrade).await?;
            let rendered = self.render_first(&mut prepared).await?;
            Previewed::Ok(Some((prepared, rendered)))
        };
        let (old, new) = tokio::join!(
            Box::pin(side(before, old_files, true)),
            Box::pin(side(release.after.as_ref(), new_files, goes_on))
        );
        let (new, mut new_side) =
            new?.map_or((None, RenderedSide::default()), |(it, side)| (Some(it), side));
        // The plan may well be the fix for a release that does not render.
        let old = old
            .map_err(|why| NotPreviewed { is_risk: false, ..why.about("as the release is now") })?;
        let (old, mut old_side) =
            old.map_or((None, RenderedSide::default()), |(it, side)| (Some(it), side));

        if let Some(new) = &new {
            new_side.repeated = self.repeat(new).await?;
            let drops_objects =
                old_side.objects.keys().any(|id| !new_side.objects.contains_key(id));
            if let Some(old) = old.as_ref().filter(|_| drops_objects || new_side.is_unsteady()) {
                old_side.repeated = self.repeat(old).await?;
            }
        }
        [&mut old_side, &mut new_side].into_iter().for_each(RenderedSide::steady_the_names);
        let crds = new.as_ref().map_or(CrdPolicy::Skip, |new| new.recipe.helm.crds);
        let mut change = ComponentChange::between(&old_side, &new_side, !goes_on, crds);
        change.caveats.extend(old.iter().chain(&new).flat_map(Prepared::caveats));
        if release.after.as_ref().is_some_and(|it| it.spec["suspend"] == true) {
            change.caveats.insert("The release is suspended, so these changes wait.".into());
        }

        let unread = old.iter().chain(&new).flat_map(|side| &side.inputs.unread);
        change.lacks_values = unread.clone().next().is_some();
        let has_other_references = old
            .as_ref()
            .zip(new.as_ref())
            .is_some_and(|(old, new)| old.inputs.unread != new.inputs.unread);
        let is_the_change = |it: &&UnreadReference| {
            self.settings.edited.contains(&it.object) || has_other_references
        };
        match unread.clone().find(is_the_change).filter(|_| change.objects.is_empty()) {
            Some(UnreadReference { why, .. }) => {
                Err(NotPreviewed::because(format!("values change that the preview lacks. {why}")))
            }
            None => Ok(change),
        }
    }

    async fn prepare<'a>(
        &'a self,
        written: &'a WrittenRelease,
        files: &ValueFiles,
        is_upgrade: bool,
    ) -> Previewed<Prepared<'a>> {
        let recipe = Recipe::of(written, is_upgrade)?;
        let (home, cluster) = (
            written.release.target().key.namespace(),
            self.settings.clusters.as_ref().map(|it| &it.infra),
        );
        let content = async {
            if recipe.tool != RenderingTool::FluxHelm
                && matches!(recipe.location, SourceLocation::Git { .. })
            {
                let (root, folder) = self.sources.folder_in_git(&recipe).await?;
                if matches!(recipe.tool, RenderingTool::FluxKustomize { .. })
                    || !folder.join("Chart.yaml").exists()
                {
                    return Ok(SourceContent::Manifests(root, folder));
                }
            }
            self.sources.chart(&recipe).await.map(SourceContent::Chart)
        };
        let (content, inputs, server) = tokio::join!(
            Box::pin(content),
            ReleaseInputs::of(&recipe, home, (files, cluster), self.settings.reads_secrets),
            self.server_of(written)
        );
        let (content, mut inputs) = (content?, inputs?);
        let habits = match &content {
            SourceContent::Chart(chart) => {
                inputs.scramble_keys_unknown_to(chart);
                TemplateHabits::of(chart, &inputs.values)
            }
            SourceContent::Manifests(..) => TemplateHabits::default(),
        };
        // Argo CD renders every chart as for an install.
        let is_upgrade = is_upgrade && recipe.tool == RenderingTool::FluxHelm;
        Ok(Prepared { written, recipe, inputs, content, habits, server, is_upgrade })
    }

    /// The rendering, with what tells its secrets. No cause quotes a secret.
    async fn render_first(&self, release: &mut Prepared<'_>) -> Previewed<RenderedSide> {
        let mut objects = self.render(release, &release.inputs.values).await;
        // Many charts refuse an upgrade for which `lookup` finds no password.
        if objects.is_err() && release.habits.looks_up && std::mem::take(&mut release.is_upgrade) {
            objects = self.render(release, &release.inputs.values).await;
        }
        let scrambled = match &release.inputs.scrambled {
            Some(values) => Some(self.render(release, values).await),
            None => None,
        };
        let hidden_texts = self.settings.hiding.hidden_texts(&release.inputs.values);
        let why = match (objects, scrambled.transpose()) {
            (Ok(objects), Ok(scrambled)) => {
                return Ok(RenderedSide { objects, repeated: None, scrambled, hidden_texts });
            }
            (Ok(_), Err(_)) => {
                let cause = "what comes from a Secret cannot be told apart, because the release does not render with other values in its place";
                return Err(NotPreviewed::because(cause));
            }
            (Err(why), Ok(None)) => why,
            (Err(why), Err(other)) if other == why => why,
            (Err(why), _) => NotPreviewed {
                cause: "the release does not render, and the error may quote a Secret".into(),
                ..why
            },
        };
        let cause = Hiding::without(&why.cause, &hidden_texts);
        Err(match release.inputs.unread.first() {
            Some(UnreadReference { why: unread, .. }) if why.is_risk => {
                NotPreviewed::because(format!("{unread} Then {cause}"))
            }
            _ if why.is_risk
                && release.habits.looks_up
                && release.recipe.tool == RenderingTool::FluxHelm =>
            {
                NotPreviewed::broken(format!("{cause} (`lookup` finds nothing in a preview)"))
            }
            _ => NotPreviewed { cause, ..why },
        })
    }

    async fn repeat(&self, release: &Prepared<'_>) -> Previewed<Option<Rendering>> {
        if !release.habits.is_unsteady() {
            return Ok(None);
        }
        if release.habits.reads_the_clock {
            tokio::time::sleep(CLOCK_TICK).await;
        }
        let repeated = self.render(release, &release.inputs.values).await;
        repeated
            .map(Some)
            .map_err(|_| NotPreviewed::because("the chart has rendered once, and then failed"))
    }

    async fn render(&self, release: &Prepared<'_>, values: &Value) -> Previewed<Rendering> {
        let (recipe, server) = (&release.recipe, release.server.ok());
        let objects = match &release.content {
            SourceContent::Chart(chart) => {
                let capabilities =
                    server.map_or(&self.settings.capabilities, |server| &server.capabilities);
                let run = HelmRun { recipe, chart, capabilities, is_upgrade: release.is_upgrade };
                Box::pin(self.sources.helm_template(&run, values)).await?
            }
            SourceContent::Manifests(root, folder) => {
                let finish = |object: Value| match recipe.tool {
                    RenderingTool::FluxKustomize { substitutes: true } => {
                        Ok((ObjectRole::Applied, substitute::in_object(object, values)?))
                    }
                    RenderingTool::FluxKustomize { .. } => Ok((ObjectRole::Applied, object)),
                    _ => Ok((role_of(&object), object)),
                };
                let objects = Box::pin(self.sources.manifests_in((root, folder), recipe)).await?;
                objects.into_iter().map(finish).collect::<Previewed<_>>()?
            }
        };
        let mut rendering = Rendering::new();
        for (role, mut object) in objects {
            let id = identify(role, &object, &recipe.namespace, server)?;
            if role != ObjectRole::CrdFolder {
                let marks = release.written.guard_annotations((&id.group, &id.kind), &object);
                add_metadata(&mut object, "annotations", marks);
            }
            add_metadata(&mut object, "annotations", &recipe.metadata.annotations);
            add_metadata(&mut object, "labels", &recipe.metadata.labels);
            let is_repeated = rendering.insert(id.clone(), object).is_some();
            if is_repeated && role == ObjectRole::Applied && recipe.tool == RenderingTool::FluxHelm
            {
                return Err(NotPreviewed::broken(format!(
                    "the chart has {id} twice, which Flux refuses"
                )));
            }
        }
        Ok(rendering)
    }
}

impl Prepared<'_> {
    fn caveats(&self) -> BTreeSet<String> {
        let is_flux = self.recipe.tool == RenderingTool::FluxHelm;
        let of_the_chart = [
            (self.habits.looks_up, "The chart may use `lookup`, which finds nothing in a preview."),
            (
                self.habits.reads_the_revision,
                "The chart may use the release's revision, which is always 1 in a preview.",
            ),
        ];
        let of_the_chart = of_the_chart
            .into_iter()
            .filter(|(applies, _)| *applies && is_flux)
            .map(|(_, text)| text.into());
        let of_the_server = self.server.err().flatten().map(|why| format!("There was no dry run, and the chart got Helm's default capabilities, because {why}."));
        self.inputs
            .unread
            .iter()
            .map(|unread| unread.why.clone())
            .chain(of_the_chart)
            .chain(of_the_server)
            .collect()
    }
}

fn identify(
    role: ObjectRole,
    object: &Value,
    home: &str,
    server: Option<&WorkloadServer>,
) -> Previewed<ObjectId> {
    let text = |key: &str| object["metadata"][key].as_str().filter(|text| !text.is_empty());
    let name = text("name").or(text("generateName").filter(|_| role == ObjectRole::Hook));
    let (Some(kind), Some(name)) = (object["kind"].as_str(), name) else {
        return Err(NotPreviewed::broken("a rendered object lacks its kind or its name"));
    };
    let namespace =
        if is_namespaced(object, server) { text("namespace").unwrap_or(home) } else { "" };
    Ok(ObjectId {
        role,
        kind: kind.into(),
        group: group_and_version(object).0.into(),
        key: Key::new(namespace, name),
    })
}

/// The object's `metadata` is a map, since it has a name.
fn add_metadata(
    object: &mut Value,
    field: &str,
    entries: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) {
    for (key, value) in entries {
        let map = &mut object["metadata"][field];
        if !map.is_object() {
            *map = json!({});
        }
        map[key.as_ref()] = value.as_ref().into();
    }
}
