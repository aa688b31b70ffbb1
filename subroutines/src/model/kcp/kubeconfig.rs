//! The kubeconfigs that the operator reads and writes. No error quotes a kubeconfig.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::base::yaml;

const CA: &str = "certificate-authority-data";

/// The key of a Secret that holds a kubeconfig.
pub(crate) const KEY: &str = "kubeconfig";

/// The Secret's key that has the token alone. Clients reload that file, and not an inline token.
pub(crate) const TOKEN_KEY: &str = "token";

/// The key of a kubeconfig that has its client certificate in the two files beside it. client-go reloads
/// those files, but refuses a kubeconfig that has a certificate both inline and as a file.
const FILES_KEY: &str = "kubeconfig-files";

/// The fields of a user that can be files, and the keys of those files.
const CERTIFICATE_FILES: [(&str, &str); 2] =
    [("client-certificate", "tls.crt"), ("client-key", "tls.key")];

/// A kubeconfig with at least one cluster. Whatever is not changed stays as it was read.
#[derive(Clone, PartialEq)]
pub(crate) struct Kubeconfig(Value);

impl Kubeconfig {
    pub fn parse(text: &str) -> Result<Self, String> {
        let value =
            yaml::parse(text).map_err(|error| format!("is not YAML (line {})", error.line))?;
        let clusters = value["clusters"].as_array().filter(|clusters| !clusters.is_empty());
        if !clusters.is_some_and(|all| all.iter().all(|entry| entry["cluster"].is_object())) {
            return Err("is not a kubeconfig with a cluster".into());
        }
        Ok(Self(value))
    }

    /// The kubeconfig with which kcp's shards call their authorization webhook.
    pub fn webhook(server: &str) -> Self {
        Self::single(["webhook", "", "webhook"], server, None)
    }

    pub fn scoped(server: &str, token: &str) -> Self {
        Self::with_inline_token(server, token).with_token(token)
    }

    /// A kubeconfig for a token that is never renewed, and so needs no token file.
    pub fn with_inline_token(server: &str, token: &str) -> Self {
        let names = ["default-cluster", "default-auth", "default-context"];
        Self::single(names, server, Some(json!({"token": token})))
    }

    /// Whether a client would do the same with both kubeconfigs.
    pub fn means_the_same_as(&self, other: &Self) -> bool {
        ["clusters", "users", "contexts", "current-context"]
            .iter()
            .all(|key| self.0[key] == other.0[key])
    }

    /// A kubeconfig with a client certificate and its key, both as PEM.
    pub fn with_certificate(server: &str, certificate: &str, key: &str) -> Self {
        let user = json!({
            "client-certificate-data": BASE64_STANDARD.encode(certificate),
            "client-key-data": BASE64_STANDARD.encode(key),
        });
        Self::single(["kcp", "admin", "kcp"], server, Some(user))
    }

    fn single([cluster, user, context]: [&str; 3], server: &str, login: Option<Value>) -> Self {
        let users = Vec::from_iter(login.map(|login| json!({"name": user, "user": login})));
        Self(json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": cluster, "cluster": {"server": server}}],
            "users": users,
            "contexts": [{"name": context, "context": {"cluster": cluster, "user": user}}],
            "current-context": context,
        }))
    }

    pub fn with_server(mut self, server: &str) -> Self {
        for cluster in self.clusters_mut() {
            cluster["server"] = server.into();
        }
        self
    }

    /// Makes every cluster trust this PEM, and nothing else.
    pub fn with_ca(mut self, pem: &str) -> Self {
        for cluster in self.clusters_mut().filter_map(Value::as_object_mut) {
            cluster.insert(CA.into(), BASE64_STANDARD.encode(pem).into());
            cluster.remove("certificate-authority");
            cluster.remove("insecure-skip-tls-verify");
        }
        self
    }

    /// Gives the first user this token, inline and as a file.
    pub fn with_token(mut self, token: &str) -> Self {
        if let Some(user) = self.0.pointer_mut("/users/0/user") {
            *user = json!({"token": token, "tokenFile": TOKEN_KEY});
        }
        self
    }

    pub fn server(&self) -> &str {
        self.0["clusters"][0]["cluster"]["server"].as_str().unwrap_or_default()
    }

    pub fn token(&self) -> Option<&str> {
        self.0.pointer("/users/0/user/token")?.as_str()
    }

    /// The token, if the kubeconfig expects it in a file beside itself.
    pub fn token_for_file(&self) -> Option<&str> {
        self.token().filter(|_| self.0["users"][0]["user"]["tokenFile"] == TOKEN_KEY)
    }

    /// The keys and texts of a Secret that holds the kubeconfig.
    pub fn secret_data(&self) -> Vec<(&'static str, String)> {
        let mut data = vec![(KEY, self.to_yaml())];
        data.extend(self.token_for_file().map(|token| (TOKEN_KEY, token.to_owned())));
        data.extend(self.certificate_files().into_iter().flatten());
        data
    }

    fn certificate_files(&self) -> Option<Vec<(&'static str, String)>> {
        let (mut copy, mut files) = (self.0.clone(), Vec::new());
        let named = |list: &Value, name: &Value| {
            list.as_array()?.iter().position(|entry| entry["name"] == *name)
        };
        let context = named(&copy["contexts"], &copy["current-context"])?;
        let user = named(&copy["users"], &copy["contexts"][context]["context"]["user"])?;
        let user = copy["users"][user].get_mut("user")?.as_object_mut()?;
        for (field, file) in CERTIFICATE_FILES {
            let pem = BASE64_STANDARD.decode(user.remove(&format!("{field}-data"))?.as_str()?);
            files.push((file, String::from_utf8(pem.ok()?).ok()?));
            user.insert(field.into(), file.into());
        }
        files.push((FILES_KEY, yaml::to_string(&copy)));
        Some(files)
    }

    /// The server of the cluster that the current context names, or else of the first.
    pub fn current_server(&self) -> &str {
        let named = |list: &str, name: &Value| {
            self.0[list].as_array()?.iter().find(|entry| entry["name"] == *name)
        };
        let context = named("contexts", &self.0["current-context"]);
        let cluster = context.and_then(|entry| named("clusters", &entry["context"]["cluster"]));
        cluster.and_then(|entry| entry["cluster"]["server"].as_str()).unwrap_or(self.server())
    }

    /// The CA of each cluster, as PEM; empty for a cluster without a CA that a client could use.
    pub fn authorities(&self) -> impl Iterator<Item = String> {
        self.0["clusters"].as_array().into_iter().flatten().map(|entry| {
            let pem = BASE64_STANDARD.decode(entry["cluster"][CA].as_str().unwrap_or_default());
            String::from_utf8(pem.unwrap_or_default()).unwrap_or_default()
        })
    }

    /// Whether using the kubeconfig would run a program or read one of the operator's files.
    pub fn reaches_outside(&self) -> bool {
        let has = |list: &str, part: &str, keys: &[&str]| {
            let mut entries = self.0[list].as_array().into_iter().flatten();
            entries.any(|entry| keys.iter().any(|key| !entry[part][key].is_null()))
        };
        has(
            "users",
            "user",
            &["exec", "auth-provider", "tokenFile", "client-certificate", "client-key"],
        ) || has("clusters", "cluster", &["certificate-authority"])
    }

    pub fn to_yaml(&self) -> String {
        yaml::to_string(&self.0)
    }

    fn clusters_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let entries = self.0["clusters"].as_array_mut().into_iter().flatten();
        entries.map(|entry| &mut entry["cluster"])
    }
}

