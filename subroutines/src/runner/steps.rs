//! The steps of a run, in order.

use std::fs;
use std::path::{Path, PathBuf};

use platform_mesh_api::PlanStatus;
use serde_json::json;

use super::backend::StateBackend;
use super::cipher::is_encrypted;
use super::guard::StateGuard;
use super::inputs::ModuleInputs;
use super::namespace::RunNamespace;
use super::snapshots::SnapshotStore;
use super::tofu::{DATA_FOLDER, Tofu};
use super::{RunStep, RunnerPod, artifact, code, file_error, outputs, parse, variables};
use crate::base::Digest;
use crate::model::module::{PackedText, RunReport, RunRequest, RunResult, TofuPlan};
use crate::object::Key;

/// A plan does not show the values that are known only after the apply, so a state this full gets no more resources.
const NEARLY_FULL: usize = 900 << 10;

pub(super) async fn run(
    pod: &RunnerPod,
    namespace: &RunNamespace,
    request: &RunRequest,
    report: &mut RunReport,
) -> RunStep<RunResult> {
    let (root, scratch) = (work_folder("source")?, work_folder("home")?);
    tracing::info!(revision = request.artifact.revision, "fetching the artifact");
    let fetched = artifact::fetch(&request.artifact, &root, &request.path);
    let stopped = || RunResult::Killed("the run was stopped while it fetched the artifact".into());
    let folder = pod.stop.run_until_cancelled(fetched).await.ok_or_else(stopped)??;
    remove_data_folder(&folder)?;
    let inputs = &ModuleInputs::read(namespace, request).await?;
    let tofu = &Tofu::new((folder, scratch), inputs, namespace.job(), pod.stop.clone());
    let module = &Key::new(namespace.name(), &request.module);

    let result = async {
        variables::provide(tofu, inputs, &root, &request.var_files).await?;
        let backend =
            &StateBackend::prepare((tofu, inputs), (pod, request), namespace, module).await?;
        let files = code::digest(&root, &tofu.folder)?;
        let code = Digest::of(
            json!([files, inputs.settings, request.identity, backend.location]).to_string(),
        );
        let keys =
            Digest::of(json!([request.salt, code, inputs.variables(), inputs.secrets]).to_string());
        let guard =
            StateGuard { tofu, backend, snapshots: SnapshotStore { namespace, module }, request };
        backend.locked(Box::pin(guard.check_or_restore(report))).await?;
        backend.initialise().await?;
        backend.locked(Box::pin(OpenRun { guard, code, keys, report }.plan_and_apply())).await
    };
    let result = Box::pin(result).await;
    report.unlocked = tofu.unlocked();
    if result.is_err() {
        report.text = PackedText::of(&tofu.diagnostics());
    }
    result
}

/// The folder is the same at every run, since `path.cwd` and `abspath` can bring it into a plan.
fn work_folder(name: &str) -> RunStep<PathBuf> {
    let folder = std::env::temp_dir().join(name);
    fs::create_dir(&folder).and_then(|()| folder.canonicalize()).map_err(file_error(&folder))
}

/// A data folder that someone has committed would bring another backend, workspace or module.
fn remove_data_folder(folder: &Path) -> RunStep<()> {
    let data = folder.join(DATA_FOLDER);
    if data.symlink_metadata().is_ok() {
        fs::remove_dir_all(&data).map_err(file_error(&data))
    } else {
        Ok(())
    }
}

struct OpenRun<'a> {
    guard: StateGuard<'a>,
    /// See `TofuPlan::id`.
    code: Digest,
    /// A digest of all from which the state's key may come.
    keys: Digest,
    report: &'a mut RunReport,
}

