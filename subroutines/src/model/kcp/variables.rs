//! The variables of the manifests' templates.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use platform_mesh_api::{Exposure, FeatureToggle};
use serde_json::{Map, Value};

use super::toggles;
use crate::base::yaml;
use crate::settings::Settings;

pub(crate) const AUDIENCES: &str = "welcomeAudiences";
pub(crate) const DOMAIN_CA: &str = "domainCA";
pub(crate) const DOMAIN_CA_PEM: &str = "domainCADec";
pub(crate) const IDP_WEBHOOK_CAS: [&str; 3] = [
    "identityproviderconfiguration-validator.webhooks.core.platform-mesh.io.ca-bundle",
    "idpregistration-validator.webhooks.core.platform-mesh.io.ca-bundle",
    "idpregistration-mutator.webhooks.core.platform-mesh.io.ca-bundle",
];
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

/// Like [`HASHES`], for the platform's exports, which the manifests themselves create.
pub(crate) const PLATFORM_HASHES: [(&str, &str); 2] = [
    ("apiExportSystemPlatformMeshIoIdentityHash", "system.platform-mesh.io"),
    ("apiExportCorePlatformMeshIoIdentityHash", super::connection::CORE_EXPORT),
];

/// The variables that say whether a toggle is on, and those toggles.
const TOGGLES: [(&str, &str); 4] = [
    ("featureDisableEmailVerification", toggles::NO_EMAIL_VERIFICATION),
    ("featureDisableContentConfigurations", toggles::NO_CONTENT_CONFIGURATIONS),
    ("featureDisableIDPWebhook", toggles::NO_IDP_WEBHOOK),
    ("featureEnableTerminalControllerManager", toggles::TERMINAL),
];

/// Where the platform is reached. The profile's templates have these variables too.
pub(crate) fn addresses(exposure: &Exposure, flags: &Settings) -> Map<String, Value> {
    let variables = [
        ("baseDomain", exposure.base_domain().to_owned()),
        ("port", exposure.port().to_string()),
        ("protocol", exposure.protocol().to_owned()),
        ("baseDomainPort", exposure.authority(&[80, 443])),
        ("baseDomainWithPort", exposure.authority(&[443])),
        ("internalFrontProxyUrl", flags.kcp.place.front_proxy_url()),
        ("gatewayServiceClusterIP", flags.render.gateway_service_cluster_ip.clone()),
    ];
    let traefik = exposure.traefik_cluster_ip().map(|ip| ("traefikClusterIP", ip.to_owned()));
    variables.into_iter().chain(traefik).map(|(name, v)| (name.to_owned(), v.into())).collect()
}

/// The toggles' variables for one file. Older manifests compare a variable with `"true"`. Newer manifests
/// write `if .name`, for which the string `"false"` would count as true.
pub(crate) fn toggles_for(file: &str, features: &[FeatureToggle]) -> Map<String, Value> {
    let mut actions = file.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0));
    let wants_strings =
        actions.any(|code| code.contains(r#""true""#) || code.contains(r#""false""#));
    let variable = |(name, toggle): (&str, &str)| {
        let is_on = toggles::is_on(features, toggle);
        (name.to_owned(), if wants_strings { is_on.to_string().into() } else { is_on.into() })
    };
    TOGGLES.into_iter().map(variable).collect()
}

/// What templates can print.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Variables(pub Map<String, Value>);

impl Variables {
    /// The variables that are known without a cluster.
    pub fn new(exposure: &Exposure, flags: &Settings, user_claim: &str) -> Result<Self, String> {
        check_exposure(exposure).map_err(|(field, why)| format!("spec.exposure.{field}: {why}"))?;
        let mut variables = Self(addresses(exposure, flags));
        let traefik =
            exposure.traefik_cluster_ip().unwrap_or(&flags.render.gateway_service_cluster_ip);
        variables.set("traefikClusterIP", traefik);
        variables.set("userClaim", user_claim);
        let flags = &flags.kcp;
        variables.set("registrationAllowed", flags.idp_registration_allowed);
        variables
            .set_list("welcomeAdditionalRedirectUris", &flags.idp_welcome_additional_redirect_uris);
        variables.set_list(
            "welcomeAdditionalPostLogoutRedirectUris",
            &flags.idp_welcome_additional_post_logout_redirect_uris,
        );
        Ok(variables)
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn set_base64(&mut self, name: &str, text: &str) {
        self.set(name, BASE64_STANDARD.encode(text));
    }

    /// Leaves out empty items, which a chart passes for a flag that is not set.
    pub fn set_list(&mut self, name: &str, items: &[String]) {
        self.set(
            name,
            Vec::from_iter(items.iter().filter(|item| !item.is_empty()).map(|item| scalar(item))),
        );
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
    } else if exposure.traefik_cluster_ip().is_some_and(|ip| ip.parse::<IpAddr>().is_err()) {
        Err(("traefikClusterIP", "must be an IP address"))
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
        assert!(Variables::new(&exposure, &Settings::default(), "email").is_err());
    }

    #[test]
    fn a_toggle_is_a_string_only_in_a_file_that_compares_with_one() {
        let value = |file| toggles_for(file, &[])["featureDisableIDPWebhook"].clone();
        assert_eq!(value(r#"{{ if eq .featureDisableIDPWebhook "true" }}"#), "false");
        assert_eq!(value(r#"{{ if .featureDisableIDPWebhook }}a: "true"{{ end }}"#), false);
    }
}
