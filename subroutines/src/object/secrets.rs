//! Tells what looks secret, by its name or its shape. In doubt, a text counts as secret.

use std::ops::Range;

const SECRET_WORDS: [&str; 16] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "apikey",
    "kubeconfig",
    "connectionstring",
    "authorization",
    "dockerconfig",
    "htpasswd",
    "masterauth",
    "rocommunity",
    "rwcommunity",
    "userlist",
];
const SECRET_ENDINGS: [&str; 13] = [
    "key",
    "keys",
    "keybase",
    "pass",
    "pwd",
    "pw",
    "dsn",
    "salt",
    "pepper",
    "cookie",
    "webhookurl",
    "webhookuri",
    "slackapiurl",
];

/// A key with one of these endings names a Secret or a key in it, or is a field of Kubernetes itself.
const REFERENCES: [&str; 16] = [
    "secretname",
    "secretnames",
    "secretnamespace",
    "secretref",
    "secretrefs",
    "secretkeyref",
    "pullsecret",
    "pullsecrets",
    "existingsecret",
    "kubeconfigsecret",
    "tlssecret",
    "certsecret",
    "passwordsecret",
    "credentialssecret",
    "valueskey",
    "topologykey",
];

/// A service's hook takes no other proof than its URL.
const HOOKS: [&str; 9] = [
    "://hooks.",
    "/api/webhooks/",
    "webhook.office.com/",
    "/hooks/",
    "/webhook/",
    "/integrations/",
    "api.telegram.org/bot",
    "chat.googleapis.com/",
    "hc-ping.com/",
];

/// How well-known tokens begin. The last prefix is that of a JSON Web Token.
const TOKEN_STARTS: [&str; 13] = [
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "sk_live_",
    "hvs.",
    "AKIA",
    "AIza",
    "AGE-SECRET-KEY-",
    "eyJ",
];
const MIN_TOKEN_LENGTH: usize = 20;

/// Programs that take a password after a flag which does not say so, by how their names begin.
const PASSWORD_FLAGS: [(&[&str], &[&str]); 8] = [
    (&["mc"], &["alias"]),
    (&["stats"], &["auth"]),
    (&["mysql", "mariadb", "mongo", "sshpass", "login", "cqlsh", "cypher-shell"], &["-p"]),
    (&["redis-", "valkey-", "keydb-"], &["-a"]),
    (&["curl", "etcdctl"], &["-u", "--user"]),
    (&["ldap"], &["-w"]),
    (&["sqlcmd", "mosquitto_"], &["-P"]),
    (&["rabbitmqctl"], &["add_user", "authenticate_user"]),
];

/// nginx's directives that only name an upstream.
const UPSTREAMS: [&str; 4] = ["proxy_pass", "fastcgi_pass", "grpc_pass", "uwsgi_pass"];

/// Whether a configuration file or a script has the name of a secret with something after it, in whatever
/// syntax. A controller's message often has such a name, so only [`looks_secret`] checks a message.
pub fn names_a_secret(text: &str) -> bool {
    if !text.trim().contains(|c: char| c.is_whitespace() || "<(".contains(c)) {
        return false;
    }
    let names = text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c));
    let names = Vec::from_iter(names.filter(|name| !name.is_empty()));
    let is_secret = |name: &str| {
        name.eq_ignore_ascii_case("identified")
            || (is_secret_key(name) == Some(true) && !UPSTREAMS.contains(&name))
    };
    // Redis writes a user's password as `>password`.
    let is_acl = |line: &str| line.trim_start().starts_with("user ") && line.contains(" >");
    names.iter().rev().skip(1).any(|name| is_secret(name))
        || names.contains(&"chpasswd")
        || text.lines().any(is_acl)
        || has_password_argument(&Vec::from_iter(text.split_whitespace()))
}

/// Whether the words of a command pass a password by a short flag, as `mysql -p` does.
pub fn has_password_argument(words: &[&str]) -> bool {
    PASSWORD_FLAGS.iter().any(|(programs, flags)| {
        let starts_with =
            |word: &str, starts: &[&str]| starts.iter().any(|start| word.starts_with(start));
        let is_program =
            |word: &&str| word.split(['/', '(', '"', '\'']).any(|part| starts_with(part, programs));
        let program = words.iter().position(is_program);
        program.is_some_and(|index| words[index..].iter().any(|word| starts_with(word, flags)))
    })
}

