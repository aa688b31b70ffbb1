use std::time::Duration;

use platform_mesh_subroutines::settings::{
    KcpPlace, KcpSettings, RenderSettings, Settings, Switches, Tenancy,
};
use tracing::level_filters::LevelFilter;

use super::BindAddress;
use crate::command::parse_operator;

/// The default settings of an operator in the namespace `home`.
fn defaults() -> Settings {
    let trusted = ["home", "platform-mesh-system"].map(String::from);
    Settings { tenancy: Tenancy::trusting(trusted, "default".into()), ..Settings::default() }
}

#[test]
fn no_flags_give_the_default_settings() {
    let flags = parse_operator("operator").unwrap();
    assert_eq!(flags.settings("home").unwrap(), defaults());
    assert_eq!(flags.warnings(), [""; 0]);
    assert_eq!(flags.servers.metrics_bind_address, BindAddress::AllInterfaces(9090));
    assert_eq!(flags.servers.health_probe_bind_address, BindAddress::AllInterfaces(8090));
    assert!(flags.servers.enable_http2 && !flags.servers.metrics_secure);
    assert_eq!(flags.process.shutdown_timeout, Duration::from_secs(60));
}

#[test]
fn every_setting_has_its_flag() {
    let flags = parse_operator(
        "operator --subroutines-deployment-enabled=false --subroutines-kcp-setup-enabled=0
         --subroutines-provider-secret-enabled=F --subroutines-wait-enabled=False
         --subroutines-feature-toggles-enabled --settle-time 250ms --allow-cross-namespace-resources
         --debug-label-value=me --remote-runtime-kubeconfig=/r --remote-runtime-infra-secret-name=s
         --remote-runtime-infra-secret-key=k --gateway-service-cluster-ip=10.0.0.1
         --workspace-dir=/w --kcp-url=https://kcp --kcp-namespace=ns --kcp-root-shard-name=shard
         --kcp-front-proxy-name=front --kcp-front-proxy-port=443 --kcp-cluster-admin-secret-name=admin
         --authorization-webhook-secret-name=hook --authorization-webhook-secret-ca-name=hook-ca
         --domain-certificate-ca-secret-name=domain --domain-certificate-ca-secret-key=tls.crt
         --idp-registration-allowed --idp-welcome-additional-redirect-uris=a*,b*
         --idp-welcome-additional-redirect-uris= --idp-welcome-additional-redirect-uris c
         --idp-welcome-additional-post-logout-redirect-uris=d
         --subroutines-deployment-enable-istio=false --is-local=T",
    )
    .unwrap();
    let expected = Settings {
        enabled: Switches {
            deployment: false,
            kcp_setup: false,
            provider_secret: false,
            feature_toggles: true,
            wait: false,
        },
        settle_time: Duration::from_millis(250),
        render: RenderSettings {
            allow_cross_namespace_resources: true,
            debug_label_value: "me".into(),
            remote_runtime_infra_secret_name: Some("s".into()),
            remote_runtime_infra_secret_key: Some("k".into()),
            gateway_service_cluster_ip: "10.0.0.1".into(),
        },
        kcp: KcpSettings {
            workspace_dir: "/w".into(),
            url: Some("https://kcp".into()),
            place: KcpPlace {
                namespace: "ns".into(),
                front_proxy_name: "front".into(),
                front_proxy_port: "443".into(),
            },
            root_shard_name: "shard".into(),
            cluster_admin_secret_name: "admin".into(),
            webhook_secret_name: "hook".into(),
            webhook_ca_secret_name: "hook-ca".into(),
            domain_certificate_ca_secret_name: "domain".into(),
            domain_certificate_ca_secret_key: "tls.crt".into(),
            idp_registration_allowed: true,
            idp_welcome_additional_redirect_uris: ["a*", "b*", "", "c"].map(String::from).into(),
            idp_welcome_additional_post_logout_redirect_uris: vec!["d".into()],
            istio: false,
            is_local: true,
        },
        ..defaults()
    };
    assert_eq!(flags.settings("home").unwrap(), expected);
}

#[test]
fn flags_repeat_and_may_precede_the_subcommand() {
    let flags = parse_operator(
        r#"--log-level warn --leader-elect --region operator --no-json=false operator --no-json
           --no-json=true --log-level=DEBUG --image-name="r/x" --environment --odd
           --metrics-bind-address=0 --health-probe-bind-address [::1]:81 --kubeconfig="#,
    )
    .unwrap();
    assert_eq!(flags.log.log_level, LevelFilter::DEBUG);
    assert!(flags.log.no_json && flags.process.leader_elect);
    assert_eq!(flags.process.region, "operator");
    assert_eq!(flags.process.environment.as_deref(), Some("--odd"));
    assert_eq!(flags.servers.metrics_bind_address, BindAddress::Off);
    assert_eq!(flags.servers.health_probe_bind_address, BindAddress::Host("::1".into(), 81));
    assert_eq!(flags.clusters.own(), None);
}

#[test]
fn a_bad_flag_is_refused_by_name() {
    for (argument, named) in [
        ("--no-such-flag", "--no-such-flag"),
        ("--leader-elect=yes", "--leader-elect"),
        ("--leader-elect false", "false"),
        ("--shutdown-timeout=60", "--shutdown-timeout"),
        ("--max-concurrent-reconciles=0", "--max-concurrent-reconciles"),
        ("--metrics-bind-address=9090", "--metrics-bind-address"),
        ("--log-level=loud", "--log-level"),
        ("--kcp-url", "--kcp-url"),
    ] {
        let error = parse_operator(&format!("operator {argument}")).unwrap_err();
        assert!(error.to_string().contains(named), "{argument}: {error}");
    }
}

#[test]
fn a_flag_without_effect_gets_one_warning() {
    let flags = parse_operator(
        "operator --subroutines-providers-workspace-enabled --gateway-class-name a --gateway-class-name=b
         --remote-runtime-infra-secret-name=s",
    )
    .unwrap();
    let warnings = flags.warnings();
    let named: Vec<_> = warnings.iter().filter_map(|warning| warning.split(' ').next()).collect();
    assert_eq!(named, ["--gateway-class-name", "--remote-runtime-infra-secret-name"]);
    assert_eq!(flags.settings("home").unwrap().render.remote_runtime_secret(), None);
}

#[test]
fn the_manual_has_every_flag() {
    let manual = include_str!("../../../docs/flags.md");
    let command =
        <super::OperatorFlags as clap::Args>::augment_args(clap::Command::new("operator"));
    let shown = command.get_arguments().filter(|flag| !flag.is_hide_set());
    let flags: Vec<_> = shown.filter_map(clap::Arg::get_long).collect();
    assert!(flags.len() > 40);
    for flag in flags {
        assert!(manual.contains(&format!("`--{flag}`")), "{flag}");
    }
}
