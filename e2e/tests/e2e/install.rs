//! Installing the binary from the repository.

use std::process::Command;

use anyhow::Result;
use platform_mesh_e2e::{Sandbox, output, repository};

use crate::shop;

#[test]
#[cfg_attr(not(long_tests), ignore = "needs LONG_TESTS=1")]
fn cargo_install_from_git_gives_a_binary_that_works_outside_the_checkout() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let url = format!("file://{}", repository().display());
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["install", "--locked", "--git", &url, "platform-mesh-operator", "--root"]);
    output(cargo.arg(sandbox.folder()).current_dir(sandbox.folder()))?;

    let installed = || {
        let mut command = Command::new(sandbox.folder().join("bin/platform-mesh-operator"));
        command.current_dir(sandbox.folder());
        command
    };
    assert!(output(installed().arg("crds"))?.contains("kind: CustomResourceDefinition"));
    let input = sandbox.write("shop.yaml", shop::INPUT)?;
    assert!(output(installed().args(["render", "-f"]).arg(input))?.contains("name: api-chart"));
    Ok(())
}
