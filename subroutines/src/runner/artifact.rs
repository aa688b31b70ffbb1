//! Fetches a source's artifact from Flux, checks it and unpacks it.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use flate2::read::GzDecoder;
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use sha2::{Digest, Sha256, Sha384, Sha512};
use tokio_util::bytes::Bytes;

use super::RunStep;
use super::code::is_code;
use crate::model::module::{RunResult, SourceArtifact};

const MAX_UNPACKED: u64 = 500 << 20;
const DEADLINE: Duration = Duration::from_secs(120);
/// A NetworkPolicy drops packets, so only a deadline tells that one is in the way.
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);

/// Unpacks the artifact into `root`, and returns the artifact's folder at `path`.
pub(super) async fn fetch(artifact: &SourceArtifact, root: &Path, path: &str) -> RunStep<PathBuf> {
    let packed = tokio::time::timeout(DEADLINE, download(&artifact.url)).await;
    let packed =
        packed.unwrap_or_else(|_| Err(not_fetched(&artifact.url, "the server does not answer")))?;
    check_digest(&packed, &artifact.digest)?;
    unpack(&packed, root, MAX_UNPACKED)?;
    folder_at(root, path)
}

async fn download(url: &str) -> RunStep<Bytes> {
    let mut connector = HttpConnector::new();
    connector.set_connect_timeout(Some(CONNECT_DEADLINE));
    let client = Client::builder(TokioExecutor::new()).build::<_, Empty<Bytes>>(connector);
    let uri = url.parse().map_err(|error| not_fetched(url, error))?;
    let response = client.get(uri).await.map_err(|error| {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| {
            (*cause).source()
        });
        let hint = match error.is_connect() {
            true => "; Flux's own NetworkPolicy admits no runner, and the chart's modules.networkPolicy does",
            false => "",
        };
        not_fetched(url, format_args!("{}{hint}", causes.last().unwrap_or(&error)))
    })?;
    if !response.status().is_success() {
        return Err(not_fetched(url, response.status()));
    }
    match Limited::new(response.into_body(), SourceArtifact::MAX_SIZE as usize).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(RunResult::Refused(SourceArtifact::too_large()))
        }
        Err(error) => Err(not_fetched(url, error)),
    }
}

fn not_fetched(url: &str, cause: impl std::fmt::Display) -> RunResult {
    RunResult::Failed(format!("cannot fetch the artifact {url}: {cause}"))
}

fn check_digest(packed: &[u8], digest: &str) -> RunStep<()> {
    let (algorithm, expected) = digest.split_once(':').unwrap_or_default();
    let found = match algorithm {
        "sha256" => format!("{:x}", Sha256::digest(packed)),
        "sha384" => format!("{:x}", Sha384::digest(packed)),
        "sha512" => format!("{:x}", Sha512::digest(packed)),
        _ => {
            return Err(RunResult::Refused(format!("the artifact's digest {digest} is not SHA-2")));
        }
    };
    if found != expected {
        return Err(RunResult::Failed(format!("the artifact does not have the digest {digest}")));
    }
    Ok(())
}

/// `tar` itself refuses to write outside of `root`.
fn unpack(packed: &[u8], root: &Path, limit: u64) -> RunStep<()> {
    let refusal = |why: String| RunResult::Refused(format!("the artifact {why}"));
    let size = io::copy(&mut GzDecoder::new(packed).take(limit + 1), &mut io::sink());
    if size.map_err(|error| refusal(format!("is no .tar.gz: {error}")))? > limit {
        return Err(refusal(format!("unpacks to more than the limit of {} MiB", limit >> 20)));
    }
    let unpacked = tar::Archive::new(GzDecoder::new(packed)).unpack(root);
    unpacked.map_err(|error| RunResult::Failed(format!("cannot unpack the artifact: {error}")))
}

fn folder_at(root: &Path, path: &str) -> RunStep<PathBuf> {
    let refusal = |why: &str| RunResult::Refused(format!("spec.path ./{path} {why}"));
    let folder = root.join(path).canonicalize().ok().filter(|folder| folder.is_dir());
    let folder = folder.ok_or_else(|| refusal("is no folder of the artifact"))?;
    if !root.canonicalize().is_ok_and(|root| folder.starts_with(root)) {
        return Err(refusal("leaves the artifact through a link"));
    }
    // An empty configuration would plan to destroy everything.
    if !folder.read_dir().into_iter().flatten().flatten().any(|entry| is_code(&entry.path())) {
        return Err(refusal("has no .tf or .tofu file"));
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::module::gzip;

    fn archive(size: usize) -> Vec<u8> {
        let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
        header.set_mode(0o644);
        header.set_size(size as u64);
        tar.append_data(&mut header, "db/main.tf", &vec![b' '; size][..]).unwrap();
        header.set_entry_type(tar::EntryType::Symlink);
        header.set_size(0);
        tar.append_link(&mut header, "out", "..").unwrap();
        gzip(&tar.into_inner().unwrap())
    }

    fn refusal<T: std::fmt::Debug>(step: RunStep<T>) -> String {
        match step {
            Err(RunResult::Refused(why)) => why,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_path_must_lead_to_code_inside_the_artifact() {
        let root = tempfile::tempdir().unwrap();
        unpack(&archive(1), root.path(), 1 << 20).unwrap();
        assert!(folder_at(root.path(), "db").is_ok());
        for (path, why) in [("out", "through a link"), ("dns", "is no folder"), ("", "has no .tf")]
        {
            assert!(refusal(folder_at(root.path(), path)).contains(why), "{path}");
        }
    }

    #[test]
    fn what_unpacks_past_the_limit_is_not_written() {
        let root = tempfile::tempdir().unwrap();
        assert!(
            refusal(unpack(&archive(2 << 20), root.path(), 1 << 20)).contains("limit of 1 MiB")
        );
        assert!(refusal(unpack(b"text", root.path(), 1 << 20)).contains("is no .tar.gz"));
        assert_eq!(root.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn other_bytes_than_flux_has_seen_are_not_used() {
        let digest = format!("sha256:{:x}", Sha256::digest(b"a"));
        assert!(check_digest(b"a", &digest).is_ok() && check_digest(b"b", &digest).is_err());
        assert!(refusal(check_digest(b"a", "")).contains("not SHA-2"));
    }
}
