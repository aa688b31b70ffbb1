//! Reporting what is wrong with an input, on standard error.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use platform_mesh_subroutines::base::Path;

use crate::cli::show::remark;

static HAS_WARNED: AtomicBool = AtomicBool::new(false);

/// Reports a finding as a compiler does, so that editors and CI systems link it to the line.
pub(super) fn report(place: &str, is_error: bool, path: &Path, message: &str) {
    HAS_WARNED.fetch_or(!is_error, Relaxed);
    let severity = if is_error { "error" } else { "warning" };
    let separator = if path.0.is_empty() { "" } else { ": " };
    remark(&format!("{place}: {severity}: {path}{separator}{message}"));
}

/// Warns about a file or a line, without naming a key.
pub(super) fn warn(place: &str, message: &str) {
    report(place, false, &Path::default(), message);
}

pub(crate) fn has_warned() -> bool {
    HAS_WARNED.load(Relaxed)
}
