//! Images of one layer, put together from files of this machine.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{Build, Tool, output};

const OPERATOR: &str = "/usr/local/bin/platform-mesh-operator";

/// What [`Node::load`](super::Node::load) gives to containerd.
#[derive(Clone, Default)]
pub struct Image {
    /// Each file of this machine, after its path in the image.
    files: Vec<(PathBuf, PathBuf)>,
    entrypoint: Vec<String>,
    user: &'static str,
}

impl Image {
    /// Runs a script of BusyBox's shell, which has BusyBox's commands built in.
    pub async fn shell(script: &str) -> Result<Self> {
        let files = vec![("/bin/sh".into(), Tool::Busybox.path().await?)];
        Ok(Self { files, entrypoint: ["/bin/sh", "-c", script].map(String::from).into(), user: "" })
    }

    /// The operator, with the path and the user that the Dockerfile gives it.
    pub async fn operator(build: Build) -> Result<Self> {
        let image =
            Self { entrypoint: vec![OPERATOR.into()], user: "1001:1001", ..Self::default() };
        image.with_program(OPERATOR, &build.binary().await?)
    }

    /// The image of Modules' Jobs, without git and without providers.
    pub async fn runner(build: Build) -> Result<Self> {
        let mut image = Self::operator(build).await?;
        image.files.push(("/bin/sh".into(), Tool::Busybox.path().await?));
        image.with_program("/usr/local/bin/tofu", &Tool::Tofu.path().await?)
    }

    fn with_program(mut self, path: &str, program: &Path) -> Result<Self> {
        // `ldd` fails for a program that is linked statically.
        let libraries = output(Command::new("ldd").arg(program)).unwrap_or_default();
        let libraries = libraries.split_whitespace().filter(|word| word.starts_with('/'));
        self.files.extend(libraries.map(|library| (library.into(), library.into())));
        self.files.push((path.into(), program.into()));
        Ok(self)
    }

    /// Writes the image to `archive`, as `docker save` does.
    pub(super) fn save(&self, name: &str, archive: &Path) -> Result<()> {
        let mut layer = tar::Builder::new(Vec::new());
        for (path, source) in &self.files {
            add(&mut layer, path.strip_prefix("/")?, &fs::read(source)?)?;
        }
        let layer = layer.into_inner()?;
        let config = json!({
            "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
            "os": "linux",
            "config": {"Entrypoint": self.entrypoint, "User": self.user, "Env": ["PATH=/usr/local/bin:/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{:x}", Sha256::digest(&layer))]},
        });
        let manifest =
            json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
        let mut image = tar::Builder::new(File::create(archive)?);
        for (path, content) in [
            ("layer.tar", layer),
            ("config.json", config.to_string().into()),
            ("manifest.json", manifest.to_string().into()),
        ] {
            add(&mut image, Path::new(path), &content)?;
        }
        Ok(image.finish()?)
    }
}

fn add(archive: &mut tar::Builder<impl std::io::Write>, path: &Path, content: &[u8]) -> Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_mode(0o755);
    header.set_size(content.len() as u64);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    Ok(archive.append_data(&mut header, path, content)?)
}
