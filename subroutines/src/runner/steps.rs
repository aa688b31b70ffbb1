//! The steps of a run, in order.

use std::collections::BTreeMap;

use platform_mesh_api::PlanStatus;
use serde::Deserialize;
use serde_json::Value;

use super::backend::{StateBackend, write_file};
use super::guard::StateGuard;
use super::inputs::ModuleInputs;
use super::namespace::RunNamespace;
use super::tofu::Tofu;
use super::{RunStep, RunnerPod, artifact};
use crate::base::nearest;
use crate::model::module::{PackedText, RunReport, RunRequest, RunResult, TofuPlan};
use crate::object::Key;

/// The outputs share a Secret with the plan's text, and the report has the outputs as JSON.
const MAX_OUTPUTS: usize = 256 << 10;
/// Every command reads a file of such a name. A backend or a module's `source` may use a variable.
const VARIABLES_FILE: &str = "zz_spec.auto.tfvars.json";

pub(super) async fn run(
    pod: &RunnerPod,
    namespace: &RunNamespace,
    request: &RunRequest,
    report: &mut RunReport,
) -> RunStep<RunResult> {
    let no_folder = |error| RunResult::Failed(format!("cannot make a temporary folder: {error}"));
    let (root, scratch) =
        (tempfile::tempdir().map_err(no_folder)?, tempfile::tempdir().map_err(no_folder)?);
    tracing::info!(revision = request.artifact.revision, "fetching the artifact");
    let fetched = artifact::fetch(&request.artifact, root.path(), &request.path);
    let stopped = || RunResult::Killed("the run was stopped while it fetched the artifact".into());
    let folder = pod.stop.run_until_cancelled(fetched).await.ok_or_else(stopped)??;
    let inputs = ModuleInputs::read(namespace, request).await?;
    write_file(&folder.join(VARIABLES_FILE), inputs.variables.to_string().as_bytes())?;
    let mut tofu = Tofu::new(folder, scratch.path(), &inputs, pod.stop.clone());
    let module = &Key::new(namespace.name(), &request.module);

    let result = async {
        let backend = &StateBackend::prepare(&mut tofu, pod, namespace, module).await?;
        let (tofu, variables) = (&tofu, &inputs.variables);
        let guard = StateGuard { tofu, backend, namespace, module, request };
        backend.locked(guard.check_or_restore(report)).await?;
        backend.initialise(tofu).await?;
        backend.locked(OpenRun { guard, variables, report }.plan_and_apply()).await
    };
    let result = Box::pin(result).await;
    if result.is_err() {
        report.text = PackedText::of(&tofu.diagnostics());
    }
    result
}

struct OpenRun<'a> {
    guard: StateGuard<'a>,
    variables: &'a Value,
    report: &'a mut RunReport,
}

