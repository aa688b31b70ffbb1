//! The API server's own record of the operator's requests.

use std::collections::HashMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::cluster::text;
use crate::eventually_within;

/// Tests and stand-ins are in `system:masters`, so what is left is the operator under any name.
pub(super) const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - {level: None, userGroups: [system:masters]}
  - {level: Metadata}
";

/// How long to wait for the answers to requests that the server has begun.
const IN_FLIGHT: Duration = Duration::from_secs(3);

/// Every request but the admin's. The server writes each line before it acts on the request, so
/// a change that can be seen is in the log.
#[derive(Clone, Debug)]
pub struct Audit(PathBuf);

/// A moment in the log.
#[derive(Clone, Copy, Debug)]
pub struct Mark(u64);

impl Mark {
    /// The start of the log.
    pub const START: Self = Self(0);
}

/// One request. The parts that it lacks are empty.
#[derive(Clone, PartialEq)]
#[allow(missing_docs)]
pub struct Request {
    pub user: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch` (also for an apply) or `delete`.
    pub verb: String,
    /// The plural, such as `helmreleases`.
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub user_agent: String,
    /// The HTTP status, or 0 if the server has not answered.
    pub code: u16,
}

impl Request {
    /// Whether it asks for a change, granted or not. A dry run counts.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    /// Whether it belongs to the leader election.
    pub fn is_lease(&self) -> bool {
        self.resource == "leases"
    }

    fn from_event(event: &Value) -> Self {
        let field = |pointer| text(event, pointer).to_owned();
        Self {
            user: field("/user/username"),
            verb: field("/verb"),
            resource: field("/objectRef/resource"),
            subresource: field("/objectRef/subresource"),
            namespace: field("/objectRef/namespace"),
            name: field("/objectRef/name"),
            uri: field("/requestURI"),
            user_agent: field("/userAgent"),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default() as u16,
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ({})", self.verb, self.uri, self.code)
    }
}

impl Audit {
    pub(crate) fn in_file(path: PathBuf) -> Self {
        Self(path)
    }

    /// The flags that make a server write it.
    pub(crate) fn flags(&self) -> [String; 3] {
        let path = format!("--audit-log-path={}", self.0.display());
        [path, "--audit-log-mode=blocking".into(), "--audit-log-maxsize=100000".into()]
    }

    /// The server appends, so it goes on at the start.
    pub(crate) fn clear(&self) -> Result<()> {
        Ok(fs::write(&self.0, "")?)
    }

    /// Now.
    pub fn mark(&self) -> Mark {
        Mark(fs::metadata(&self.0).map_or(0, |file| file.len()))
    }

    /// The requests that arrived since the mark, in order.
    pub async fn requests_since(&self, mark: Mark) -> Result<Vec<Request>> {
        let count = self.read(mark)?.len();
        let arrived = || Ok(self.read(mark)?.into_iter().take(count).collect::<Vec<_>>());
        let answered = || async {
            let requests = arrived()?;
            ensure!(requests.iter().all(|request| request.code != 0 || request.verb == "watch"));
            Ok(requests)
        };
        // A server that was stopped never answers.
        eventually_within(IN_FLIGHT, "all are answered", answered).await.or_else(|_| arrived())
    }

    /// The writes since the mark, status and events among them, but not the lease's.
    pub async fn writes_since(&self, mark: Mark) -> Result<Vec<Request>> {
        let mut requests = self.requests_since(mark).await?;
        requests.retain(|request| request.is_write() && !request.is_lease());
        Ok(requests)
    }

    /// Fails if there was a write since the mark.
    pub async fn assert_silent_since(&self, mark: Mark) -> Result<()> {
        let writes = self.writes_since(mark).await?;
        ensure!(writes.is_empty(), "expected no writes, but found {writes:#?}");
        Ok(())
    }

    /// Waits, and fails if there was a write meanwhile.
    pub async fn assert_silent_for(&self, duration: Duration) -> Result<()> {
        let mark = self.mark();
        tokio::time::sleep(duration).await;
        self.assert_silent_since(mark).await
    }

    fn read(&self, mark: Mark) -> Result<Vec<Request>> {
        let mut log = Vec::new();
        let mut file = File::open(&self.0)?;
        file.seek(SeekFrom::Start(mark.0))?;
        file.read_to_end(&mut log)?;

        let mut requests = Vec::new();
        let mut positions = HashMap::new();
        // The first and the last line may be cut, by the mark and by the server's writing.
        let lines = log.split(|&byte| byte == b'\n');
        for event in lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok()) {
            let id = text(&event, "/auditID");
            if event["stage"] == "RequestReceived" {
                positions.insert(id.to_owned(), requests.len());
                requests.push(Request::from_event(&event));
            } else if let Some(&position) = positions.get(id) {
                requests[position] = Request::from_event(&event);
            }
        }
        Ok(requests)
    }
}
