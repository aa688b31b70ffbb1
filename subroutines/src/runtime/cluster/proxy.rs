//! Chooses the proxy for a server, as kubectl would.

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use itertools::Itertools;
use kube::Config;

const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

pub(super) fn proxy_for(config: &Config) -> Result<Option<Intercept>, &'static str> {
    let variable = |name: &str| {
        let spellings = [name.to_owned(), name.to_lowercase()];
        let mut values = spellings.into_iter().filter_map(|name| std::env::var(name).ok());
        values.find(|value| !value.is_empty()).unwrap_or_default()
    };
    let Some(proxy) = &config.proxy_url else { return Ok(None) };
    // kube puts the variable in the place of a `proxy-url` that the kubeconfig lacks.
    let is_from_variable = variable("HTTPS_PROXY").parse::<Uri>().is_ok_and(|uri| uri == *proxy);
    choose(&config.cluster_url, proxy, is_from_variable.then(|| variable("NO_PROXY")).as_deref())
}

/// `no_proxy` is `None` for a kubeconfig's `proxy-url`, which has no exceptions.
fn choose(
    server: &Uri,
    proxy: &Uri,
    no_proxy: Option<&str>,
) -> Result<Option<Intercept>, &'static str> {
    let through = || Matcher::builder().all(proxy.to_string());
    let any = through().build().intercept(server);
    let any =
        any.filter(|via| !via.uri().scheme_str().is_some_and(|name| name.starts_with("socks4")));
    let any = any.ok_or("the kubeconfig's proxy is no http, https or socks5 URL")?;
    let Some(no_proxy) = no_proxy else { return Ok(Some(any)) };
    if server.scheme_str() != Some("https") {
        return Ok(None);
    }
    let own_port = format!(":{}", server.port_u16().unwrap_or(443));
    let exceptions = no_proxy.split(',').map(|entry| match entry.trim() {
        "*" => "*,0.0.0.0/0,::/0",
        entry => entry.strip_suffix(&own_port).unwrap_or(entry).trim_start_matches('*'),
    });
    let exceptions = exceptions.chain([LOOPBACK]).join(",");
    Ok(through().no(exceptions).build().intercept(server))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_proxied(server: &str, no_proxy: Option<&str>) -> bool {
        let proxy = Uri::from_static("proxy.example.com:3128");
        choose(&server.parse().unwrap(), &proxy, no_proxy).unwrap().is_some()
    }

    #[test]
    fn no_proxy_reads_as_it_does_for_kubectl() {
        let (named, numbered) = ("https://api.example.com:6443", "https://10.1.2.3");
        for entries in
            ["*", "example.com", ".example.com", "*.example.com", "a, api.example.com:6443,"]
        {
            assert!(!is_proxied(named, Some(entries)), "{entries}");
        }
        for entries in ["*", "10.0.0.0/8", "10.1.2.3:443"] {
            assert!(!is_proxied(numbered, Some(entries)), "{entries}");
        }
        for entries in ["", ",", "ample.com", "api.example.com:443", "192.168.0.0/16"] {
            assert!(is_proxied(named, Some(entries)) && is_proxied(numbered, Some(entries)));
        }
    }

    #[test]
    fn only_a_proxy_url_is_used_for_loopback() {
        for server in ["https://127.0.0.1:6443", "https://localhost", "https://[::1]"] {
            assert!(!is_proxied(server, Some("")) && is_proxied(server, None), "{server}");
        }
    }

    #[test]
    fn a_proxy_of_another_sort_is_an_error_and_no_direct_connection() {
        let [server, proxy] = ["https://api", "ftp://me:hunter2@proxy"].map(Uri::from_static);
        assert_eq!(
            choose(&server, &proxy, None).err(),
            Some("the kubeconfig's proxy is no http, https or socks5 URL")
        );
    }
}
