//! A digest of the files that an apply could run or read, so that an approval covers them.
//!
//! The commit that approves a plan changes a manifest or a profile in the same source. So such a file counts only if
//! the code names it, and the lines of an approval never count.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use walkdir::WalkDir;

use super::backend::OVERRIDE_FILE;
use super::tofu::{DATA_FOLDER, LOCK_FILE};
use super::{RunStep, file_error};
use crate::base::Digest;

/// The files in which a Module, a profile or a chart's values may be written.
const DATA_EXTENSIONS: [&str; 6] = ["cue", "json", "jsonnet", "libsonnet", "yaml", "yml"];

/// Whether OpenTofu reads the file as a part of a module.
pub(super) fn is_code(file: &Path) -> bool {
    let name = file.to_string_lossy();
    [".tf", ".tofu"].iter().any(|suffix| name.trim_end_matches(".json").ends_with(suffix))
}

/// The module in `folder` of the artifact in `root` must be initialised, and not yet planned: a plan may write files.
pub(super) fn digest(root: &Path, folder: &Path) -> RunStep<Digest> {
    let in_modules =
        BTreeSet::from_iter(module_folders(folder).iter().flat_map(|folder| files_in(folder)));
    let (mut words, mut words_of_outward_lines) = (HashSet::new(), HashSet::new());
    for file in in_modules.iter().filter(|file| is_code(file)) {
        let code = fs::read_to_string(file).unwrap_or_default();
        let is_comment = |line: &str| line.starts_with('#') || line.starts_with("//");
        for line in code.lines().filter(|line| !is_comment(line.trim_start())) {
            let ends_a_name = |c: char| !c.is_alphanumeric() && !"-_.".contains(c);
            let own = || line.split(ends_a_name).map(OsString::from);
            words.extend(own());
            words_of_outward_lines.extend(own().filter(|_| line.contains("../")));
        }
    }
    let own_names = HashSet::<_>::from_iter(in_modules.iter().filter_map(|file| file.file_name()));
    let mut parts = Vec::new();
    for file in &BTreeSet::from_iter(files_in(root).chain(in_modules.iter().cloned())) {
        let name = file.file_name().unwrap_or_default();
        let is_own = in_modules.contains(file);
        // A name that a module's own file has does not mean a file elsewhere, unless the path leads out.
        let is_named = words.contains(name)
            && (is_own || !own_names.contains(name) || words_of_outward_lines.contains(name));
        if name == OVERRIDE_FILE || !(is_own || is_named) {
            continue;
        }
        let bytes = fs::read(file).map_err(file_error(file))?;
        let is_prose = file.extension().is_some_and(|extension| extension == "md");
        if is_named || !(is_prose || (is_data(file) && is_for_the_operator(&bytes))) {
            let place = file.strip_prefix(root).unwrap_or(file).as_os_str().as_encoded_bytes();
            parts.push(Digest::of_parts([place, &essence(file, bytes)]).bytes());
        }
    }
    Ok(Digest::of_parts(parts))
}

fn is_data(file: &Path) -> bool {
    file.extension().is_some_and(|it| DATA_EXTENSIONS.iter().any(|known| it == *known))
        && !is_code(file)
        && !file.to_string_lossy().ends_with(".tfvars.json")
}

/// Whether a file of data has a Module, a PlatformMesh or a profile.
fn is_for_the_operator(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    text.contains("core.platform-mesh.io/")
        || (text.contains("components:") && text.contains("modules:"))
}

/// The `bytes` of the `file`, less the lines that may change while a plan waits.
fn essence(file: &Path, bytes: Vec<u8>) -> Vec<u8> {
    let may_change: fn(&str) -> bool = if file.ends_with(LOCK_FILE) {
        // `init` adds the providers' hashes for the architecture of the node, and the next run may be on another.
        |line| line.starts_with('"')
    } else if is_data(file) {
        |line| line.starts_with("approval:") || line.contains("approvePlan")
    } else {
        return bytes;
    };
    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
    lines
        .filter(|line| !may_change(String::from_utf8_lossy(line).trim()))
        .flatten()
        .copied()
        .collect()
}

/// The root module, and all modules that it calls.
fn module_folders(folder: &Path) -> Vec<PathBuf> {
    #[derive(Deserialize, Default)]
    #[serde(rename_all = "PascalCase")]
    struct InstalledModules {
        modules: Vec<InstalledModule>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct InstalledModule {
        dir: PathBuf,
    }
    // A module that calls no other has no such file.
    let list = fs::read(folder.join(DATA_FOLDER).join("modules/modules.json")).unwrap_or_default();
    let InstalledModules { modules } = serde_json::from_slice(&list).unwrap_or_default();
    let called =
        modules.into_iter().filter_map(|module| folder.join(module.dir).canonicalize().ok());
    called.chain([folder.into()]).collect()
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(folder).into_iter();
    let entries = entries
        .filter_entry(|entry| entry.file_name() != DATA_FOLDER && entry.file_name() != ".git");
    entries.flatten().map(walkdir::DirEntry::into_path).filter(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_that_could_run_counts_and_a_manifest_does_not() {
        let root = tempfile::tempdir().unwrap();
        let root = &root.path().canonicalize().unwrap();
        let write = |path: &str, text: &str| {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
            digest(root, &root.join("db")).unwrap()
        };
        write(
            "db/.terraform/modules/modules.json",
            r#"{"Modules": [{"Dir": "../net"}, {"Dir": ".terraform/modules/far"}]}"#,
        );
        write("db/.terraform.lock.hcl", "version = \"1\"\n");
        let mut last = write(
            "db/main.tf",
            "# see module.yaml\na = file(\"settings.yaml\")\nb = <<E\n/bin/sh ../bin/seed.sh -v\nE",
        );
        for (path, text, counts) in [
            ("db/module.yaml", "apiVersion: core.platform-mesh.io/v1alpha1", false),
            ("db/prod.yaml", "host: staging\n", true),
            ("db/prod.yaml", "host: staging\napproval:\n  approvePlan: plan-1\n", false),
            ("db/README.md", "prose", false),
            ("dns/zone.tf", "another module", false),
            ("db/.terraform/modules/far/.git/index", "differs in each clone", false),
            ("db/.terraform.lock.hcl", "version = \"1\"\n  \"h1:abc\",\n", false),
            ("db/.terraform.lock.hcl", "version = \"2\"\n", true),
            ("db/settings.yaml", "region: north", true),
            ("clusters/settings.yaml", "another file of that name", false),
            ("db/sql/01.sql", "drop table", true),
            ("db/more.tf.json", "{}", true),
            ("bin/seed.sh", "rm", true),
            ("net/locals.tf", "locals {}", true),
            ("db/.terraform/modules/far/far.tf", "locals {}", true),
        ] {
            let now = write(path, text);
            assert_eq!(now != last, counts, "{path}");
            last = now;
        }
    }
}
