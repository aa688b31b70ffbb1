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

mod applications;
mod argocd;
mod digests;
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
mod previous_release;
mod providers;
mod rollouts;
mod scenarios;
mod sequences;
mod stage;
mod stuck;