/// Whether what is under a key is secret, if the key tells.
pub fn is_secret_key(key: &str) -> Option<bool> {
    // `replicaSecret` ends in the same letters.
    let names_a_ca = key == "caSecret" || key.ends_with("CaSecret") || key.ends_with("CASecret");
    // `NEO4J_AUTH` is a login, and the Helm value `auth` is a map of settings.
    let is_a_login = key.ends_with("_AUTH") || key.ends_with("_auth");
    let key: String =
        key.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase();
    if names_a_ca
        || REFERENCES.iter().any(|ending| key.ends_with(ending))
        || key.starts_with("existingsecret")
    {
        return Some(false);
    }
    let is_secret = is_a_login
        || SECRET_WORDS.iter().any(|word| key.contains(word))
        || SECRET_ENDINGS.iter().any(|ending| key.ends_with(ending));
    is_secret.then_some(true)
}

/// Whether a text holds a private key, a well-known token, a URL that is or has a password, or a
/// secret's name with a value.
pub fn looks_secret(text: &str) -> bool {
    secret_looking_parts(text).next().is_some()
}

pub(super) fn secret_looking_parts(text: &str) -> impl Iterator<Item = Range<usize>> {
    let private_key = text.find("PRIVATE KEY").map(|start| start..text.len());
    private_key.into_iter().chain(assigned(text)).chain(secret_words(text))
}

/// What follows a secret's name and `=` or `:`.
fn assigned(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(['=', ':']).filter_map(|(position, _)| {
        let before = text[..position].trim_end_matches([' ', '"', '\'', '\\']);
        let name = before.rsplit(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).next()?;
        if is_secret_key(name) != Some(true) && name != "sig" {
            return None;
        }
        let rest = text[position + 1..].trim_start();
        let quoted = rest.strip_prefix('"').and_then(|inside| Some(inside.find('"')? + 2));
        let length = quoted.or_else(|| rest.find(char::is_whitespace)).unwrap_or(rest.len());
        let start = text.len() - rest.len();
        Some(start..start + length)
    })
}

/// The words that are secret by their own shape, or by the word before them.
fn secret_words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_gap = |c: char| c.is_whitespace() || "\"'".contains(c);
    let (mut end, mut before) = (0, "");
    text.split_inclusive(is_gap).filter_map(move |part| {
        let (start, word) = (end, part.trim_end_matches(is_gap));
        end += part.len();
        if word.is_empty() {
            return None;
        }
        let before = std::mem::replace(&mut before, word);
        let is_flag =
            before.starts_with('-') && !before.contains('=') && is_secret_key(before) == Some(true);
        let inside = if (is_flag && !word.starts_with('-')) || before == "Bearer" || is_token(word)
        {
            0..word.len()
        } else {
            secret_in_url(word)?
        };
        Some(start + inside.start..start + inside.end)
    })
}

fn is_token(word: &str) -> bool {
    let value = word.trim_end_matches('=').rsplit(['=', ':']).next().unwrap_or_default();
    value.len() >= MIN_TOKEN_LENGTH && TOKEN_STARTS.iter().any(|start| value.starts_with(start))
}

fn secret_in_url(word: &str) -> Option<Range<usize>> {
    let in_login = word.match_indices("://").find_map(|(position, marker)| {
        let start = position + marker.len();
        let (login, _) = word[start..].rsplit_once('@')?;
        let user = login.split(':').next().filter(|user| !user.contains('/'))?;
        // A long name without a password is a token. `host:5000/image@sha256:...` has no login.
        let is_digest = word[start + login.len()..].starts_with("@sha256:");
        let secret_start = if user == login { 0 } else { user.len() + 1 };
        let is_secret = !is_digest && (user != login || user.len() >= MIN_TOKEN_LENGTH);
        is_secret.then_some(start + secret_start..start + login.len())
    });
    let is_hook = word.contains("https://") && HOOKS.iter().any(|hook| word.contains(hook));
    in_login.or(is_hook.then_some(0..word.len())).or_else(|| password_in_dsn(word))
}

/// Finds the password in a DSN without a scheme, such as `user:password@tcp(host:3306)/database`.
fn password_in_dsn(word: &str) -> Option<Range<usize>> {
    let (login, place) = word.rsplit_once('@')?;
    let (user, _) = login.split_once(':')?;
    let is_dsn = !login.contains("://") && !user.contains('/') && place.contains(['(', '/']);
    is_dsn.then_some(user.len() + 1..login.len())
}
