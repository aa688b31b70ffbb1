//! Turns kubeconfig files into clients, with errors that quote nothing from the file.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use platform_mesh_subroutines::runtime::cluster::{connect, connect_with};

/// A client for `file`, or else for `$KUBECONFIG`, the Pod's cluster or `~/.kube/config`.
pub(crate) async fn client(file: Option<&Path>, context: Option<&str>) -> Result<Client> {
    Ok(open(file, context).await?.1)
}

/// Like [`client`], but the client calls `on_unauthorized` whenever the server answers with 401.
pub(crate) async fn client_with(
    file: Option<&Path>,
    on_unauthorized: impl Fn() + Clone + Send + Sync + 'static,
) -> Result<Client> {
    Ok(load(file, None, |config| connect_with(config, on_unauthorized)).await?.1)
}

/// Like [`client`], with its configuration.
pub(crate) async fn open(file: Option<&Path>, context: Option<&str>) -> Result<(Config, Client)> {
    load(file, context, connect).await
}

async fn load(
    file: Option<&Path>,
    context: Option<&str>,
    connect: impl FnOnce(Config) -> kube::Result<Client>,
) -> Result<(Config, Client)> {
    let variable = std::env::var("KUBECONFIG").ok().filter(|paths| !paths.is_empty());
    let (origin, kubeconfig) = match (file, variable) {
        (Some(file), _) => (file.display().to_string(), Kubeconfig::read_from(file)),
        (None, Some(paths)) => (paths, Kubeconfig::read()),
        (None, None) => match Config::incluster() {
            Ok(config) if context.is_none() => return Ok((config.clone(), connect(config)?)),
            _ => ("~/.kube/config".to_owned(), Kubeconfig::read()),
        },
    };
    let options = KubeConfigOptions { context: context.map(String::from), ..Default::default() };
    let client = async {
        let kubeconfig = kubeconfig.map_err(without_content)?;
        let config =
            Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(without_content)?;
        anyhow::Ok((config.clone(), connect(config).map_err(|error| anyhow!("{error}"))?))
    };
    client.await.with_context(|| format!("cannot use the kubeconfig {origin}"))
}

/// The parser's message shows the lines around the fault, which may hold a key or a token.
fn without_content(error: KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::Parse(_) => anyhow!("the file is not valid YAML, or not a kubeconfig"),
        KubeconfigError::ReadConfig(cause, _) => cause.into(),
        other => anyhow!("{other}"),
    }
}
