//! Installing the binary from the repository, and from its packages.

use std::fs::File;
use std::process::Command;

use anyhow::Result;
use flate2::read::GzDecoder;
use platform_mesh_e2e::{Sandbox, output, repository};

use crate::shop;

#[test]
#[cfg_attr(not(long_tests), ignore = "needs LONG_TESTS=1")]
fn cargo_install_from_git_gives_a_binary_that_works_outside_the_checkout() -> Result<()> {
    let url = format!("file://{}", repository().display());
    assert_installs(&*Sandbox::new()?, &["--git", &url, "platform-mesh-operator"])
}

#[test]
#[cfg_attr(not(long_tests), ignore = "needs LONG_TESTS=1")]
fn the_packages_install_outside_the_checkout() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["package", "--workspace", "--locked", "--allow-dirty", "--no-verify"]);
    output(cargo.arg("--target-dir").arg(sandbox.folder()).current_dir(repository()))?;

    let folder = |name| format!("platform-mesh-{name}-{}", env!("CARGO_PKG_VERSION"));
    for name in ["api", "subroutines", "operator"] {
        let package = File::open(sandbox.folder().join(format!("package/{}.crate", folder(name))))?;
        tar::Archive::new(GzDecoder::new(package)).unpack(sandbox.folder())?;
    }
    // No registry has the two libraries.
    let [api, subroutines] = ["api", "subroutines"].map(|name| {
        format!("--config=patch.crates-io.platform-mesh-{name}.path='{}'", folder(name))
    });
    assert_installs(&sandbox, &["--path", &folder("operator"), &api, &subroutines, "--debug"])
}

fn assert_installs(sandbox: &Sandbox, arguments: &[&str]) -> Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["install", "--locked"]).args(arguments).arg("--root");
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
