//! The archive of controller-tools that holds etcd, kube-apiserver and kubectl.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use sha2::{Digest, Sha512};

use super::output;

pub const VERSION: &str = "v1.34.1";
pub const PROGRAMS: &str = "controller-tools/envtest";
const RELEASES: &str = "https://github.com/kubernetes-sigs/controller-tools/releases/download";

pub struct Archive {
    url: String,
    sha512: String,
}

impl Archive {
    pub fn for_this_machine() -> Result<Self> {
        let (platform, sha512) = match (OS, ARCH) {
            ("macos", "x86_64") => (
                "darwin-amd64",
                "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
            ),
            ("macos", "aarch64") => (
                "darwin-arm64",
                "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
            ),
            ("linux", "x86_64") => (
                "linux-amd64",
                "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd",
            ),
            ("linux", "aarch64") => (
                "linux-arm64",
                "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
            ),
            _ => bail!("there is no archive for {OS} on {ARCH}"),
        };
        let url = format!("{RELEASES}/envtest-{VERSION}/envtest-{VERSION}-{platform}.tar.gz");
        Ok(Self { url, sha512: sha512.into() })
    }

    pub fn unpack(&self, folder: &Path) -> Result<()> {
        let download = tempfile::NamedTempFile::new()?;
        let mut curl = Command::new("curl");
        curl.args(["--fail", "--silent", "--show-error", "--location", "--connect-timeout", "20"]);
        output(curl.arg("--output").arg(download.path()).arg(&self.url))?;

        let mut hash = Sha512::new();
        std::io::copy(&mut File::open(&download)?, &mut hash)?;
        let found = format!("{:x}", hash.finalize());
        ensure!(found == self.sha512, "{} has the wrong checksum {found}", self.url);

        fs::create_dir_all(folder)?;
        output(Command::new("tar").arg("-xzf").arg(download.path()).arg("-C").arg(folder)).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::{Server, respond};

    #[tokio::test(flavor = "multi_thread")]
    async fn only_an_archive_with_the_right_checksum_is_unpacked() -> Result<()> {
        let dir = tempfile::tempdir()?;
        fs::create_dir_all(dir.path().join(PROGRAMS))?;
        fs::write(dir.path().join(PROGRAMS).join("etcd"), "the program")?;
        output(Command::new("tar").args(["-czf", "a.tgz", PROGRAMS]).current_dir(&dir))?;
        let bytes = fs::read(dir.path().join("a.tgz"))?;
        let sha512 = format!("{:x}", Sha512::digest(&bytes));
        let server = Server::start(move |_| std::future::ready(Ok(respond(200, bytes.clone()))));
        let server = server.await?;
        let url = format!("http://{}/envtest.tar.gz", server.address);
        let target = dir.path().join("unpacked");

        let error = Archive { url: url.clone(), sha512: "0".repeat(128) }.unpack(&target);
        assert!(error.unwrap_err().to_string().contains("wrong checksum"));
        assert!(!target.exists());

        Archive { url, sha512 }.unpack(&target)?;
        assert_eq!(fs::read_to_string(target.join(PROGRAMS).join("etcd"))?, "the program");
        Ok(())
    }
}
