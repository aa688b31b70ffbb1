//! Fetching charts and git repositories with the user's own logins, into a cache.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use flate2::read::GzDecoder;
use itertools::Itertools;
use parking_lot::Mutex;
use platform_mesh_subroutines::base::Digest;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::OnceCell;
use walkdir::WalkDir;

use super::programs::{DOWNLOADS_AT_ONCE, Previewed, ProgramOutput, ProgramRunner, go_program};
use super::recipe::SourceLocation;
use crate::view::manifests::NotPreviewed;

/// A cached folder that no plan has used for this long is deleted.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
/// Helm's own limit for an unpacked chart.
const MAX_CHART_BYTES: u64 = 100 << 20;
/// What Helm and git say about something that the server does not have.
const ABSENCE: [&str; 5] = [
    "not found",
    "no chart version found",
    "not our ref",
    "couldn't find remote ref",
    "invalid reference",
];

/// A folder that is being made, or that has been.
type FolderSlot = Arc<OnceCell<Previewed<PathBuf>>>;

pub(super) struct SourceCache {
    pub programs: ProgramRunner,
    /// Only the user can read this folder, which is deleted with the cache.
    scratch: TempDir,
    /// The folder for what a digest names, if the user has a place for caches.
    lasting: Option<PathBuf>,
    folders: Mutex<HashMap<PathBuf, FolderSlot>>,
    /// The names of the user's Helm repositories, by URL.
    repositories: OnceCell<HashMap<String, String>>,
}