impl OpenRun<'_> {
    async fn plan_and_apply(mut self) -> RunStep<RunResult> {
        let StateGuard { tofu, backend, request, .. } = self.guard;
        let state = self.guard.check_again(self.report).await?.unwrap_or_default();
        let encrypts = backend.cipher.encrypts().await?;
        if encrypts || is_encrypted(&state) {
            self.report.sealed_for.get_or_insert(self.keys);
        }
        let Some((plan, status)) = self.plan(request.epoch).await? else {
            // An apply would also store what the refresh has found, and so change the serial at every run.
            if self.report.sealed_for.is_some_and(|sealed| sealed != self.seal()) {
                let renewed = backend.renew_encryption().await;
                self.guard.keep(self.report).await.and(renewed)?;
                self.note_sealed().await?;
            }
            self.report.outputs = Some(outputs::read(tofu).await?);
            return Ok(RunResult::UpToDate);
        };
        self.check_room(plan.state_size(encrypts), &status, &state)?;
        let is_automatic = request.is_automatic && self.report.hold.is_none();
        if !(request.approved.contains(&status.id) || (is_automatic && status.remove == 0)) {
            return Ok(RunResult::Planned(status));
        }

        tracing::info!("applying {}", status.id);
        self.report.applied = Some(status);
        self.guard.save(self.report).await?;
        let applied = tofu.attempt("apply", &[backend.lock_flag(), &self.plan_file()]).await;
        // Keep the state first, however the apply has ended. `keep` also learns which values to hide.
        let kept = self.guard.keep(self.report).await;
        match (applied.map_err(|failure| tofu.result_of(failure)), kept) {
            // A kill must hold the next plan, whatever else has gone wrong.
            (Err(killed @ RunResult::Killed(_)), _) => return Err(killed),
            (applied, kept) => kept.and(applied)?,
        };
        self.note_sealed().await?;

        self.report.outputs = Some(outputs::read(tofu).await?);
        self.guard.save(self.report).await?;
        let next = self.plan(request.epoch + 1).await?;
        Ok(next.map_or(RunResult::UpToDate, |(_, status)| RunResult::Planned(status)))
    }

    /// `None` if the plan is empty. The plan's text and OpenTofu's warnings go into the report.
    async fn plan(&mut self, epoch: u64) -> RunStep<Option<(TofuPlan, PlanStatus)>> {
        let StateGuard { tofu, backend, request, .. } = self.guard;
        let (plan_file, destroy) = (self.plan_file(), format!("-destroy={}", request.destroys));
        let printed =
            tofu.run("plan", &[backend.lock_flag(), &destroy, "-out", &plan_file]).await?;
        let printed = String::from_utf8_lossy(&printed);
        // The warnings come last, before a rule and the advice on how to apply.
        let warnings = printed
            .find("\nWarning: ")
            .and_then(|start| printed[start..].split("\n\u{2500}").next());

        let plan: TofuPlan = parse(&tofu.run("show", &["-json", &plan_file]).await?, "plan")?;
        plan.values().for_each(|value| tofu.hide(value));
        self.report.failed_checks = plan.failed_checks();
        if plan.is_empty() {
            return Ok(None);
        }
        let text = tofu.run("show", &[&plan_file]).await?;
        let warnings = tofu.without_secrets(warnings.unwrap_or_default());
        self.report.text = PackedText::of(&(String::from_utf8_lossy(&text) + &*warnings));
        let status =
            plan.status(plan.id(&request.salt, epoch, self.report.state.as_ref(), self.code));
        Ok(Some((plan, status)))
    }

    /// See `RunReport::sealed_for`.
    fn seal(&self) -> Digest {
        Digest::of(json!([self.keys, self.report.state]).to_string())
    }

    /// Notes that the state has just been written as the module now asks.
    async fn note_sealed(&mut self) -> RunStep<()> {
        let encrypts = self.guard.backend.cipher.encrypts().await?;
        if encrypts {
            self.report.exposed_snapshots = self.guard.snapshots.plain_ones().await?;
        }
        self.report.sealed_for = encrypts.then(|| self.seal());
        Ok(())
    }

    /// Refuses a plan after which the backend clearly could not take the state, of at least this `size`.
    fn check_room(&self, size: usize, status: &PlanStatus, state: &[u8]) -> RunStep<()> {
        let backend = self.guard.backend;
        if let Some(why) = backend.lack_of_room(size) {
            return Err(RunResult::Refused(format!("the plan is not applied, because {why}")));
        }
        if status.add > status.remove && !backend.is_modules_own() && state.len() > NEARLY_FULL {
            return Err(RunResult::Refused(format!(
                "the state has {} KiB, and a Secret holds 1024; split the module, or give it a backend of its own",
                state.len() >> 10
            )));
        }
        Ok(())
    }

    fn plan_file(&self) -> String {
        self.guard.tofu.scratch.join("plan").display().to_string()
    }
}
