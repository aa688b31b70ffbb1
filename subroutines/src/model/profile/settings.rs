//! Checks `spec.exposure`, `spec.kcp` and `spec.wait`, so that no revision holds an invalid one.

use crate::base::path::{Path, Step};
use crate::model::content::PlatformSettings;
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
        // Leaving it out deletes nothing, and platforms that are Ready have such entries.
        if let Err(why) = Manifest::extra_workspace(index, extra) {
            findings.warning(entry("kcp", "extraWorkspaces", index), format!("is skipped: {why}"));
        }
    }
    for (index, target) in settings.wait.resource_types.iter().enumerate() {
        if let Err(why) = wait::check(target) {
            findings.error(entry("wait", "resourceTypes", index), why);
        }
    }
}
