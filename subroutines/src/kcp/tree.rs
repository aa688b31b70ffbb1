//! A folder of manifests, in which subfolders stand for workspaces.

use std::fs;
use std::path::Path;

use crate::model::kcp::WorkspacePath;
use crate::model::kcp::manifest::{Folder, ManifestFile};

/// Links are followed, since a mounted volume consists of them; this limit ends a cycle of links.
const MAX_DEPTH: usize = 16;
const MAX_FILE_SIZE: u64 = 1 << 20;
/// A source tree has other files beside its manifests, such as a README or an `embed.go`.
const EXTENSIONS: [&str; 4] = ["yaml", "yml", "json", "tpl"];

/// The folders under `base/name`, each before its subfolders, all in byte order.
pub(crate) fn read(base: &Path, name: &str) -> Result<Vec<Folder>, String> {
    let mut folders = Vec::new();
    walk(base, name, WorkspacePath::root(), &mut folders)?;
    if folders.iter().all(|folder| folder.files.is_empty()) {
        return Err(format!(
            "{} has no manifests, whose names end in .yaml",
            base.join(name).display()
        ));
    }
    Ok(folders)
}

fn walk(
    base: &Path,
    name: &str,
    workspace: WorkspacePath,
    folders: &mut Vec<Folder>,
) -> Result<(), String> {
    let unreadable =
        |name: &str, error| format!("cannot read {}: {error}", base.join(name).display());
    if name.matches('/').count() > MAX_DEPTH {
        return Err(format!("{name} is nested too deeply"));
    }
    let entries = fs::read_dir(base.join(name)).and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    });
    let mut entries: Vec<_> = entries.map_err(|error| unreadable(name, error))?;
    entries.sort();

    let (mut files, mut ignored, mut subfolders) = (Vec::new(), Vec::new(), Vec::new());
    for entry in entries.iter().filter(|entry| !entry.starts_with('.')) {
        let name = format!("{name}/{entry}");
        let metadata = fs::metadata(base.join(&name)).map_err(|error| unreadable(&name, error))?;
        if metadata.is_dir() {
            subfolders.extend(child_name(entry).map(|child| (name, child)));
        } else if !is_manifest(entry) {
            ignored.push(name);
        } else if !metadata.is_file() || metadata.len() > MAX_FILE_SIZE {
            return Err(format!("{name} is not a plain file of at most 1 MiB"));
        } else {
            let text =
                fs::read_to_string(base.join(&name)).map_err(|error| unreadable(&name, error))?;
            files.push(ManifestFile { name, text });
        }
    }
    folders.push(Folder { workspace: workspace.clone(), files, ignored });
    for (name, child) in subfolders {
        let inner = match child {
            "root" if workspace == WorkspacePath::root() => workspace.clone(),
            _ => workspace.child(child).map_err(|why| format!("{name}: {why}"))?,
        };
        walk(base, &name, inner, folders)?;
    }
    Ok(())
}

fn is_manifest(file: &str) -> bool {
    let extension = file.rsplit_once('.').map_or("", |(_, extension)| extension);
    EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension))
}

/// The `x` of a folder `NN-x`.
fn child_name(folder: &str) -> Option<&str> {
    let (number, name) = folder.split_once('-')?;
    let is_numbered = number.len() == 2 && number.bytes().all(|byte| byte.is_ascii_digit());
    let is_name =
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_numbered && is_name).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: &[&str]) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        for path in files.iter().map(|file| dir.path().join(file)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        dir
    }

    #[test]
    fn numbered_folders_are_workspaces_and_the_rest_is_ignored() {
        let dir = tree(&[
            "m/z.yml",
            "m/B.YAML",
            "m/embed.go",
            "m/02-root/a.json",
            "m/01-x/01-root/a.yaml",
            "m/notes/a.yaml",
            "m/1-y/a.yaml",
            "m/.a.yaml",
        ]);
        let folders = read(dir.path(), "m").unwrap();
        let names = |folder: &Folder| {
            folder.files.iter().map(|file| &*file.name).collect::<Vec<_>>().join(" ")
        };
        let seen: Vec<_> =
            folders.iter().map(|dir| format!("{}={}", dir.workspace, names(dir))).collect();
        assert_eq!(
            seen,
            [
                "root=m/B.YAML m/z.yml",
                "root:x=",
                "root:x:root=m/01-x/01-root/a.yaml",
                "root=m/02-root/a.json"
            ]
        );
        assert_eq!(folders[0].ignored, ["m/embed.go"]);
    }

    #[test]
    fn a_missing_empty_or_endless_tree_is_an_error() {
        let dir = tree(&["empty/.keep", "endless/a"]);
        std::os::unix::fs::symlink(".", dir.path().join("endless/01-root")).unwrap();
        for (name, why) in
            [("absent", "cannot read"), ("empty", "no manifests"), ("endless", "deeply")]
        {
            let error = read(dir.path(), name).unwrap_err();
            assert!(error.contains(name) && error.contains(why), "{error}");
        }
    }
}
