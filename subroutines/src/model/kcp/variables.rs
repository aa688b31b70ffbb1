//! The variables of the manifests' templates.

use base64::prelude::{BASE64_STANDARD, Engine};
use platform_mesh_api::{Exposure, FeatureToggle};
use serde_json::{Map, Value};

use super::toggles;
use crate::base::yaml;
use crate::settings::KcpSettings;

pub(crate) const AUDIENCES: &str = "welcomeAudiences";
pub(crate) const DOMAIN_CA: &str = "domainCA";
pub(crate) const DOMAIN_CA_PEM: &str = "domainCADec";
pub(crate) const IDP_WEBHOOK_CA: &str =
    "identityproviderconfiguration-validator.webhooks.core.platform-mesh.io.ca-bundle";
pub(crate) const ACCOUNT_WEBHOOK_CAS: [&str; 2] = [
    "account-operator.webhooks.core.platform-mesh.io.ca-bundle",
    "organization-validator.webhooks.core.platform-mesh.io.ca-bundle",
];

/// The variables that hold the identity hashes of kcp's own exports, and those exports.
pub(crate) const HASHES: [(&str, &str); 3] = [
    ("apiExportRootTenancyKcpIoIdentityHash", "tenancy.kcp.io"),
    ("apiExportRootShardsKcpIoIdentityHash", "shards.core.kcp.io"),
    ("apiExportRootTopologyKcpIoIdentityHash", "topology.kcp.io"),
];

/// The same for the platform's exports, which the manifests themselves create.
pub(crate) const PLATFORM_HASHES: [(&str, &str); 2] = [
    ("apiExportSystemPlatformMeshIoIdentityHash", "system.platform-mesh.io"),
    ("apiExportCorePlatformMeshIoIdentityHash", super::connection::CORE_EXPORT),
];

/// What templates can print.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Variables(pub Map<String, Value>);

impl Variables {
    /// Those that need no cluster.
    pub fn new(
        exposure: &Exposure,
        features: &[FeatureToggle],
        flags: &KcpSettings,
    ) -> Result<Self, String> {
        check_exposure(exposure).map_err(|(field, why)| format!("spec.exposure.{field}: {why}"))?;
        let mut variables = Self::default();
        variables.set("baseDomain", exposure.base_domain());
        variables.set("baseDomainPort", exposure.authority(&[80, 443]));
        variables.set("port", exposure.port().to_string());
        variables.set("protocol", exposure.protocol());
        for (name, toggle) in [
            ("featureDisableEmailVerification", toggles::NO_EMAIL_VERIFICATION),
            ("featureDisableContentConfigurations", toggles::NO_CONTENT_CONFIGURATIONS),
            ("featureEnableTerminalControllerManager", toggles::TERMINAL),
        ] {
            variables.set(name, toggles::is_on(features, toggle).to_string());
        }
        variables.set("registrationAllowed", flags.idp_registration_allowed);
        variables.set_list("welcomeAdditionalRedirectUris", &flags.idp_redirect_uris);
        variables.set_list(
            "welcomeAdditionalPostLogoutRedirectUris",
            &flags.idp_post_logout_redirect_uris,
        );
        Ok(variables)
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn set_base64(&mut self, name: &str, text: &str) {
        self.set(name, BASE64_STANDARD.encode(text));
    }

    pub fn set_list(&mut self, name: &str, items: &[String]) {
        self.set(name, Vec::from_iter(items.iter().map(|item| scalar(item))));
    }
}

/// The error is a field, and what is wrong with it.
pub(crate) fn check_exposure(exposure: &Exposure) -> Result<(), (&'static str, &'static str)> {
    let is_plain = |text: &str| text.chars().all(|c| c.is_alphanumeric() || ".-_:[]".contains(c));
    if !is_plain(exposure.base_domain()) {
        Err(("baseDomain", "must be a host name, such as portal.example.com"))
    } else if !is_plain(exposure.protocol()) {
        Err(("protocol", "must be a URL scheme, such as https"))
    } else if u16::try_from(exposure.port()).is_err() {
        Err(("port", "must be between 1 and 65535"))
    } else {
        Ok(())
    }
}

/// Quotes the text if YAML would not read it as a string. Manifests print values without quotes.
pub(crate) fn scalar(text: &str) -> String {
    match yaml::parse(&format!("- {text}")) {
        Ok(Value::Array(items)) if items == [text] => text.into(),
        _ => Value::from(text).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_when_it_is_printed_without_quotes() {
        for text in ["http://localhost:4300/callback*", "1e30", "true", "*", "a\n- b", "a #b", ""] {
            assert_eq!(yaml::parse(&format!("- {}", scalar(text))), Ok(serde_json::json!([text])));
        }
        assert_eq!(scalar("https://a/b*"), "https://a/b*");
    }

    #[test]
    fn a_domain_cannot_add_fields_to_a_manifest() {
        let exposure = Exposure { base_domain: Some("a\nkey: b".into()), ..Exposure::default() };
        assert!(Variables::new(&exposure, &[], &KcpSettings::default()).is_err());
    }
}
