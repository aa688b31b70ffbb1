//! A server for OpenTofu's backend `http`, with one state and its lock.

use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Request;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::http::{Reply, Server, respond};

pub struct HttpBackend {
    server: Server,
    store: Arc<Mutex<StateStore>>,
}

#[derive(Default)]
pub struct StateStore {
    /// Null while there is no state.
    pub state: Value,
    pub lock: Option<Value>,
    /// The next write of the state starts an outage.
    pub fails_at_next_write: bool,
    /// Every request is refused.
    pub is_down: bool,
}

impl HttpBackend {
    pub async fn start() -> Result<Self> {
        let store = Arc::<Mutex<StateStore>>::default();
        let served = store.clone();
        let server =
            Server::start(move |request| std::future::ready(served.lock().answer(&request)));
        Ok(Self { server: server.await?, store })
    }

    /// The settings of a `backend "http"` block.
    pub fn settings(&self) -> Value {
        let url = format!("http://{}/state", self.server.address);
        json!({"address": url, "lock_address": url, "unlock_address": url, "retry_max": "0"})
    }

    pub fn store(&self) -> MutexGuard<'_, StateStore> {
        self.store.lock()
    }
}

impl StateStore {
    fn answer(&mut self, request: &Request<Vec<u8>>) -> Reply {
        self.is_down |= request.method() == "POST" && std::mem::take(&mut self.fails_at_next_write);
        match (request.method().as_str(), &self.lock) {
            _ if self.is_down => return Ok(respond(503, "down")),
            ("GET", _) if self.state.is_null() => return Ok(respond(404, "")),
            ("GET", _) => return Ok(respond(200, self.state.to_string())),
            ("LOCK", Some(holder)) => return Ok(respond(423, holder.to_string())),
            ("LOCK", None) => {
                let mut holder: Value = serde_json::from_slice(request.body())?;
                // The login is the Pod's name, which a real Pod would give as its hostname.
                let login = request
                    .headers()
                    .get("authorization")
                    .map_or(&[][..], |it| &it.as_bytes()["Basic ".len()..]);
                let login = String::from_utf8(BASE64_STANDARD.decode(login)?)?;
                holder["Who"] = format!("runner@{}", login.trim_end_matches(':')).into();
                self.lock = Some(holder);
            }
            ("UNLOCK", _) => self.lock = None,
            _ => self.state = serde_json::from_slice(request.body())?,
        }
        Ok(respond(200, ""))
    }
}
