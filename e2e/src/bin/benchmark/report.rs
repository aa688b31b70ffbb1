//! The figures, as a Markdown table and as JSON.

use crate::pods::PodCosts;
use crate::previews::PreviewTimes;
use crate::rollout::StepCosts;
use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::json;

use crate::costs::Costs;
use crate::crowds::{Neighbours, Unrelated};
use crate::limits::Peak;
use crate::measure::Comparison;
use crate::modules::SettledModules;
use crate::peer::{Delivery, SideBySide};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub sizes: Vec<Comparison>,
    pub steps: Vec<StepCosts>,
    pub beside_the_peer: Vec<SideBySide>,
    pub costs: Option<Costs>,
    pub near_the_limits: Vec<Peak>,
    pub unrelated: Option<Unrelated>,
    pub neighbours: Option<Neighbours>,
    pub pods: Option<PodCosts>,
    pub previews: Vec<PreviewTimes>,
    pub modules: Option<SettledModules>,
}

#[derive(Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    /// By nearest rank, so it is always a value that was measured.
    fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
            .get((sorted.len() * percent).div_ceil(100).saturating_sub(1))
            .copied()
            .unwrap_or(f64::NAN)
    }

    fn median(&self) -> f64 {
        self.percentile(50)
    }

    fn highest(&self) -> f64 {
        self.percentile(100)
    }

    fn against(&self, floor: &Self) -> String {
        format!("**{:.2}×**", self.median() / floor.median())
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = usize::from(self.median() < 100.0);
        write!(f, "{:.digits$} ({:.digits$})", self.median(), self.percentile(95))
    }
}

impl Serialize for Samples {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({"median": self.median(), "p95": self.percentile(95), "samples": self.0})
            .serialize(serializer)
    }
}

