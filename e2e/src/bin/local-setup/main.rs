//! `cargo local-setup`: the real operator on a real API server, on this machine.

mod input;
mod kcp;
mod modules;
mod node;
mod real;
mod tour;

use platform_mesh_e2e::confined;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use platform_mesh_e2e::kcp::Kcp;
use platform_mesh_e2e::{
    Build, ControlPlane, Controllers, Crds, Credentials, Jobs, Operator, Platform, Prometheus,
    RealPlatform, Tool,
};
use tokio::signal::unix::{SignalKind, signal};

use self::input::Input;

/// Starts etcd, kube-apiserver and the operator, and delivers a platform.
#[derive(Parser)]
#[command(name = "cargo local-setup")]
struct Options {
    /// Your own PlatformMesh and profile, in place of the example. May be repeated.
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Let the real OCM controller and Flux install the example, upgrade it, fail, and roll back.
    /// It needs CONTROLLER_BINARIES.
    #[arg(long, conflicts_with = "files")]
    real: bool,

    /// Also run the kcp subroutines, with the manifests of examples/kcp. Without --real, kcp is a
    /// stand-in.
    #[arg(long)]
    kcp: bool,

    /// In place of a platform, plan, approve and apply an OpenTofu module. It needs conda or
    /// micromamba.
    #[arg(long, conflicts_with_all = ["files", "real", "kcp"])]
    modules: bool,

    /// In place of the example, run Pods on a real node, and show a crashing upgrade being halted
    /// and undone. It needs root. With --real, the real Flux and OCM install the Pods.
    #[arg(long, conflicts_with_all = ["files", "kcp", "modules", "prometheus", "operator_flags"])]
    node: bool,

    /// Also start a Prometheus that scrapes the operator and has its alerts.
    #[arg(long)]
    prometheus: bool,

    /// Further flags for the operator.
    #[arg(last = true, value_name = "OPERATOR FLAGS")]
    operator_flags: Vec<String>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    // Dropping the unfinished set-up stops its processes and removes its folder.
    let result = tokio::select! {
        result = set_up(options) => result,
        result = interrupted() => result,
    };
    if let Err(error) = &result {
        eprintln!("error: {error:#}");
    }
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn interrupted() -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = tokio::signal::ctrl_c() => result?,
        _ = terminate.recv() => {}
    }
    println!("\nStopping.");
    Ok(())
}

async fn set_up(options: Options) -> Result<()> {
    match options {
        Options { node: true, .. } => on_a_node(options).await,
        Options { modules: true, .. } => with_a_module(options).await,
        Options { real: true, .. } => on_real_controllers(options).await,
        _ => on_stand_ins(options).await,
    }
}

/// The node has a network of its own, which no other terminal reaches, so the set-up does not stay up.
async fn on_a_node(options: Options) -> Result<()> {
    if let Some(ending) = confined(Build::Debug, std::env::args().skip(1)).await? {
        anyhow::ensure!(ending.success(), "the set-up on the node has failed");
        return Ok(());
    }
    println!(
        "Real:      etcd, kube-apiserver, a kubelet with containerd, Helm, and the operator as a Pod."
    );
    if options.real {
        println!("           Also Flux and OCM.\n\nStarting them...");
        return node::show(&RealPlatform::with_flux().await?).await;
    }
    println!("Stand-ins: OCM, and Flux, which runs `helm`.\n\nStarting them...");
    let platform = Platform::installed_on(ControlPlane::start_new().await?, Crds::Small).await?;
    platform.flux.run_helm(&platform.plane).await?;
    node::show(&platform).await
}

async fn with_a_module(mut options: Options) -> Result<()> {
    println!("Real:      etcd, kube-apiserver, the job controller, the operator and OpenTofu.");
    println!("Stand-ins: Flux, and the kubelet, which runs each Job's command as a process.");
    println!("\nStarting the control plane and the operator...");
    let platform = Platform::installed_on(ControlPlane::start_new().await?, Crds::Small).await?;
    options.operator_flags.splice(..0, Jobs::FLAGS.map(String::from));
    let (_, operator) = start_operator(&options, &platform).await?;
    let _prometheus = prometheus(&options, &platform, &operator).await?;

    let _running = modules::show(&platform).await?;
    tour::silence(&platform).await?;
    stay(&platform, &operator, None, modules::to_try(Build::Debug.binary().await?)).await
}

