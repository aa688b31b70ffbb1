//! Where the operator's binary comes from.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{output, repository};

const NAME: &str = "platform-mesh-operator";

/// cargo sets these for the program that it runs. Build scripts watch them, so passing them on
/// would rebuild dependencies.
const PACKAGE_VARIABLES: [&str; 6] = [
    "CARGO_PKG_",
    "CARGO_MANIFEST_",
    "CARGO_CRATE_NAME",
    "CARGO_BIN_",
    "CARGO_PRIMARY_PACKAGE",
    "OUT_DIR",
];

/// A build of the operator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Build {
    /// For tests.
    Debug,
    /// For measurements.
    Release,
}

impl Build {
    /// The binary that `OPERATOR_BINARY` names, or else one that cargo builds, once per process.
    pub async fn binary(self) -> Result<PathBuf> {
        static BUILT: [OnceCell<PathBuf>; 2] = [const { OnceCell::const_new() }; 2];
        if let Some(path) = env::var_os("OPERATOR_BINARY") {
            return Ok(repository().join(path));
        }
        let build = async || tokio::task::spawn_blocking(move || self.run_cargo()).await?;
        BUILT[self as usize].get_or_try_init(build).await.cloned()
    }

    fn run_cargo(self) -> Result<PathBuf> {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        // `--workspace` gives the features that the tests were built with.
        cargo.args([
            "build",
            "--workspace",
            "--bin",
            NAME,
            "--message-format=json-render-diagnostics",
        ]);
        cargo.args((self == Self::Release).then_some("--release")).current_dir(repository());
        for (name, _) in env::vars_os() {
            if PACKAGE_VARIABLES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                cargo.env_remove(name);
            }
        }
        let messages = output(&mut cargo)?;
        let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut binaries =
            messages.filter_map(|message| Some(message["executable"].as_str()?.into()));
        binaries.next_back().context("cargo built no binary")
    }
}

/// The binary that `PREVIOUS_RELEASE` names.
pub fn previous_release() -> Result<PathBuf> {
    let path = env::var_os("PREVIOUS_RELEASE").context("PREVIOUS_RELEASE is not set")?;
    Ok(repository().join(path))
}
