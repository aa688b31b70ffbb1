//! Finds the programs that tests need, and fetches those that are missing.

mod envtest;

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// A program that is not part of this project.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Tool {
    Etcd,
    KubeApiserver,
    Kubectl,
    Helm,
    Helmfile,
    Git,
    Prometheus,
    Promtool,
    KubeControllerManager,
    KubeScheduler,
    Kubelet,
    Containerd,
    /// With its library in `../lib`.
    Crun,
    /// Beside the other CNI plugins.
    CniBridge,
    /// Statically linked.
    Busybox,
    Redis,
    Registry,
    /// With the providers `random`, `local` and `kubernetes` in `../plugins`.
    Tofu,
}

impl Tool {
    /// Looks in `KUBEBUILDER_ASSETS`, `PATH` and the cache, and else fetches into the cache.
    pub async fn path(self) -> Result<PathBuf> {
        tokio::task::spawn_blocking(move || self.locate()).await?
    }

    /// A command that runs the program.
    pub async fn command(self) -> Result<Command> {
        Ok(Command::new(self.path().await?))
    }

    /// Makes `folder` a PATH with these programs.
    pub async fn link_into(tools: &[Self], folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        for tool in tools {
            std::os::unix::fs::symlink(tool.path().await?, folder.join(tool.name()))?;
        }
        Ok(())
    }

    fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::KubeApiserver => "kube-apiserver",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
            Self::Helmfile => "helmfile",
            Self::Git => "git",
            Self::Prometheus => "prometheus",
            Self::Promtool => "promtool",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::KubeScheduler => "kube-scheduler",
            Self::Kubelet => "kubelet",
            Self::Containerd => "containerd",
            Self::Crun => "crun",
            Self::CniBridge => "bridge",
            Self::Busybox => "busybox",
            Self::Redis => "redis-server",
            Self::Registry => "docker-registry",
            Self::Tofu => "tofu",
        }
    }

    /// Where the program can be had, best first.
    fn sources(self) -> &'static [Source] {
        use Source::{Conda, Debian, Envtest};
        match self {
            Self::Etcd => &[Conda("etcd"), Envtest],
            Self::KubeApiserver => &[Conda("kubernetes-server=1.34"), Envtest],
            Self::Kubectl => &[Conda("kubernetes-client=1.34"), Envtest],
            Self::Helm => &[Conda("kubernetes-helm")],
            Self::Helmfile => &[Conda("helmfile")],
            Self::Git => &[Conda("git")],
            Self::Prometheus => &[Conda("prometheus"), Debian("prometheus")],
            // conda-forge's Prometheus lacks it, and Debian 13 moved it to a package of its own.
            Self::Promtool => &[Debian("promtool"), Debian("prometheus")],
            Self::KubeControllerManager | Self::KubeScheduler | Self::Kubelet => {
                &[Conda("kubernetes-server=1.34")]
            }
            Self::Containerd => &[Debian("containerd")],
            Self::Crun => &[Debian("crun libyajl2")],
            Self::CniBridge => &[Debian("containernetworking-plugins")],
            Self::Busybox => &[Debian("busybox-static")],
            Self::Redis => &[Conda("redis-server")],
            Self::Registry => &[Debian("docker-registry")],
            Self::Tofu => &[Conda(
                "opentofu=1.11 terraform-provider-random terraform-provider-local terraform-provider-kubernetes",
            )],
        }
    }

    fn locate(self) -> Result<PathBuf> {
        let name = self.name();
        let assets = env::var_os("KUBEBUILDER_ASSETS").map(|dir| Path::new(&dir).join(name));
        let installed = assets.filter(|path| path.is_file()).or_else(|| on_path(name));
        // One that is installed would come without what lies beside it, or be another program of that name.
        if let Some(path) =
            installed.filter(|_| !matches!(self, Self::Tofu | Self::CniBridge | Self::Busybox))
        {
            return Ok(path);
        }

        let cache = cache()?;
        let lock = File::create(cache.join("lock"))?;
        lock.lock()?;
        let cached = |source: &Source| {
            let folder = cache.join(source.folder());
            let mut paths =
                source.programs().iter().map(|programs| folder.join(programs).join(name));
            paths.find(|path| folder.join(COMPLETE).exists() && path.is_file())
        };
        if let Some(path) = self.sources().iter().find_map(cached) {
            return Ok(path);
        }

        eprintln!("Fetching {name} into {}", cache.display());
        let mut failures = String::new();
        for source in self.sources() {
            let fetched = source.fetch(&cache.join(source.folder()));
            match fetched.and_then(|()| cached(source).context("the package lacks it")) {
                Ok(path) => return Ok(path),
                Err(error) => failures += &format!("\n  {}: {error:#}", source.folder()),
            }
        }
        bail!("{name} is not on PATH and could not be fetched:{failures}")
    }
}

