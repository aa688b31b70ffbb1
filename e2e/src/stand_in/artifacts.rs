//! Stands in for the file server of Flux's source-controller.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::http::{Server, respond};

/// Serves archives on loopback.
pub struct Artifacts {
    server: Server,
    archives: Arc<Mutex<HashMap<String, Vec<u8>>>>,
}

impl Artifacts {
    /// Starts it without any.
    pub async fn start() -> Result<Self> {
        let archives = Arc::<Mutex<HashMap<String, Vec<u8>>>>::default();
        let served = archives.clone();
        let server = Server::start(move |request| {
            let found = served.lock().get(request.uri().path()).cloned();
            async { Ok(found.map_or_else(|| respond(404, "not found"), |it| respond(200, it))) }
        });
        Ok(Self { server: server.await?, archives })
    }

    /// Packs files, given by path and content. Returns what a source has in `status.artifact`.
    pub fn add(&self, files: &[(&str, &str)]) -> Result<Value> {
        let archive = archive(files)?;
        let (hash, size) = (format!("{:x}", Sha256::digest(&archive)), archive.len());
        let path = format!("/{hash}.tar.gz");
        self.archives.lock().insert(path.clone(), archive);
        Ok(json!({
            "url": format!("http://{}{path}", self.server.address),
            "path": path,
            "digest": format!("sha256:{hash}"),
            "revision": format!("main@sha1:{}", &hash[..40]),
            "size": size,
        }))
    }
}

pub fn archive(files: &[(&str, &str)]) -> Result<Vec<u8>> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, path, content.as_bytes())?;
    }
    Ok(tar.into_inner()?.finish()?)
}