impl OpenRun<'_> {
    async fn plan_and_apply(mut self) -> RunStep<RunResult> {
        let StateGuard { tofu, backend, namespace, request, .. } = self.guard;
        let size = self.guard.check_again(self.report).await?;
        let Some(plan) = self.plan(request.epoch).await? else {
            self.read_outputs().await?;
            return Ok(RunResult::UpToDate);
        };
        let is_automatic = request.is_automatic && self.report.hold.is_none();
        if !(request.approved.contains(&plan.id) || (is_automatic && plan.remove == 0)) {
            return Ok(RunResult::Planned(plan));
        }
        if plan.add > plan.remove {
            self.guard.check_room(size)?;
        }

        tracing::info!("applying {}", plan.id);
        self.report.applied = Some(plan);
        namespace.save(self.report).await.map_err(RunResult::Failed)?;
        let applied = tofu.attempt("apply", &[backend.lock_flag(), &self.file("plan")]).await;
        // Keep the state first, however the apply has ended. `keep` also learns which values to hide.
        self.guard.keep(self.report).await?;
        applied.map_err(|failure| tofu.result_of(failure))?;

        self.read_outputs().await?;
        namespace.save(self.report).await.map_err(RunResult::Failed)?;
        Ok(self.plan(request.epoch + 1).await?.map_or(RunResult::UpToDate, RunResult::Planned))
    }

    /// `None` if the plan is empty. Otherwise the plan's text goes into the report.
    async fn plan(&mut self, epoch: u64) -> RunStep<Option<PlanStatus>> {
        let StateGuard { tofu, backend, request, .. } = self.guard;
        let plan_file = self.file("plan");
        let destroy = format!("-destroy={}", request.destroys);
        // Naming the file makes it win over the module's own variable files.
        let arguments =
            [backend.lock_flag(), &destroy, "-var-file", VARIABLES_FILE, "-out", &plan_file];

        let mut planned = tofu.attempt("plan", &arguments).await;
        if let Some(holder) = planned.as_ref().err().and_then(|failure| failure.lock_holder())
            && let Some(job) = holder.job_among(&request.ended_jobs)
        {
            tofu.run("force-unlock", &["-force", &holder.id]).await?;
            self.report.unlocked = Some(job.clone());
            planned = tofu.attempt("plan", &arguments).await;
        }
        planned.map_err(|failure| tofu.result_of(failure))?;

        let plan: TofuPlan = parse(&tofu.run("show", &["-json", &plan_file]).await?, "plan")?;
        plan.values().for_each(|value| tofu.hide(value));
        check_variables(&request.variables, &plan)?;
        if plan.is_empty() {
            return Ok(None);
        }
        let text = tofu.run("show", &[&plan_file]).await?;
        self.report.text = PackedText::of(&String::from_utf8_lossy(&text));
        Ok(Some(plan.status(plan.id(
            &request.salt,
            epoch,
            self.report.state.as_ref(),
            self.variables,
        ))))
    }

    /// A text stays as it is, and any other value becomes JSON.
    async fn read_outputs(&mut self) -> RunStep<()> {
        #[derive(Deserialize)]
        struct TofuOutput {
            value: Value,
        }
        let json = self.guard.tofu.run("output", &["-json"]).await?;
        let mut outputs = BTreeMap::new();
        for (name, TofuOutput { value }) in parse::<BTreeMap<String, _>>(&json, "outputs")? {
            if !name.is_ascii() {
                return Err(RunResult::Refused(format!(
                    "the output {name} cannot be a Secret's key"
                )));
            }
            outputs.insert(name, value.as_str().map_or_else(|| value.to_string(), String::from));
        }
        if serde_json::json!(outputs).to_string().len() > MAX_OUTPUTS {
            let limit = MAX_OUTPUTS >> 10;
            return Err(RunResult::Refused(format!(
                "the outputs are larger than the limit of {limit} KiB"
            )));
        }
        self.report.outputs = Some(outputs);
        Ok(())
    }

    fn file(&self, name: &str) -> String {
        self.guard.tofu.scratch.join(name).display().to_string()
    }
}

/// OpenTofu only warns of a misspelt variable, and goes on with the default of the intended variable.
fn check_variables(given: &Value, plan: &TofuPlan) -> RunStep<()> {
    let mut given = given.as_object().into_iter().flat_map(|map| map.keys());
    let Some(unknown) = given.find(|name| plan.declared_variables().all(|known| known != *name))
    else {
        return Ok(());
    };
    let hint =
        nearest(unknown, plan.declared_variables()).map(|name| format!("; did you mean {name}?"));
    Err(RunResult::Refused(format!(
        "spec.variables.{unknown}: the module declares no such variable{}",
        hint.unwrap_or_default()
    )))
}

fn parse<T: serde::de::DeserializeOwned>(json: &[u8], what: &str) -> RunStep<T> {
    let parsed = serde_json::from_slice(json);
    parsed.map_err(|_| RunResult::Failed(format!("cannot read what OpenTofu prints of the {what}")))
}
