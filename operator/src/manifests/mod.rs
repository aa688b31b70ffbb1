//! Rendering the releases that a plan changes, before and after, with the user's own Helm, Kustomize and git.
//!
//! Only commands do this. The operator's process opens no chart.

mod programs;
mod recipe;
mod scramble;
mod server;

mod sources;

mod chart;
mod substitute;

mod inputs;

mod kustomize;

mod helm;

mod dry_run;
mod renderer;

use futures::{StreamExt, stream};
use platform_mesh_subroutines::model::revision::ReleaseChange;

pub(crate) use self::inputs::{ValueFiles, edited_objects, reads_any_of};
use self::renderer::ReleaseRenderer;
pub(crate) use self::renderer::{Clusters, ManifestSettings};
pub(crate) use self::server::{Capabilities, in_time};
use crate::view::manifests::{ComponentPreview, ManifestPreview};

/// More components than cores are under way, since some wait for a registry.
const COMPONENTS_AT_ONCE: usize = 32;

/// `progress` gets the number of components that are rendered.
pub(crate) async fn preview(
    mut releases: Vec<ReleaseChange>,
    settings: ManifestSettings,
    mut progress: impl FnMut(usize),
) -> anyhow::Result<ManifestPreview> {
    let (hiding, renderer) = (settings.hiding, ReleaseRenderer::new(settings)?);
    Box::pin(renderer.fetch_ahead(&releases)).await;
    let renderings = releases
        .iter_mut()
        .enumerate()
        .map(async |(index, release)| (index, Box::pin(renderer.change_of(release)).await));
    let mut done = 0;
    let mut changes: Vec<_> = stream::iter(renderings)
        .buffer_unordered(COMPONENTS_AT_ONCE)
        .inspect(|_| {
            done += 1;
            progress(done);
        })
        .collect()
        .await;
    changes.sort_by_key(|(index, _)| *index);
    let mut changes = Vec::from_iter(changes.into_iter().map(|(_, change)| change));

    // One component may bring the Namespace or the CRD that another needs, so the dry runs come last.
    let mut asked = Vec::new();
    for (release, change) in releases.iter().zip(&mut changes) {
        if let (Some(after), Ok(change)) = (&release.after, change)
            && let Ok(server) = renderer.server_of(after).await
        {
            asked.push((server, release, change));
        }
    }
    dry_run::ask_about(asked).await;

    let previews = releases
        .iter()
        .zip(changes)
        .map(|(release, change)| ComponentPreview::of(release, change, hiding));
    Ok(ManifestPreview::new(previews.collect()))
}
