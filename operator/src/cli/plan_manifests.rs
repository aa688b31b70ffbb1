//! The part of `plan` that renders the changed releases, and that fails on their risks.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{ArgAction, Args};
use itertools::Itertools;
use platform_mesh_subroutines::object::{DesiredObject, Kind};
use strum::VariantNames;

use super::cluster::Api;
use super::input::Files;
use super::preview::Preview;
use super::show::remark;
use crate::manifests::{
    self, Capabilities, Clusters, ManifestSettings, ValueFiles, edited_objects, reads_any_of,
};
use crate::view::Hiding;
use crate::view::manifests::{ManifestPreview, RiskKind};

const ANY: &str = "any";
const NOT_PREVIEWED: &str = "not-previewed";
const LACKS_VALUES: &str = "lacks-values";
/// A log gets a line of progress no more often than this.
const BETWEEN_LINES: Duration = Duration::from_secs(10);

#[derive(Args)]
#[command(next_help_heading = "Manifests")]
pub(super) struct ManifestFlags {
    /// Render the changed releases with helm, kustomize or kubectl, and git from the PATH
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    manifests: bool,
    /// Give charts the values that releases take from Secrets. Set this to false where others choose the charts
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    secret_values: bool,
    /// Exit 3 if the plan has a risk of one of these kinds
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new([ANY].iter().chain(RiskKind::VARIANTS).chain(&[NOT_PREVIEWED, LACKS_VALUES]).copied()))]
    fail_on: Vec<String>,
    /// The version of Kubernetes that charts see where no cluster can be asked
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// Further API versions that charts see where no cluster can be asked
    #[arg(long, value_name = "GROUP/VERSION", value_delimiter = ',')]
    api_versions: Vec<String>,
}

impl ManifestFlags {
    pub fn check(&self) -> Result<()> {
        anyhow::ensure!(
            self.manifests || self.fail_on.is_empty(),
            "--fail-on needs the manifests, which --manifests=false switches off"
        );
        Ok(())
    }

    pub fn has_gate(&self) -> bool {
        !self.fail_on.is_empty()
    }

    /// `None` if the manifests are switched off. The `files` are those before the plan, and those after it.
    pub async fn render(
        &self,
        preview: &Preview,
        cluster: Option<&Api>,
        files: (&Files, &Files),
        hiding: Hiding,
    ) -> Result<Option<ManifestPreview>> {
        if !self.manifests {
            return Ok(None);
        }
        let files =
            (value_files(files.0, cluster.is_some()), value_files(files.1, cluster.is_some()));
        // Flux upgrades a release when an object with its values changes, which is in no plan.
        let edited = edited_objects(&files, cluster.map(|api| &api.infra)).await;
        let reads_edited = |release: &DesiredObject| reads_any_of(release, &edited);
        let releases = preview.plan.release_changes(
            preview.in_force.as_ref(),
            (!edited.is_empty()).then_some(&reads_edited),
        );
        if releases.is_empty() {
            return Ok(Some(ManifestPreview::default()));
        }
        let runtime_secret = preview
            .description
            .settings
            .render
            .remote_runtime_secret()
            .map(|(name, _)| name.into());
        let settings = ManifestSettings {
            clusters: cluster.map(|api| Clusters {
                runtime: api.runtime.clone(),
                infra: api.infra.clone(),
                runtime_secret,
            }),
            capabilities: Capabilities {
                version: self.kube_version.clone(),
                api_versions: self.api_versions.clone(),
            },
            files,
            edited: edited.clone(),
            reads_secrets: self.secret_values,
            hiding,
        };
        let mut progress = RenderProgress { total: releases.len(), last_line: Instant::now() };
        progress.show(0);
        let mut rendered =
            super::unless_interrupted(Box::pin(manifests::preview(releases, settings, |done| {
                progress.show(done)
            })))
            .await?;
        rendered.retain_news_or(|component| {
            preview.plan.changes.iter().any(|change| change.target.key == *component)
        });
        Ok(Some(rendered))
    }

    /// Whether `--fail-on` stops the plan. Says why on standard error. `has_gaps` is whether the plan itself leaves
    /// components out.
    pub fn stops(&self, rendered: &ManifestPreview, has_gaps: bool) -> bool {
        let gap =
            (has_gaps || rendered.count_not_previewed() > 0).then(|| NOT_PREVIEWED.to_owned());
        let found = rendered
            .risks()
            .into_iter()
            .map(|(_, risk)| risk.kind.to_string())
            .dedup()
            .chain(gap)
            .chain(
                rendered
                    .components()
                    .iter()
                    .any(|it| it.lacks_values)
                    .then(|| LACKS_VALUES.to_owned()),
            );
        let stopping = found
            .filter(|kind| self.fail_on.iter().any(|asked| asked == ANY || asked == kind))
            .join(", ");
        if !stopping.is_empty() {
            remark(&format!("error: --fail-on stops the plan for: {stopping}"));
        }
        !stopping.is_empty()
    }
}

/// An object that SOPS has encrypted can only be compared with another such file. So a cluster's object takes its place.
fn value_files(files: &Files, has_cluster: bool) -> ValueFiles {
    let of_kind = |kind: Kind| {
        files.of_kind(kind).map(move |document| (kind.at(&document.key()), document.value.clone()))
    };
    of_kind(Kind::CONFIG_MAP)
        .chain(of_kind(Kind::SECRET))
        .filter(|(_, object)| !has_cluster || object["sops"].is_null())
        .collect()
}

struct RenderProgress {
    total: usize,
    last_line: Instant,
}

impl RenderProgress {
    fn show(&mut self, done: usize) {
        let line = format!("Rendering the releases: {done}/{}", self.total);
        if io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r{line}");
        } else if self.last_line.elapsed() > BETWEEN_LINES {
            self.last_line = Instant::now();
            remark(&line);
        }
    }
}

impl Drop for RenderProgress {
    fn drop(&mut self) {
        if io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r{:60}\r", "");
        }
    }
}
