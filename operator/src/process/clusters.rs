//! The clients for the runtime and the infra cluster.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;
use kube::Client;
use platform_mesh_subroutines::controllers::ClusterClients;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tracing::{info, warn};

use crate::flags::ClusterFlags;
use crate::kubeconfig;

/// The kubelet replaces a mounted Secret by swapping a link, which file notifications miss.
const POLL_PERIOD: Duration = Duration::from_secs(2);
/// Each login may run a plugin, and makes every watch list again.
const BETWEEN_LOGINS: Duration = Duration::from_secs(10);

/// A client does its I/O on the threads on which it was built, so the clients are built on `workers`.
/// `needs_own` says that the operator must read its own Pod.
pub(super) async fn connect(
    flags: &ClusterFlags,
    needs_own: bool,
    workers: &Handle,
) -> Result<ClusterClients> {
    let open = async |remote: Option<&Path>| {
        let (remote, own) = (remote.map(PathBuf::from), flags.own().map(PathBuf::from));
        workers.spawn(open(remote, own)).await?
    };
    let runtime = open(flags.remote_runtime()).await?;
    let infra = if flags.remote_infra() == flags.remote_runtime() {
        runtime.clone()
    } else {
        open(flags.remote_infra()).await?
    };
    let own = match (flags.remote_runtime(), flags.remote_infra()) {
        (None, _) => Some(runtime.clone()),
        (_, None) => Some(infra.clone()),
        _ if needs_own => Some(open(None).await?),
        _ => None,
    };
    Ok(ClusterClients { runtime, infra, own })
}

/// A client for the cluster on which the operator runs, and holds its lease.
pub(super) async fn own(flags: &ClusterFlags) -> Result<Client> {
    kubeconfig::client(flags.own(), None).await
}

async fn open(remote: Option<PathBuf>, own: Option<PathBuf>) -> Result<watch::Receiver<Client>> {
    let login = Login { file: remote.clone().or(own), is_refused: Arc::default() };
    // The file is read before the client is built, so that a replacement in between counts as a change.
    let content = read(remote.as_deref());
    let (sender, receiver) = watch::channel(login.client().await?);
    tokio::spawn(async move { follow(&login, remote.as_deref(), content, &sender).await });
    Ok(receiver)
}

struct Login {
    file: Option<PathBuf>,
    /// Whether the server has answered the latest client with 401.
    is_refused: Arc<AtomicBool>,
}

impl Login {
    async fn client(&self) -> Result<Client> {
        let is_refused = self.is_refused.clone();
        kubeconfig::client_with(self.file.as_deref(), move || is_refused.store(true, Relaxed)).await
    }
}

fn read(file: Option<&Path>) -> Option<Vec<u8>> {
    std::fs::read(file?).ok()
}

/// Sends a new client whenever the `followed` file has new content, and after a 401, since certificates from
/// files or from a plugin are read only when a client is built. A broken file leaves the old client in use.
async fn follow(
    login: &Login,
    followed: Option<&Path>,
    mut in_use: Option<Vec<u8>>,
    clients: &watch::Sender<Client>,
) {
    let (mut last_fault, mut last_built) = (None, Instant::now());
    while !clients.is_closed() {
        tokio::time::sleep(POLL_PERIOD).await;
        let content = read(followed);
        let is_refused =
            last_built.elapsed() > BETWEEN_LOGINS && login.is_refused.swap(false, Relaxed);
        if content == in_use && !is_refused {
            last_fault = None;
            continue;
        }
        last_built = Instant::now();
        match login.client().await {
            Ok(client) => {
                let cause = if is_refused { "refused" } else { "replaced" };
                info!("the kubeconfig was {cause}, and has been read again");
                clients.send_replace(client);
                (in_use, last_fault) = (content, None);
            }
            Err(error) => {
                let fault = format!("{error:#}");
                if last_fault.as_ref() != Some(&fault) {
                    warn!(error = fault, "the earlier kubeconfig stays in use");
                }
                last_fault = Some(fault);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kubeconfig_for(namespace: &str) -> String {
        serde_json::json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "namespace": namespace}}],
            "clusters": [{"name": "c", "cluster": {"server": "http://127.0.0.1:1"}}],
        })
        .to_string()
    }

    #[tokio::test]
    async fn a_replaced_kubeconfig_gives_a_new_client_and_a_broken_one_does_not() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, kubeconfig_for("first")).unwrap();
        let mut clients = open(Some(file.path().into()), None).await.unwrap();

        std::fs::write(&file, "users: [{user: {token: hunter2").unwrap();
        let error = kubeconfig::client(Some(file.path()), None).await.err().unwrap();
        assert!(!format!("{error:#}").contains("hunter2"), "{error:#}");
        tokio::time::sleep(POLL_PERIOD + POLL_PERIOD / 4).await;
        assert!(!clients.has_changed().unwrap());

        std::fs::write(&file, kubeconfig_for("second")).unwrap();
        tokio::time::timeout(POLL_PERIOD * 10, clients.changed()).await.unwrap().unwrap();
        assert_eq!(clients.borrow().default_namespace(), "second");
    }
}
