//! Checks the parts of the spec that are no layer of the profile, before a revision is recorded.

use platform_mesh_api::PlatformMeshSpec;

use super::Input;
use crate::base::{Path, Step};
use crate::go_operator;
use crate::model::content::PlatformSettings;
use crate::model::controls::{RolloutSettings, history_limit};
use crate::model::kcp::connection::invalid_entries;
use crate::model::kcp::manifest::Manifest;
use crate::model::kcp::variables::check_exposure;
use crate::model::node::Findings;
use crate::model::wait;
use crate::settings::KcpSettings;

pub(super) fn check(settings: &PlatformSettings, flags: &KcpSettings, findings: &Findings) {
    let entry =
        |section, list, index| Path::of(["spec", section, list]).join(&[Step::Index(index)]);

    if let Some(Err((field, why))) = settings.exposure.as_ref().map(check_exposure) {
        findings.error(Path::of(["spec", "exposure", field]), why);
    }
    for (list, index, why) in invalid_entries(settings, flags) {
        findings.error(entry("kcp", list, index), why);
    }
    for (index, extra) in settings.kcp.extra_workspaces.iter().enumerate() {
        // Skipping the entry deletes nothing, and platforms that are Ready have such entries.
        if let Err(why) = Manifest::extra_workspace(index, extra) {
            findings.warning(entry("kcp", "extraWorkspaces", index), format!("is skipped: {why}"));
        }
    }
    for (index, target) in settings.wait.resource_types.iter().enumerate() {
        if let Err(why) = wait::check(index, target) {
            findings.error(entry("wait", "resourceTypes", index), why);
        }
    }
}

/// `releases` are the names of the platform's releases.
pub(super) fn refuse_unsupported<'a>(
    input: Input<'_>,
    mut releases: impl Iterator<Item = &'a str>,
    findings: &Findings,
) {
    for (path, why) in go_operator::unsupported_keys(input.spec) {
        findings.error(path, why);
    }
    let lacks_kubeconfig = |name: &str| {
        input.spec.kcp.as_ref().is_none_or(|kcp| {
            let mut extra = kcp.extra_provider_connections.iter();
            kcp.provider_connections.is_empty() && !extra.any(|c| c.secret.starts_with(name))
        })
    };
    if input.settings.enabled.provider_secret
        && let Some(name) =
            releases.find(|name| go_operator::is_renamed_service(name) && lacks_kubeconfig(name))
    {
        let why = format!(
            "the default connections have no Secret {name}-kubeconfig; list all that your services \
             read, or add this connection to extraProviderConnections"
        );
        findings.error(Path::of(["spec", "kcp", "providerConnections"]), why);
    }
}

pub(super) fn check_controls(spec: &PlatformMeshSpec, findings: &Findings) {
    match RolloutSettings::of(spec) {
        Ok(settings) if !settings.is_ordered && settings.max_parallel != usize::MAX => {
            let path = Path::of(["spec", "rollout", "maxParallel"]);
            findings.warning(path, "has no effect; set `strategy: Ordered`");
        }
        Ok(_) => {}
        Err((path, why)) => findings.error(path, why),
    }
    if let Err((path, why)) = history_limit(spec) {
        findings.error(path, why);
    }
}
