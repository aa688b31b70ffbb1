//! A digest of the files that an apply could run or read, so that an approval covers them.
//!
//! The commit that approves a plan changes a manifest or a profile in the same source. So files of data and prose
//! count only if the code names them.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use walkdir::WalkDir;

use super::backend::OVERRIDE_FILE;
use super::tofu::DATA_FOLDER;
use super::{RunStep, file_error};
use crate::base::Digest;

const DATA_AND_PROSE: [&str; 7] = ["cue", "json", "jsonnet", "libsonnet", "md", "yaml", "yml"];
const LOCK_FILE: &str = ".terraform.lock.hcl";

/// Whether OpenTofu reads the file as a part of a module.
pub(super) fn is_code(file: &Path) -> bool {
    let name = file.to_string_lossy();
    [".tf", ".tofu"].iter().any(|suffix| name.trim_end_matches(".json").ends_with(suffix))
}

/// The module in `folder` of the artifact in `root` must be initialised, and not yet planned: a plan may write files.
pub(super) fn digest(root: &Path, folder: &Path) -> RunStep<Digest> {
    let in_modules =
        BTreeSet::from_iter(module_folders(folder).iter().flat_map(|folder| files_in(folder)));
    let mut words = HashSet::new();
    for file in in_modules.iter().filter(|file| is_code(file)) {
        let code = fs::read_to_string(file).unwrap_or_default();
        let lines = code.lines().filter(|line| !line.trim_start().starts_with(['#', '/']));
        let ends_a_name = |c: char| !c.is_alphanumeric() && !"-_.".contains(c);
        words.extend(lines.flat_map(|line| line.split(ends_a_name)).map(String::from));
    }
    let counts = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_data =
            file.extension().is_some_and(|it| DATA_AND_PROSE.iter().any(|known| it == *known))
                && !is_code(file)
                && !name.ends_with(".tfvars.json");
        name != OVERRIDE_FILE && (words.contains(&*name) || (in_modules.contains(file) && !is_data))
    };
    let all = BTreeSet::from_iter(files_in(root).chain(in_modules.iter().cloned()).filter(counts));
    let mut parts = Vec::new();
    for file in &all {
        let place = file.strip_prefix(root).unwrap_or(file).as_os_str().as_encoded_bytes();
        parts.push(Digest::of_parts([place, &content(file)?]).bytes());
    }
    Ok(Digest::of_parts(parts))
}

fn content(file: &Path) -> RunStep<Vec<u8>> {
    let bytes = fs::read(file).map_err(file_error(file))?;
    if !file.ends_with(LOCK_FILE) {
        return Ok(bytes);
    }
    // `init` adds the providers' hashes for the architecture of the node, and the next run may be on another.
    let lines =
        bytes.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().starts_with(b"\""));
    Ok(lines.flatten().copied().collect())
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
            "# see module.yaml\na = file(\"settings.yaml\")\nb = \"../bin/seed.sh -v\"",
        );
        for (path, text, counts) in [
            ("db/module.yaml", "approvePlan: plan-1", false),
            ("db/README.md", "prose", false),
            ("dns/zone.tf", "another module", false),
            ("db/.terraform/modules/far/.git/index", "differs in each clone", false),
            ("db/.terraform.lock.hcl", "version = \"1\"\n  \"h1:abc\",\n", false),
            ("db/.terraform.lock.hcl", "version = \"2\"\n", true),
            ("db/settings.yaml", "region: north", true),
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
