//! `plan`: shows what an input would change, and changes nothing of the platform.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use itertools::Itertools;
use platform_mesh_subroutines::model::revision::Decision;
use platform_mesh_subroutines::object::{Key, Kind};

use super::cluster::Api;
use super::edit::was_set_by_hand;
use super::input::{Document, FileFlags, Files, config_maps};
use super::module::{self, ChosenModule};
use super::plan_manifests::ManifestFlags;
use super::plan_view::{OTHER_PLAN, PlanView};
use super::preview::{Preview, PreviewFlags};
use super::show::{PlanFormat, remark};
use super::{Ending, examples};

#[derive(Args)]
#[command(after_help = format!("Exits 0 for no change, 2 for changes, 3 for a risk that --fail-on names, and 1 for an error or a change that is forbidden.\n\n{}", examples(&[
    ("See the plan that waits", "plan"),
    ("See what a commit would change, and get the id to add to it", "plan -f platform/"),
    ("Write a comment for a pull request", "plan -f platform/ -o markdown"),
    ("Check a pull request without a cluster", "plan --base main/platform/ -f platform/ --fail-on data,chart"),
    ("See OpenTofu's plan for a Module", "plan module/database"),
])))]
pub(crate) struct PlanCommand {
    /// The PlatformMesh if there are several, or module/NAME
    name: Option<String>,
    #[command(flatten)]
    files: FileFlags,
    /// Compare the files of -f with these, and use no cluster. Both need their versions, as a lock has them
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "paths")]
    base: Vec<PathBuf>,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: PlanFormat,
    /// In Markdown and HTML, also show free text, such as scripts and configuration files
    #[arg(long)]
    show_text: bool,
    #[command(flatten)]
    flags: PreviewFlags,
    #[command(flatten)]
    manifests: ManifestFlags,
}

impl PlanCommand {
    pub async fn run(self) -> Result<Ending> {
        self.manifests.check()?;
        let hiding = match self.output {
            PlanFormat::Markdown | PlanFormat::Html if !self.show_text => {
                self.flags.diff.hiding().and_free_text()
            }
            _ => self.flags.diff.hiding(),
        };
        if let Some(module) = module::name_in(self.name.as_deref()) {
            ensure!(
                self.files.paths.is_empty(),
                "-f is not for a Module, whose plan only a Job can make"
            );
            ensure!(
                !self.manifests.has_gate(),
                "--fail-on is not for a Module, which has no manifests"
            );
            return ChosenModule::open(&self.flags.cluster, module)
                .await?
                .plan(self.output, hiding)
                .await;
        }
        let cluster =
            if self.base.is_empty() { Some(self.flags.cluster.connect().await?) } else { None };
        let (preview, base, files) = match &cluster {
            Some(cluster) => {
                let (preview, files) = Box::pin(self.against_the_cluster(cluster)).await?;
                (preview, Files::default(), files)
            }
            None => self.against_the_base()?,
        };
        for impact in preview.plan.impacts.iter().filter(|impact| !impact.dependants.is_empty()) {
            let names = impact.dependants.iter().map(Key::name).join(", ");
            remark(&format!(
                "warning: {} is removed, and is a dependency of {names}",
                impact.object.key
            ));
        }

        let manifests =
            self.manifests.render(&preview, cluster.as_ref(), (&base, &files), hiding).await?;
        let view = PlanView::new(&preview, hiding).with_manifests(manifests.as_ref());
        self.output.print(|| view.page(), || view.report(), || view.data())?;
        ensure!(
            !matches!(preview.decision, Decision::Forbid { .. }),
            "`removal: Forbid` rules this change out"
        );
        Ok(match &manifests {
            Some(rendered) if self.manifests.stops(rendered, view.has_gaps()) => Ending::Stopped,
            _ if view.has_news() => Ending::Pending,
            _ => Ending::Done,
        })
    }

    async fn against_the_cluster(&self, cluster: &Api) -> Result<(Preview, Files)> {
        let (name, namespace) = (self.name.as_deref(), self.flags.cluster.namespace.as_deref());
        let mut files = self.files.read(namespace, &cluster.default_namespace())?;
        let is_live = self.files.paths.is_empty();
        let mut mesh = match files.platform_mesh(name, namespace)? {
            Some(mesh) => mesh,
            None => {
                let mesh = cluster.choose(namespace, name).await?;
                files.place_in(mesh.key().namespace());
                // "No changes" would be a lie about files that were not understood.
                let is_read = config_maps(&mesh.platform_mesh()?)
                    .iter()
                    .any(|key| files.find(Kind::CONFIG_MAP, key).is_some())
                    || files.bare_profile().is_some()
                    || files.locks().next().is_some()
                    || files.of_kind(Kind::RESOURCE).next().is_some()
                    || files
                        .of_kind(Kind::OCM_COMPONENT)
                        .any(|it| it.key().namespace() == mesh.key().namespace());
                ensure!(
                    is_live || is_read,
                    "the files have neither a PlatformMesh nor the profile of {}",
                    mesh.key()
                );
                files.with_locks(mesh)
            }
        };
        let live = cluster.get(Kind::PLATFORM_MESH, &mesh.key()).await?;
        let forced =
            live.map(|live| keep_forced_fields(&live, &mut mesh)).transpose()?.unwrap_or_default();
        let preview =
            Preview { forced, ..Preview::new(cluster, mesh, &files, &self.flags.operator).await? };
        if let Some(waiting) =
            preview.waiting_id.as_ref().filter(|id| is_live && **id != preview.plan.id)
        {
            remark(&format!("warning: the operator waits with {waiting}. {OTHER_PLAN}"));
        }
        Ok((preview, files))
    }

    /// Returns the base's files, and then those of `-f`.
    fn against_the_base(&self) -> Result<(Preview, Files, Files)> {
        let namespace = self.flags.cluster.namespace.as_deref();
        let files = self.files.read(namespace, "default")?;
        let mesh = files
            .platform_mesh(self.name.as_deref(), namespace)?
            .context("the files of -f have no PlatformMesh")?;
        let base = self.files.at(&self.base).read(namespace, mesh.key().namespace())?;
        let against = self.base.iter().map(|path| path.display()).join(", ");
        // A failed `kustomize build` must not make every removal look like a first install.
        ensure!(!base.is_empty(), "{against} has no objects");
        Ok((Preview::between((&base, against), mesh, &files, &self.flags.operator)?, base, files))
    }
}

/// Gives `mesh` the fields that only a subcommand has set on the `live` object, and returns their names. Flux,
/// Argo CD and `kubectl apply` remove no such field.
fn keep_forced_fields(live: &Document, mesh: &mut Document) -> Result<Vec<String>> {
    let (parsed, mut kept) = (live.platform_mesh()?, Vec::new());
    // A spec of another form gets its message here.
    mesh.platform_mesh()?;
    let pins = parsed.spec.pins.keys().map(|name| vec!["pins", name]);
    for keys in [vec!["rollbackTo"], vec!["pinnedVersion"]].into_iter().chain(pins) {
        let at = |document: &Document| {
            keys.iter().fold(&document.value["spec"], |value, key| &value[key]).clone()
        };
        if at(mesh).is_null() && was_set_by_hand(&parsed, &keys) {
            *keys.iter().fold(&mut mesh.value["spec"], |value, key| &mut value[key]) = at(live);
            kept.push(format!("spec.{}", keys.join(".")));
        }
    }
    Ok(kept)
}
