//! `cargo benchmark`: the release binary against a bare client, on the real API server.

mod costs;
mod crowds;
mod floor;
mod limits;
mod measure;
mod modules;
mod observe;
mod peer;
mod pods;
mod previews;
mod report;
mod rollout;
mod workload;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use platform_mesh_e2e::reference_data;

use self::measure::Comparison;
use self::report::Report;
use self::workload::Workload;

/// Measures the operator against the fastest that the API server takes the same writes.
#[derive(Parser)]
#[command(name = "cargo benchmark")]
struct Options {
    /// Sizes of platform, or none. With REFERENCE_DATA, 24 is the real profile on the real CRDs.
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "24,240,1000")]
    services: Vec<usize>,

    /// Bootstraps of each size, also beside the Go operator, each on a new control plane.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,

    /// Edits after each bootstrap.
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    edits: u16,

    /// Sizes of platform for an ordered rollout, or none.
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "100,1000")]
    rollout_services: Vec<usize>,

    /// Leave out the runs with unrelated objects and with 100 PlatformMeshes.
    #[arg(long)]
    no_crowds: bool,

    /// Leave out the run with 5,000 Pods.
    #[arg(long)]
    no_pods: bool,

    /// Leave out the runs of `plan` beside helmfile.
    #[arg(long)]
    no_previews: bool,

    /// Leave out the run with 100 Modules.
    #[arg(long)]
    no_modules: bool,

    /// Leave out the runs with large values, with PlatformMeshes that start together, and at rest.
    #[arg(long)]
    no_costs: bool,

    /// Leave out the runs with inputs close to the limits.
    #[arg(long)]
    no_limits: bool,

    /// Also run this binary of the Go operator. It needs REFERENCE_DATA.
    #[arg(long, value_name = "PATH")]
    peer: Option<PathBuf>,

    /// Sizes of platform for that.
    #[arg(long, value_delimiter = ',', default_value = "24,240")]
    peer_services: Vec<usize>,

    /// Where the JSON goes.
    #[arg(long, default_value = "target/benchmark.json")]
    json: PathBuf,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(binary) = &options.peer {
        ensure!(binary.is_file(), "--peer: {} is no file", binary.display());
        reference_data().context("--peer needs the Go operator's CRDs")?;
    }
    let mut report = Report::default();
    for services in options.services {
        let workload = Workload::of_size(services)?;
        let mut comparison = Comparison::new(&workload);
        for run in 1..=options.runs {
            eprintln!("{}, run {run} of {}", workload.name, options.runs);
            comparison.add_run(&workload, options.edits).await?;
        }
        report.sizes.push(comparison);
    }
    for services in options.rollout_services {
        eprintln!("{services} services, an ordered rollout");
        report.steps.push(rollout::step_costs(services).await?);
    }
    if let Some(binary) = &options.peer {
        for services in options.peer_services {
            eprintln!("{services} services, beside the Go operator");
            report.beside_the_peer.push(peer::side_by_side(binary, services, options.runs).await?);
        }
    }
    if !options.no_costs {
        eprintln!("large values, PlatformMeshes that start together, and rest");
        report.costs = Some(costs::measure(options.runs).await?);
    }
    if !options.no_limits {
        eprintln!("inputs close to the limits");
        report.near_the_limits = limits::peaks().await?;
    }
    if !options.no_crowds {
        eprintln!("unrelated objects");
        report.unrelated = Some(crowds::unrelated_objects().await?);
        eprintln!("100 PlatformMeshes");
        report.neighbours = Some(crowds::neighbours().await?);
    }
    if !options.no_pods {
        eprintln!("5,000 Pods");
        report.pods = Some(pods::measure().await?);
    }
    if !options.no_previews {
        eprintln!("`plan` on 100 charts, beside helmfile");
        report.previews = previews::measure(options.runs).await?;
    }
    if !options.no_modules {
        eprintln!("100 Modules");
        report.modules = Some(modules::settled_modules().await?);
    }
    println!("{report}");
    std::fs::write(&options.json, serde_json::to_string_pretty(&report)?)?;
    eprintln!("The figures are also in {}.", options.json.display());
    Ok(())
}
