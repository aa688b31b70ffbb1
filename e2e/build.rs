//! Turns the test switches into `cfg`s, so that a test without its switch shows as ignored.

fn main() {
    // The process's own folder in /proc belongs to its user.
    println!("cargo::rustc-check-cfg=cfg(root)");
    if std::fs::metadata("/proc/self")
        .is_ok_and(|folder| std::os::unix::fs::MetadataExt::uid(&folder) == 0)
    {
        println!("cargo::rustc-cfg=root");
    }
    for (variable, cfg) in [
        ("REFERENCE_DATA", "reference_data"),
        ("CONTROLLER_BINARIES", "controller_binaries"),
        ("PREVIOUS_RELEASE", "previous_release"),
        ("LONG_TESTS", "long_tests"),
    ] {
        println!("cargo::rerun-if-env-changed={variable}");
        println!("cargo::rustc-check-cfg=cfg({cfg})");
        if std::env::var_os(variable).is_some_and(|value| !value.is_empty() && value != "0") {
            println!("cargo::rustc-cfg={cfg}");
        }
    }
}
