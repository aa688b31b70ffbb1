//! An APIExport's virtual workspaces, one for each shard, which show the consumers' objects.

use std::sync::Arc;

use super::Admin;
use super::clients::Clients;
use crate::model::kcp::{Address, WorkspacePath};
use crate::runtime::Blocked;
use crate::runtime::cluster::Cluster;

/// One endpoint, with the credentials of the moment.
#[derive(Clone)]
pub(crate) struct VirtualWorkspace {
    url: String,
    clients: Arc<Clients>,
}

impl Admin<'_> {
    /// The endpoints of an APIExportEndpointSlice. A slice that does not exist has no endpoints.
    pub async fn virtual_workspaces(
        &self,
        slice: &Address,
    ) -> Result<Vec<VirtualWorkspace>, Blocked> {
        if self.phase(&slice.workspace).await?.is_none() {
            return Ok(Vec::new());
        }
        let slice = self.find_json(slice).await?.unwrap_or_default();
        let endpoints = slice["status"]["endpoints"].as_array().into_iter().flatten();
        let urls = endpoints.filter_map(|entry| Some(entry["url"].as_str()?.trim_end_matches('/')));
        Ok(urls
            .map(|url| VirtualWorkspace { url: url.into(), clients: self.clients.clone() })
            .collect())
    }
}

impl VirtualWorkspace {
    /// A client that watches all consumers. An object's key has the workspace's id in place of a namespace.
    pub fn everywhere(&self) -> Result<Cluster, Blocked> {
        self.clients.all_workspaces(&self.url)
    }

    pub fn consumer(&self, id: &str) -> Result<Arc<Cluster>, Blocked> {
        self.clients.workspace(&self.url, &WorkspacePath::parse(id).map_err(Blocked::invalid)?)
    }
}

impl PartialEq for VirtualWorkspace {
    fn eq(&self, other: &Self) -> bool {
        self.url == other.url && Arc::ptr_eq(&self.clients, &other.clients)
    }
}
