//! What was made for a Provider or a ManagedProvider. Each thing is entered before it is written and
//! struck out after it is gone, so what leaves the spec is still found.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::base::{NAMESPACE, OBJECT_NAME};
use crate::model::kcp::Address;
use crate::model::kcp::kubeconfig::TOKEN_KEY;
use crate::object::{Key, Kind, Live, ObjectRef};

/// The record is on the owner. Whoever may edit the owner can change the record, so it proves no ownership.
pub(crate) const RECORD_ANNOTATION: &str = "providers.platform-mesh.io/inventory";

/// This is a stored format: add only fields that have a default.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ProviderRecord {
    /// The releases, with their sources and OCM objects.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub objects: BTreeSet<ObjectRef>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub secrets: BTreeSet<SecretPlace>,
    /// A ManagedProvider's Provider, and its earlier Providers.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub providers: BTreeSet<Address>,
    /// The ServiceAccount that a Provider uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<AccountGeneration>,
}

/// One key of a Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SecretPlace {
    /// If the Secret is on another cluster than the owner: the Secret with that cluster's kubeconfig.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub secret: Key,
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AccountGeneration {
    pub generation: u32,
    /// Whether the ServiceAccount's tokens expire.
    pub expiring: bool,
    /// The ServiceAccount's UID. Version 0.1 recorded none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
}

impl ProviderRecord {
    /// A record that cannot be read starts empty, which deletes nothing.
    pub fn of(owner: &Live) -> Self {
        let text = owner.annotation(RECORD_ANNOTATION).unwrap_or_default();
        let mut record: Self = serde_json::from_str(text).unwrap_or_default();
        record.secrets.retain(|place| place.check().is_ok());
        record.objects.retain(|object| object.key.namespace() == owner.key.namespace());
        record
    }
}

impl SecretPlace {
    /// The error names a field of `providerKubeconfigSecret`.
    pub fn check(&self) -> Result<(), String> {
        let is_key = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let (field, expected) = if !(OBJECT_NAME.allows)(self.secret.name()) {
            ("name", OBJECT_NAME.expected)
        } else if !(NAMESPACE.allows)(self.secret.namespace()) {
            ("namespace", NAMESPACE.expected)
        } else if self.key.is_empty() || !self.key.chars().all(is_key) {
            ("key", "a Secret's key (letters, digits, '-', '_' and '.')")
        } else {
            return Ok(());
        };
        Err(format!("spec.providerKubeconfigSecret.{field} must be {expected}"))
    }

    pub fn target(&self) -> ObjectRef {
        Kind::SECRET.at(&self.secret)
    }

    /// The key of the same Secret that has an expiring token alone.
    pub fn of_token(&self) -> Self {
        Self { key: TOKEN_KEY.into(), ..self.clone() }
    }

    pub fn is_beside(&self, other: &Self) -> bool {
        (&self.cluster, &self.secret) == (&other.cluster, &other.secret)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> ProviderRecord {
        let metadata =
            json!({"namespace": "a", "name": "shop", "annotations": {RECORD_ANNOTATION: text}});
        ProviderRecord::of(&Live::from_value(&json!({"metadata": metadata})).unwrap())
    }

    #[test]
    fn the_stored_form_opens_whole() {
        let text = concat!(
            r#"{"objects":[{"kind":"helm.toolkit.fluxcd.io/v2/HelmRelease","key":"a/web"}],"#,
            r#""secrets":[{"cluster":"edge","secret":"a/shop","key":"kubeconfig"}],"#,
            r#""providers":[{"workspace":"root:a","apiVersion":"g/v1","kind":"Provider","name":"shop"}],"#,
            r#""account":{"generation":2,"expiring":true}}"#,
        );
        assert_eq!(serde_json::to_string(&read(text)).unwrap(), text);
    }

    #[test]
    fn what_a_user_has_put_there_reaches_no_other_namespace_and_no_url() {
        let text = r#"{"objects":[{"kind":"v1/Secret","key":"b/x"}],"secrets":[{"secret":"a/../x","key":"k"}]}"#;
        for text in [text, "{", ""] {
            assert!(read(text) == ProviderRecord::default(), "{text}");
        }
    }
}