async fn on_real_controllers(options: Options) -> Result<()> {
    let mut input = Input::read(&[])?;
    println!(
        "Real: etcd, kube-apiserver, the operator, the OCM controller, Flux, an OCI registry,"
    );
    println!("      a Helm repository and a git server. No Pod can run, so each chart holds one");
    println!("      ConfigMap.");
    if options.kcp {
        input.switch_on(kcp::FEATURE);
        println!(
            "      Also kcp, as one shard. Its operator, cert-manager and security-operator are"
        );
        println!("      stand-ins.");
    }
    println!("\nStarting them...");
    let platform = RealPlatform::with_flux().await?;
    let (kcp, operator) = start_operator(&options, &platform).await?;
    let _prometheus = prometheus(&options, &platform, &operator).await?;

    real::publish_first_version(&platform).await?;
    input.use_registry(&platform.servers.registry.url());
    input.apply(&platform).await?;
    tour::deliver(&platform, &input.mesh).await?;
    real::show_installed(&platform).await?;
    if kcp.is_some() {
        kcp::show(&platform, &input.mesh).await?;
    }
    real::upgrade_fail_and_roll_back(&platform, &input.mesh).await?;
    kcp::silent_during(kcp.as_ref(), tour::silence(&platform)).await?;
    stay(&platform, &operator, kcp.as_ref(), real::to_try(&input.mesh)).await
}

/// With `--kcp` it first starts that.
async fn start_operator(
    options: &Options,
    platform: &impl Controllers,
) -> Result<(Option<Kcp>, Operator)> {
    let (kcp, kcp_flags) =
        if options.kcp { Some(kcp::start(platform).await?) } else { None }.unzip();
    let launch = platform.plane().operator().args(kcp_flags.unwrap_or_default());
    Ok((kcp, launch.args(&options.operator_flags).quiet().start().await?))
}

async fn prometheus(
    options: &Options,
    platform: &impl Controllers,
    operator: &Operator,
) -> Result<Option<Prometheus>> {
    if !options.prometheus {
        return Ok(None);
    }
    let prometheus =
        Prometheus::start(&platform.plane().sandbox, &operator.metrics_address()).await?;
    println!("Prometheus, with {} rules: {}", prometheus.rules().await?.len(), prometheus.url());
    Ok(Some(prometheus))
}

async fn on_stand_ins(options: Options) -> Result<()> {
    let mut input = Input::read(&options.files)?;
    if options.kcp && options.files.is_empty() {
        input.switch_on(kcp::FEATURE);
    }
    println!("Real:      etcd, kube-apiserver and the operator.");
    println!("Stand-ins: OCM, Flux and Argo CD. They invent versions and report statuses;");
    println!("           no chart is fetched and no workload runs.");
    if options.kcp {
        println!("           kcp, as one real API server for each workspace, with its operator,");
        println!("           cert-manager and security-operator.");
    }

    println!("\nStarting the control plane and the operator...");
    let platform = Platform::installed_on(ControlPlane::start_new().await?, Crds::Small).await?;
    let (kcp, operator) = start_operator(&options, &platform).await?;
    let _prometheus = prometheus(&options, &platform, &operator).await?;

    input.apply(&platform).await?;
    tour::deliver(&platform, &input.mesh).await?;
    if kcp.is_some() {
        kcp::show(&platform, &input.mesh).await?;
    }
    let edit = tour::edit(&platform, &input.mesh).await?;
    kcp::silent_during(kcp.as_ref(), tour::silence(&platform)).await?;

    stay(&platform, &operator, kcp.as_ref(), edit.iter().flat_map(tour::Edit::to_try).collect())
        .await
}

/// On a terminal, keeps everything running, and prints `commands` to try.
async fn stay(
    platform: &impl Controllers,
    operator: &Operator,
    kcp: Option<&Kcp>,
    commands: Vec<String>,
) -> Result<()> {
    if !std::io::stdout().is_terminal() {
        return Ok(());
    }
    let kubeconfig = platform.plane().kubeconfig(Credentials::Admin)?;
    let kubectl = Tool::Kubectl.path().await?;
    println!("\nIt stays up until Ctrl-C. In another terminal:\n");
    println!("  export KUBECONFIG={}", quoted(&kubeconfig.to_string_lossy()));
    let path = std::env::var_os("PATH").unwrap_or_default();
    if let Some(folder) = kubectl.parent()
        && !std::env::split_paths(&path).any(|known| known == folder)
    {
        println!("  export PATH={}:\"$PATH\"", quoted(&folder.to_string_lossy()));
    }
    for command in commands {
        println!("  {command}");
    }
    if let Some(kcp) = kcp {
        let kubeconfig =
            platform.plane().sandbox.write("kcp.kubeconfig", kcp.kubeconfig("root")?)?;
        println!("  kubectl --kubeconfig {} get workspaces", quoted(&kubeconfig.to_string_lossy()));
    }
    println!("\nMetrics: http://{}/metrics", operator.metrics_address());
    println!("Log:     {}", operator.log_path().display());
    loop {
        operator.ensure_running()?;
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
}

/// `text` as one word for a shell.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
