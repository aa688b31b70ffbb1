//! Delivery as the controllers see it, on the real ones and on the stand-ins.

/// Makes a test of each scenario for the real controller, and one for its stand-in. A scenario is
/// an async function of a `Stage`.
macro_rules! on_both {
    (@test $scenario:ident, Flux) => {
        #[tokio::test]
        async fn on_the_flux_stand_in() -> anyhow::Result<()> {
            let controllers = platform_mesh_e2e::Platform::start().await?;
            $scenario(&mut Stage::prepare(&controllers, Technology::Flux).await?).await
        }

        on_both!(@real $scenario, Flux);
    };
    (@real $scenario:ident, Flux) => {
        #[tokio::test]
        #[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
        async fn on_real_flux() -> anyhow::Result<()> {
            let controllers = platform_mesh_e2e::RealPlatform::with_flux().await?;
            $scenario(&mut Stage::prepare(&controllers, Technology::Flux).await?).await
        }
    };
    (@test $scenario:ident, ArgoCd) => {
        #[tokio::test]
        async fn on_the_argocd_stand_in() -> anyhow::Result<()> {
            let controllers = platform_mesh_e2e::Platform::start().await?;
            $scenario(&mut Stage::prepare(&controllers, Technology::ArgoCd).await?).await
        }

        on_both!(@real $scenario, ArgoCd);
    };
    (@real $scenario:ident, ArgoCd) => {
        #[tokio::test]
        #[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
        async fn on_real_argocd() -> anyhow::Result<()> {
            platform_mesh_e2e::in_own_network(async || {
                let controllers = platform_mesh_e2e::RealPlatform::with_argocd("team-*").await?;
                $scenario(&mut Stage::prepare(&controllers, Technology::ArgoCd).await?).await
            })
            .await
        }
    };
    ($($scenario:ident: $($technology:ident),+;)+) => {$(
        mod $scenario {
            use super::*;
            $(on_both!(@test $scenario, $technology);)+
        }
    )+};
}

/// Like `on_both`, for scenarios that need real objects. The stand-in for Flux runs `helm`, and Argo CD has none.
macro_rules! with_objects {
    (@test $scenario:ident, Flux) => {
        #[tokio::test]
        async fn on_the_flux_stand_in() -> anyhow::Result<()> {
            let controllers = platform_mesh_e2e::Platform::start().await?;
            controllers.flux.run_helm(&controllers.plane).await?;
            $scenario(&mut Stage::prepare(&controllers, Technology::Flux).await?).await
        }

        on_both!(@real $scenario, Flux);
    };
    (@test $scenario:ident, FluxWithServers) => {
        #[tokio::test]
        async fn on_the_flux_stand_in() -> anyhow::Result<()> {
            let controllers = platform_mesh_e2e::Platform::start().await?;
            let servers = platform_mesh_e2e::ArtifactServers::start(&controllers.plane.sandbox).await?;
            let controllers = controllers.with_servers(servers.into());
            controllers.flux.run_helm(&controllers.plane).await?;
            $scenario(&mut Stage::prepare(&controllers, Technology::Flux).await?).await
        }

        on_both!(@real $scenario, Flux);
    };
    (@test $scenario:ident, ArgoCd) => {
        on_both!(@real $scenario, ArgoCd);
    };
    ($($scenario:ident: $($technology:ident),+;)+) => {$(
        mod $scenario {
            use super::*;
            $(with_objects!(@test $scenario, $technology);)+
        }
    )+};
}

/// Like `with_objects`, on a real node. A scenario is an async function of a `Stage` and a `Node`.
macro_rules! on_a_node {
    (@test $scenario:ident, Flux) => {
        #[tokio::test]
        #[cfg_attr(not(root), ignore = "needs root")]
        async fn on_the_flux_stand_in() -> anyhow::Result<()> {
            on_a_node!(@run $scenario, Flux, {
                let controllers = platform_mesh_e2e::Platform::start().await?;
                controllers.flux.run_helm(&controllers.plane).await?;
                controllers
            })
        }

        #[tokio::test]
        #[cfg_attr(not(all(root, controller_binaries)), ignore = "needs root and CONTROLLER_BINARIES")]
        async fn on_real_flux() -> anyhow::Result<()> {
            on_a_node!(@run $scenario, Flux, platform_mesh_e2e::RealPlatform::with_flux().await?)
        }
    };
    (@test $scenario:ident, ArgoCd) => {
        #[tokio::test]
        #[cfg_attr(not(all(root, controller_binaries)), ignore = "needs root and CONTROLLER_BINARIES")]
        async fn on_real_argocd() -> anyhow::Result<()> {
            on_a_node!(@run $scenario, ArgoCd, platform_mesh_e2e::RealPlatform::with_argocd("team-*").await?)
        }
    };
    (@run $scenario:ident, $technology:ident, $controllers:expr) => {
        platform_mesh_e2e::on_a_node(async || {
            let controllers = $controllers;
            let node = platform_mesh_e2e::Node::start(&controllers.plane).await?;
            $scenario(&mut Stage::prepare(&controllers, Technology::$technology).await?, &node).await
        })
        .await
    };
    ($($scenario:ident: $($technology:ident),+;)+) => {$(
        mod $scenario {
            use super::*;
            $(on_a_node!(@test $scenario, $technology);)+
        }
    )+};
}

mod applications;
mod argocd;
mod data;
mod digests;
mod existing_objects;
mod failed_installs;
mod gate;
mod halts;
mod health;
mod images;
mod impacts;
mod kept;
mod ocm;
mod order;
mod overlays;
mod owners;
mod pins;
mod previews;
mod previous_release;
mod providers;
mod reach;
mod rollouts;
mod scenarios;
mod sequences;
mod shared_namespaces;
mod stage;
mod stuck;
mod workloads;