type Row<T> = (&'static str, fn(&T) -> String);

const ROWS: [Row<Comparison>; 15] = [
    ("Median (95th percentile)", |c| c.name.clone()),
    ("---", |_| "---".into()),
    ("Objects", |c| c.objects.to_string()),
    ("Bootstrap to Ready, ms", |c| c.bootstrap_ms.to_string()),
    ("Its floor, ms", |c| c.bootstrap_floor_ms.to_string()),
    ("Bootstrap against the floor", |c| c.bootstrap_ms.against(&c.bootstrap_floor_ms)),
    ("One edit to its release, ms", |c| c.edit_ms.to_string()),
    ("Its floor, ms", |c| c.edit_floor_ms.to_string()),
    ("Edit against the floor", |c| c.edit_ms.against(&c.edit_floor_ms)),
    ("Writes per object, most", |c| format!("{:.2}", c.writes_per_object.highest())),
    ("Status writes in a bootstrap, most", |c| c.status_writes.highest().to_string()),
    ("Requests in a bootstrap", |c| {
        c.requests_by_verb
            .iter()
            .map(|(verb, count)| format!("{count} {verb}"))
            .collect::<Vec<_>>()
            .join(", ")
    }),
    ("Requests when settled, most", |c| c.settled_requests.highest().to_string()),
    ("CPU time of a bootstrap, ms", |c| c.bootstrap_cpu_ms.to_string()),
    ("Peak memory, MiB, most", |c| format!("{:.1}", c.peak_mib.highest())),
];

const STEP_ROWS: [Row<StepCosts>; 6] = [
    ("One step of an ordered rollout", |step| format!("{} services", step.services)),
    ("---", |_| "---".into()),
    ("From Ready to the next edit, ms", |step| step.delay_ms.to_string()),
    ("Time, ms", |step| format!("{:.1}", step.time_ms)),
    ("CPU time, ms", |step| format!("{:.1}", step.cpu_ms)),
    ("Put into etcd, KiB", |step| format!("{:.1}", step.etcd_kib)),
];

const PREVIEW_ROWS: [Row<PreviewTimes>; 5] = [
    ("100 charts", |it| it.name.clone()),
    ("---", |_| "---".into()),
    ("`plan`, ms", |it| it.plan_ms.to_string()),
    ("`helmfile template`, ms", |it| it.helmfile_ms.to_string()),
    ("`plan` is faster by", |it| it.helmfile_ms.against(&it.plan_ms)),
];

const PEER_ROWS: [Row<SideBySide>; 10] = [
    ("Ours / the Go operator", |it| it.name.clone()),
    ("---", |_| "---".into()),
    ("Until every release has its image, s", |it| {
        both(it, |it| format!("{:.1}", it.until_images_ms.median() / 1000.0))
    }),
    ("One edit of the PlatformMesh, ms", |it| both(it, |it| format!("{:.0}", it.edit_ms.median()))),
    ("Its floor, ms", |it| format!("{:.0}", it.edit_floor_ms.median())),
    ("Ours is faster by", |it| {
        format!("**{:.0}×**", it.peer.edit_ms.median() / it.ours.edit_ms.median())
    }),
    ("Writes for that edit", |it| both(it, |it| format!("{:.0}", it.writes_per_edit.median()))),
    ("CPU time for that edit, ms", |it| {
        both(it, |it| format!("{:.0}", it.cpu_ms_per_edit.median()))
    }),
    ("Peak memory, MiB", |it| both(it, |it| format!("{:.0}", it.peak_mib.highest()))),
    ("One edit of the profile, ms", |it| {
        both(it, |it| match it.profile_edit_ms.median() {
            f64::INFINITY => "not within 20 s".into(),
            time => format!("{time:.0}"),
        })
    }),
];

fn both(runs: &SideBySide, cell: fn(&Delivery) -> String) -> String {
    format!("{} / {}", cell(&runs.ours), cell(&runs.peer))
}

fn table<T>(f: &mut fmt::Formatter<'_>, rows: &[Row<T>], columns: &[T]) -> fmt::Result {
    if columns.is_empty() {
        return Ok(());
    }
    for (label, cell) in rows {
        writeln!(f, "| {label} | {} |", Vec::from_iter(columns.iter().map(cell)).join(" | "))?;
    }
    writeln!(f)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        table(f, &PEER_ROWS, &self.beside_the_peer)?;
        table(f, &ROWS, &self.sizes)?;
        table(f, &STEP_ROWS, &self.steps)?;
        table(f, &PREVIEW_ROWS, &self.previews)?;
        if let Some(it) = &self.costs {
            let (cpu, peak) = (it.cpu_ms_per_edit_with_large_values, it.peak_mib_with_large_values);
            let (few, many) = (it.cpu_ms_to_start_50.median(), it.cpu_ms_to_start_200.median());
            writeln!(
                f,
                "- With 240 services and 2.6 MB of values, an edit takes {cpu:.0} ms of CPU time. Peak memory is {peak:.1} MiB."
            )?;
            writeln!(
                f,
                "- Starting with 50 PlatformMeshes takes {few:.0} ms of CPU time, and with 200 it takes {many:.0} ms: {:.1} times as much.",
                many / few
            )?;
            writeln!(
                f,
                "- At rest, 24 services cause {} requests in 2 minutes, watches included.",
                it.requests_at_rest
            )?;
        }
        for Peak { input, mib } in &self.near_the_limits {
            writeln!(f, "- With {input}, peak memory is {mib:.0} MiB.")?;
        }
        if let [.., smaller, larger] = &self.sizes[..] {
            let growth = larger.bootstrap_cpu_ms.median() / smaller.bootstrap_cpu_ms.median();
            writeln!(
                f,
                "- From {} to {}, CPU time grows {growth:.1} times.",
                smaller.name, larger.name
            )?;
        }
        if let Some(Unrelated { peak_mib_without: without, peak_mib_with: with }) = self.unrelated {
            writeln!(
                f,
                "- 5,000 unrelated Secrets, as many ConfigMaps and as many HelmReleases add {:.1} MiB.",
                with - without
            )?;
        }
        if let Some(Neighbours {
            edit_ms_when_calm: calm,
            edit_ms_during_bootstrap: busy,
            peak_mib,
        }) = &self.neighbours
        {
            writeln!(
                f,
                "- Among 100 PlatformMeshes, one of them broken, an edit takes {calm} ms."
            )?;
            writeln!(
                f,
                "  While another bootstraps 1,000 services it takes {busy} ms. Peak memory is {peak_mib:.1} MiB."
            )?;
        }
        if let Some(it) = &self.pods {
            let [own, others] = [it.peak_mib_with_own, it.peak_mib_with_others]
                .map(|mib| mib - it.peak_mib_without);
            writeln!(
                f,
                "- 5,000 Pods of the platform add {own:.1} MiB, and 5,000 other Pods {others:.1} MiB."
            )?;
            writeln!(
                f,
                "- A crash halts a rollout in its soak time after {} ms, and is otherwise `Degraded` after {} ms.",
                it.crash_to_halt_ms, it.crash_to_degraded_ms
            )?;
        }
        if let Some(it) = &self.modules {
            let (applied, restarted) = (it.peak_mib_after_applying, it.peak_mib_after_a_restart);
            writeln!(
                f,
                "- 100 settled Modules cause {} Jobs and {} writes. They add {:.1} MiB, or {:.1} MiB to the process that has applied them all at once.",
                it.jobs,
                it.writes,
                restarted - it.peak_mib_without,
                applied - it.peak_mib_without
            )?;
        }
        Ok(())
    }
}