/// Written last, so that an interrupted fetch is done again.
const COMPLETE: &str = ".complete";

#[derive(Clone, Copy)]
enum Source {
    Conda(&'static str),
    Envtest,
    Debian(&'static str),
}

impl Source {
    fn folder(self) -> String {
        match self {
            Self::Conda(packages) => {
                format!(
                    "conda-{}",
                    packages.split(' ').next().unwrap_or_default().replace('=', "-")
                )
            }
            Self::Envtest => format!("envtest-{}", envtest::VERSION),
            Self::Debian(package) => {
                format!("debian-{}", package.split(' ').next().unwrap_or_default())
            }
        }
    }

    fn programs(self) -> &'static [&'static str] {
        match self {
            Self::Conda(_) => &["bin"],
            Self::Envtest => &[envtest::PROGRAMS],
            Self::Debian(_) => &["usr/bin", "bin", "usr/lib/cni"],
        }
    }

    fn fetch(self, folder: &Path) -> Result<()> {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        match self {
            Self::Conda(package) => conda(package, folder)?,
            Self::Envtest => envtest::Archive::for_this_machine()?.unpack(folder)?,
            Self::Debian(package) => debian(package, folder)?,
        }
        Ok(fs::write(folder.join(COMPLETE), "")?)
    }
}

fn conda(packages: &str, folder: &Path) -> Result<()> {
    let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path);
    let mut create = Command::new(conda.context("none of micromamba, mamba and conda is on PATH")?);
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    output(create.arg("--prefix").arg(folder).args(packages.split(' '))).map(drop)
}

/// Unpacks the packages without installing them, which needs no root and starts no service.
fn debian(packages: &str, folder: &Path) -> Result<()> {
    let downloads = tempfile::tempdir()?;
    // An index of our own needs no root, and a fresh machine has none.
    let index = tempfile::tempdir()?;
    let apt = |arguments: &[&str]| {
        let mut apt = Command::new("apt-get");
        for place in ["Dir::State::Lists", "Dir::Cache"] {
            apt.arg("-o").arg(format!("{place}={}", index.path().display()));
        }
        output(apt.args(arguments).current_dir(&downloads))
    };
    // Another source that is down need not matter; the download tells.
    let _ = apt(&["update"]);
    apt(&Vec::from_iter(["download"].into_iter().chain(packages.split(' '))))?;
    for archive in fs::read_dir(&downloads)? {
        output(Command::new("dpkg-deb").arg("--extract").arg(archive?.path()).arg(folder))?;
    }
    Ok(())
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(name)).find(|path| path.is_file())
}

fn cache() -> Result<PathBuf> {
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let base = configured.filter(|path| path.is_absolute());
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = base.context("set HOME or XDG_CACHE_HOME")?.join("platform-mesh-operator");
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    Ok(cache)
}

/// Runs a command to its end and returns what it printed. A failure has all its output.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let result = command.stdin(Stdio::null()).output();
    let result = result.with_context(|| format!("cannot run {program}"))?;
    let [stdout, stderr] = [&result.stdout, &result.stderr].map(|out| String::from_utf8_lossy(out));
    ensure!(result.status.success(), "{program} ended with {}: {stderr}{stdout}", result.status);
    Ok(stdout.into_owned())
}

/// Like [`output`], without holding up the servers that run on this thread.
pub(crate) async fn run(mut command: Command) -> Result<String> {
    tokio::task::spawn_blocking(move || output(&mut command)).await?
}