/// The certificates of several PEM texts, in order and each once.
pub(crate) fn bundle(pems: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let (mut bundle, mut seen) = (String::new(), Vec::new());
    for pem in pems {
        let blocks = pem.as_ref().split(BEGIN).skip(1);
        for (body, _) in blocks.filter_map(|block| block.split_once(END)) {
            let lines: Vec<_> = body.split_whitespace().collect();
            if !seen.contains(&lines.concat()) {
                bundle += &format!("{BEGIN}\n{}\n{END}\n", lines.join("\n"));
                seen.push(lines.concat());
            }
        }
    }
    bundle
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pem(body: &str) -> String {
        format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")
    }

    #[test]
    fn a_bundle_has_each_certificate_once_however_it_is_wrapped() {
        let texts = [pem("AAAA") + &pem("BBBB"), pem("AA\r\nAA"), "no PEM".into(), pem("CCCC")];
        assert_eq!(bundle(texts), [pem("AAAA"), pem("BBBB"), pem("CCCC")].concat());
    }

    #[test]
    fn a_copy_keeps_its_users_and_trusts_only_the_new_ca() {
        let text = "
clusters:
  - {name: a, cluster: {server: x, insecure-skip-tls-verify: true, tls-server-name: kept}}
  - {name: b, cluster: {server: x, certificate-authority: /ca}}
users: [{name: admin, user: {client-key-data: a2V5}}]";
        let copy = Kubeconfig::parse(text).unwrap().with_server("https://new").with_ca("pem");
        let cluster = json!({"server": "https://new", CA: "cGVt"});
        assert_eq!(copy.0["clusters"][1]["cluster"], cluster);
        assert_eq!(copy.0["clusters"][0]["cluster"].as_object().unwrap().len(), 3);
        assert_eq!(copy.0["users"][0]["user"]["client-key-data"], "a2V5");
        assert!(Kubeconfig::parse(&copy.to_yaml()).unwrap() == copy && !copy.reaches_outside());
    }

    #[test]
    fn what_is_no_kubeconfig_is_refused_without_being_quoted() {
        for text in ["", "hunter2", "clusters: []", "clusters: [hunter2]", "a: [hunter2"] {
            assert!(!Kubeconfig::parse(text).err().unwrap().contains("hunter2"));
        }
        let plugin = "{clusters: [{cluster: {}}], users: [{user: {exec: {command: x}}}]}";
        for text in [plugin, "{clusters: [{cluster: {certificate-authority: /ca}}]}"] {
            assert!(Kubeconfig::parse(text).unwrap().reaches_outside());
        }
    }

    #[test]
    fn a_certificate_is_offered_inline_and_as_files_but_never_as_both_in_one_kubeconfig() {
        let data = Kubeconfig::with_certificate("https://kcp", "cert", "key").secret_data();
        let [(KEY, inline), ("tls.crt", cert), ("tls.key", key), (FILES_KEY, files)] = &data[..]
        else {
            panic!("{data:?}")
        };
        assert!(
            cert == "cert" && key == "key" && !Kubeconfig::parse(inline).unwrap().reaches_outside()
        );
        assert_eq!(
            Kubeconfig::parse(files).unwrap().0["users"][0]["user"],
            json!({"client-certificate": "tls.crt", "client-key": "tls.key"})
        );
    }
}