impl SourceCache {
    pub fn new() -> std::io::Result<Self> {
        let caches =
            std::env::var_os("XDG_CACHE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
        let caches = caches.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let lasting = caches.map(|caches| caches.join("platform-mesh-operator/sources"));
        let lasting = lasting
            .filter(|folder| fs::create_dir_all(folder).is_ok() && TempDir::new_in(folder).is_ok());
        lasting.iter().for_each(|folder| delete_unused(folder));
        let mut private = tempfile::Builder::new();
        private.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let (folders, repositories) = Default::default();
        Ok(Self {
            programs: ProgramRunner::new(),
            scratch: private.tempdir()?,
            lasting,
            folders,
            repositories,
        })
    }

    pub fn scratch_folder(&self) -> std::io::Result<TempDir> {
        TempDir::new_in(&self.scratch)
    }

    pub fn path_of(&self, location: &SourceLocation, purpose: &str) -> PathBuf {
        let digest = Digest::of(format!("{} {location:?} {purpose}", env!("CARGO_PKG_VERSION")));
        let parent = self
            .lasting
            .as_deref()
            .filter(|_| location.digest().is_some())
            .unwrap_or(self.scratch.path());
        parent.join(format!("{:032x}", u128::from_be_bytes(digest.bytes())))
    }

    /// The folder for this `purpose` of a `location`, which `make` fills once. The folder outlasts the command if a
    /// digest names its content.
    pub async fn folder(
        &self,
        (location, purpose): (&SourceLocation, &str),
        make: impl AsyncFnOnce(&Path) -> Previewed<()>,
    ) -> Previewed<PathBuf> {
        let folder = self.path_of(location, purpose);
        let slot = self.folders.lock().entry(folder.clone()).or_default().clone();
        let made = slot.get_or_init(async || {
            if !folder.is_dir() {
                let unfinished = TempDir::new_in(folder.parent().unwrap_or(&folder))?;
                Box::pin(make(unfinished.path())).await?;
                // Another command may have been faster.
                fs::rename(&unfinished, &folder)
                    .or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })?;
            }
            File::open(&folder)?.set_modified(SystemTime::now())?;
            Ok(folder.canonicalize()?)
        });
        made.await.clone()
    }

    /// Pulls the charts that digests name with a few runs of Helm, since starting Helm takes longer than a pull from a
    /// near registry. A run ends at its first failure, and `pull` then fetches the rest and names the cause.
    pub async fn pull_ahead(&self, locations: &[&SourceLocation]) {
        let reference = |location: &&SourceLocation| match location {
            SourceLocation::Registry { address, reference, is_plain_http }
                if location.digest().is_some() =>
            {
                Some((*is_plain_http, format!("oci://{address}@{reference}")))
            }
            _ => None,
        };
        let mut runs = Vec::new();
        for (is_plain_http, all) in locations.iter().filter_map(reference).unique().into_group_map()
        {
            for some in
                all.chunks(all.len().div_ceil(DOWNLOADS_AT_ONCE)).filter(|some| some.len() > 1)
            {
                let mut command = go_program("helm");
                command.arg("pull").arg("--destination").arg(self.scratch.path());
                command.args(is_plain_http.then_some("--plain-http")).args(some);
                runs.push(async move { self.programs.download(&mut command).await.is_ok() });
            }
        }
        futures::future::join_all(runs).await;
    }

    /// Helm names such an archive after its digest.
    fn pulled_ahead(&self, location: &SourceLocation) -> Option<PathBuf> {
        let ending = format!("{}.tgz", location.digest()?);
        let mut all = fs::read_dir(&self.scratch).ok()?.flatten();
        all.find(|entry| entry.file_name().to_string_lossy().ends_with(&ending))
            .map(|entry| entry.path())
    }

    /// Unpacks a chart into `folder`. Returns its digest, if the chart is in a registry.
    pub async fn pull(
        &self,
        location: &SourceLocation,
        folder: &Path,
    ) -> Previewed<Option<String>> {
        let unpack = |archive: &Path| {
            unpack_chart(archive, folder).map_err(|error| {
                NotPreviewed::broken(format!("{location} is no archive of a chart: {error}"))
            })
        };
        if let Some(archive) = self.pulled_ahead(location) {
            return unpack(&archive).map(|()| location.digest().map(String::from));
        }
        let (download, mut command) = (self.scratch_folder()?, go_program("helm"));
        command.arg("pull").arg("--destination").arg(download.path());
        match location {
            SourceLocation::Registry { address, reference, is_plain_http } => {
                command.args(is_plain_http.then_some("--plain-http"));
                match location.digest() {
                    Some(_) => command.arg(format!("oci://{address}@{reference}")),
                    None => command
                        .arg(format!("--version={}", reference.replace('_', "+")))
                        .arg(format!("oci://{address}")),
                }
            }
            SourceLocation::HelmRepository { url, chart, version } => {
                command.arg(format!("--version={version}"));
                match Box::pin(self.added_repository(url)).await? {
                    Some(name) => command.args(["--", &format!("{name}/{chart}")]),
                    None => command.args([&format!("--repo={url}"), "--", chart]),
                }
            }
            _ => return Err(NotPreviewed::because("the source is no chart")),
        };
        let ProgramOutput { stdout, stderr } = self.fetch(location, &mut command).await?;
        for archive in fs::read_dir(&download)? {
            unpack(&archive?.path())?;
        }
        Ok(stdout
            .lines()
            .chain(stderr.lines())
            .find_map(|line| line.strip_prefix("Digest: sha256:"))
            .map(String::from))
    }

    /// The name under which the user has added this Helm repository, after an update of its index. Helm uses a login
    /// only under that name.
    async fn added_repository(&self, url: &str) -> Previewed<Option<&String>> {
        let all = self.repositories.get_or_init(async || {
            // Helm fails if the user has no repositories.
            let listed = self
                .programs
                .compute(go_program("helm").args(["repo", "list", "--output=json"]), "")
                .await;
            let entries: Vec<Value> = listed
                .ok()
                .and_then(|it| serde_json::from_str(&it.stdout).ok())
                .unwrap_or_default();
            let entry = |it: &Value| {
                Some((
                    it["url"].as_str()?.trim_end_matches('/').into(),
                    it["name"].as_str()?.into(),
                ))
            };
            entries.iter().filter_map(entry).collect()
        });
        let Some(name) = all.await.get(url) else { return Ok(None) };
        let update = async |_: &Path| {
            let updated = self
                .programs
                .download(go_program("helm").args(["repo", "update", "--", name]))
                .await;
            updated.map(drop).map_err(|failure| failure.or(NotPreviewed::because))
        };
        self.folder((&SourceLocation::Nowhere, name), update).await.map(|_| Some(name))
    }

    /// The files of a commit. Flux drops every symbolic link. Under Argo CD, only those go that could lead to the
    /// user's own files.
    pub async fn checkout(&self, location: &SourceLocation) -> Previewed<PathBuf> {
        let SourceLocation::Git { url, revision, ignored } = location else {
            return Err(NotPreviewed::because("the source is not in git"));
        };
        let make = async |folder: &Path| {
            let run =
                async |arguments: &[&str]| self.fetch(location, git(folder).args(arguments)).await;
            run(&["init", "--quiet", "--template="]).await?;
            let mut commit = "FETCH_HEAD";
            if let Err(shallow) = run(&["fetch", "--quiet", "--depth=1", "--", url, revision]).await
            {
                // Not every server gives out a commit by its id.
                location.digest().ok_or(shallow)?;
                run(&[
                    "fetch",
                    "--quiet",
                    "--tags",
                    "--",
                    url,
                    "+refs/heads/*:refs/remotes/origin/*",
                ])
                .await?;
                commit = revision;
            }
            let absent = |_| NotPreviewed::broken(format!("{location} does not exist"));
            run(&["checkout", "--quiet", "--detach", commit, "--"]).await.map_err(absent)?;
            if let Some(patterns) = ignored {
                let mut list = git(folder);
                list.args([
                    "ls-files",
                    "-z",
                    "--cached",
                    "--ignored",
                    "--exclude-per-directory=.sourceignore",
                ]);
                let patterns = patterns
                    .lines()
                    .map(str::trim)
                    .filter(|line| !line.is_empty() && !line.starts_with('#'));
                let ignored = self
                    .fetch(location, list.args(patterns.map(|it| format!("--exclude={it}"))))
                    .await?;
                // A submodule is a folder, and is empty.
                ignored
                    .stdout
                    .split_terminator('\0')
                    .for_each(|file| drop(fs::remove_file(folder.join(file))));
            }
            fs::remove_dir_all(folder.join(".git"))?;
            let links = WalkDir::new(folder)
                .into_iter()
                .flatten()
                .filter(walkdir::DirEntry::path_is_symlink);
            let root = folder.canonicalize()?;
            let links = links.filter(|link| {
                ignored.is_some()
                    || !link.path().canonicalize().is_ok_and(|it| it.starts_with(&root))
            });
            Ok(Vec::from_iter(links).iter().try_for_each(|link| fs::remove_file(link.path()))?)
        };
        self.folder((location, "checkout"), make).await
    }

    async fn fetch(
        &self,
        location: &SourceLocation,
        command: &mut Command,
    ) -> Previewed<ProgramOutput> {
        let judge =
            |said: String| match ABSENCE.iter().any(|words| said.to_lowercase().contains(words)) {
                // A git server also denies having a repository that the login may not read.
                true if !said.contains("credential") && !said.contains("repository '") => {
                    NotPreviewed::broken(format!("{location} does not exist"))
                }
                _ => NotPreviewed::because(format!("{location} cannot be fetched: {said}")),
            };
        self.programs.download(command).await.map_err(|failure| failure.or(judge))
    }
}

