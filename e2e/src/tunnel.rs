//! A forward proxy, as `HTTPS_PROXY` names one. Whatever host is asked for, it leads to one server.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::ControlPlane;
use crate::http::Server;

/// Answers `CONNECT`, and then passes bytes on.
pub struct Tunnel {
    server: Server,
    heads: Arc<Mutex<Vec<String>>>,
    freeze: Arc<Notify>,
}

impl Tunnel {
    /// Starts one that leads to the API server.
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        let (heads, freeze) = (Arc::<Mutex<Vec<String>>>::default(), Arc::<Notify>::default());
        let shared = (plane.url().replace("https://", ""), heads.clone(), freeze.clone());
        let server = Server::accept(move |client| {
            let (address, heads, freeze) = shared.clone();
            // Clients hang up, which does not concern the proxy.
            async move { drop(relay(client, &address, &heads, &freeze).await) }
        });
        Ok(Self { server: server.await?, heads, freeze })
    }

    /// As `host:port`.
    pub fn address(&self) -> String {
        self.server.address.to_string()
    }

    /// The head of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.heads.lock().clone()
    }

    /// Keeps the connections that are open, and passes nothing on over them. New ones work.
    pub fn freeze(&self) {
        self.freeze.notify_waiters();
    }
}

async fn relay(
    client: TcpStream,
    address: &str,
    heads: &Mutex<Vec<String>>,
    freeze: &Notify,
) -> Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    heads.lock().push(head);
    let mut server = TcpStream::connect(address).await?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::select! {
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => Ok(()),
        () = freeze.notified() => std::future::pending().await,
    }
}