/// A command that asks no questions, and speaks only the protocols that Flux and Argo CD do.
fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder).args([
        "-c",
        "core.autocrlf=false",
        "-c",
        "core.hooksPath=/dev/null",
    ]);
    command
        .env("GIT_TERMINAL_PROMPT", "0")
        .env("GIT_ALLOW_PROTOCOL", "http:https:ssh")
        .env("LC_ALL", "C");
    // In a git hook, these name the user's own repository.
    command
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE")
        .env("GIT_LFS_SKIP_SMUDGE", "1");
    command
}

/// The path below `root`, if `relative` stays inside. As in Flux, a leading slash means the root.
pub(super) fn inside(root: &Path, relative: impl AsRef<Path>) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    for part in relative.as_ref().components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => path.pop().then_some(())?,
            _ => {}
        }
    }
    Some(root.join(path))
}

/// Writes the archive's regular files into `folder`, without the folder that holds them all.
pub(super) fn unpack_chart(archive: &Path, folder: &Path) -> std::io::Result<()> {
    let mut archive = tar::Archive::new(GzDecoder::new(File::open(archive)?).take(MAX_CHART_BYTES));
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = inside(folder, PathBuf::from_iter(entry.path()?.components().skip(1)));
        if let Some(path) = path.filter(|_| entry.header().entry_type().is_file()) {
            path.parent().map(fs::create_dir_all).transpose()?;
            std::io::copy(&mut entry, &mut File::create(path)?)?;
        }
    }
    Ok(())
}

/// A folder that cannot be deleted does no harm.
fn delete_unused(cache: &Path) {
    for entry in fs::read_dir(cache).into_iter().flatten().flatten() {
        let used = entry.metadata().and_then(|metadata| metadata.modified());
        if used.is_ok_and(|used| used.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
