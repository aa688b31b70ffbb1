//! The revisions on the cluster: finding the one in force, and adding one.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::{PlatformMesh, REVISION_ANNOTATION, Reason};
use serde_json::json;

use super::env::Env;
use super::leftovers::Leftovers;
use super::owners::{ContestedObjects, history};
use super::source_commit;
use crate::base::digest::Digest;
use crate::base::json::merge;
use crate::go_operator;
use crate::model::claim::objects::FormerOwners;
use crate::model::content::{Approver, Cause, Component, Revision, RevisionOutcome};
use crate::model::controls::history_limit;
use crate::model::flux::{AWAITING_CHART, FluxVersion};
use crate::model::kinds;
use crate::model::profile::Blueprint;
use crate::model::render::Rendered;
use crate::model::revision::{History, Next, Unreadable};
use crate::model::rollout::{self, RolloutProgress};
use crate::model::written::{Writing, Written};
use crate::object::{DesiredObject, Key, Kind, Live, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::apply::Mode;

/// The revision in force, and how the input relates to it. Plan gives it to the later subroutines.
#[derive(Clone)]
pub(crate) struct InForce {
    /// After Rollout, each component that waits for its turn is in it as it was before.
    pub revision: Arc<Revision>,
    /// How far its rollout is, and the Secret that says so.
    pub rollout: Option<(RolloutProgress, Arc<Live>)>,
    /// `None` while the input is invalid.
    pub blueprint: Option<Arc<Blueprint>>,
    /// What the input asks for. `None` also during a rollback.
    pub rendered: Option<Arc<Rendered>>,
    /// Whether a plan waits or a rollback stands, so that the revision is behind the input.
    pub is_behind: bool,
    /// The components for which OCM is about to bring something new.
    pub changing: BTreeSet<Key>,
    /// What the input adds, and someone else has. The revision lacks it.
    pub contested: ContestedObjects,
    /// The revision Secrets that are no longer kept.
    pub expired: Vec<Arc<Live>>,
    pub history: History,
    /// The Flux that its releases are written for.
    pub flux: FluxVersion,
    /// `spec.pinChartDigests` is false.
    pub pulls_by_tag: bool,
    pub is_manual: bool,
    /// When the PlatformMesh was created or restored.
    pub mesh_created: Option<Timestamp>,
}

impl FormerOwners for InForce {
    fn has_left_helm_release(&self, helm_release: &str) -> bool {
        let mut current =
            self.revision.content.components.values().filter_map(|it| it.installation());
        self.history.left_running(helm_release).is_some()
            && current.all(|installation| installation.name != helm_release)
    }

    fn has_left_application(&self, application: &Key) -> bool {
        let target = ObjectRef { kind: Kind::APPLICATION, key: application.clone() };
        self.history.has_orphaned(&target) && self.revision.content.object(&target).is_none()
    }

    fn has_run_without_helm(&self, component: &Key) -> bool {
        self.history.releases_named(component.name()).any(|past| {
            past.release.kind == Kind::APPLICATION
                || self.mesh_created.is_some_and(|restored| past.recorded < restored)
        })
    }
}

impl InForce {
    pub fn is_rolling_out(&self) -> bool {
        self.rollout.as_ref().is_some_and(|(progress, _)| !progress.is_complete())
    }

    /// The source or the release of `component` as it is to be written, with the fields that must go
    /// although its field managers do not say so.
    pub fn to_write(
        &self,
        component: &Component,
        object: &DesiredObject,
        live: Option<&Arc<Live>>,
    ) -> Written {
        let ObjectRef { kind, key } = object.target();
        let Revision { reclaimed, reclaimed_from_sources, .. } = &*self.revision;
        let mut fields =
            if kind.is_release() { reclaimed } else { reclaimed_from_sources }.get(key).cloned();
        if let Some((live, suspend)) =
            live.zip(kinds::rules(*kind).suspend).filter(|_| kind.is_release())
        {
            let awaits_chart = live.annotation(AWAITING_CHART).is_some();
            if awaits_chart || self.revision.resumed.get(key) == Some(&live.generation) {
                let ours = json!({"metadata": {"annotations": {AWAITING_CHART: null}}, "spec": {suspend: null}});
                merge(Arc::make_mut(fields.get_or_insert_default()), ours);
            }
        }
        let writing = Writing {
            flux: self.flux,
            pulls_by_tag: self.pulls_by_tag,
            input: self.rendered.as_ref().map(|rendered| &rendered.content),
            is_manual: self.is_manual,
            former_owners: self,
        };
        writing.of(component, &object.reclaiming(fields), live)
    }

    /// The components that cannot be rendered yet, each with the Resources that it waits for.
    pub fn unresolved(&self) -> impl Iterator<Item = (&Key, &Vec<Key>)> {
        self.rendered.iter().flat_map(|rendered| &rendered.held)
    }
}

/// How far earlier passes have got. Plan needs it for the next revision.
#[derive(Clone, Copy, Default)]
pub(crate) struct RevisionProgress {
    /// The revision whose retired objects are all gone.
    pub pruned: Option<i64>,
    /// The newest revision that has come up, which is never deleted.
    pub last_ready: Option<i64>,
}

#[derive(Default)]
pub(crate) struct RevisionMemory {
    /// The newest revision that this process has seen, with its Secret's UID.
    newest: Option<(String, Arc<Revision>)>,
    /// Whether the live objects are known to be no newer than that revision.
    pub is_verified: bool,
    /// Whether the cluster had no source or release of this PlatformMesh, when that was last checked.
    pub had_no_objects: bool,
    /// Why that revision may not be delivered for a tenant, once it has been checked.
    objection: Option<Option<String>>,
    /// One that did not fit, by its number, its content and the PlatformMesh's generation. Packing it
    /// in each pass would take seconds.
    too_large: Option<((i64, Digest, i64), Blocked)>,
    /// Whether this process has added a revision.
    pub has_recorded: bool,
}

impl RevisionMemory {
    pub fn newest(&self) -> Option<Arc<Revision>> {
        self.newest.as_ref().map(|(_, newest)| newest.clone())
    }
}

/// The revisions of one PlatformMesh, for one pass.
pub(super) struct Revisions<'a> {
    pub history: History,
    pub in_force: Option<Arc<Revision>>,
    /// What happened to the revision that should be in force, if it cannot be read.
    pub loss: Option<String>,
    /// The Secrets that a new revision has pushed out of the history.
    pub expired: Vec<Arc<Live>>,
    pub memory: &'a mut RevisionMemory,
    /// The highest number that was ever in force, as far as anything tells.
    highest: i64,
}

impl<'a> Revisions<'a> {
    /// Puts the newest revision in force. An older one never takes its place: that would undo
    /// upgrades and prune what was added since.
    pub async fn open(env: &Env<'_>, memory: &'a mut RevisionMemory) -> Result<Self, Blocked> {
        let reported = reported_number(env.mesh);
        let (history, annotated) = (history(env, env.key()).await?, annotated_revision(env.live));
        check_restored(annotated, &history)?;
        Self::from_history(history, reported.max(annotated.map(|(number, _)| number)), memory)
    }

    fn from_history(
        history: History,
        reported: Option<i64>,
        memory: &'a mut RevisionMemory,
    ) -> Result<Self, Blocked> {
        let remembered = memory.newest.as_ref().map(|(_, newest)| newest.number);
        let highest = history.newest().max(remembered).max(reported).unwrap_or(0);
        let (mut in_force, mut loss) = (None, None);
        match (history.secret(highest), &memory.newest) {
            (None, _) if highest <= 0 => {}
            (None, _) => loss = Some(format!("revision {highest} is missing")),
            (Some(secret), Some((uid, known))) if *uid == secret.uid => {
                in_force = Some(known.clone())
            }
            (Some(secret), _) => match Revision::from_secret(secret, highest) {
                Ok(revision) => {
                    memory.objection = None;
                    let (_, revision) = memory.newest.insert((secret.uid.clone(), revision.into()));
                    in_force = Some(revision.clone());
                }
                Err(why @ Unreadable::NewerFormat(_)) => {
                    let message =
                        format!("Secret {} is left alone: {why}; upgrade the operator", secret.key);
                    return Err(Blocked::new(Reason::Error, message));
                }
                Err(why) => loss = Some(format!("revision {highest} cannot be read: {why}")),
            },
        }
        Ok(Self { history, in_force, loss, expired: Vec::new(), memory, highest })
    }

    /// Of the revision in force, if it has a rollout.
    pub fn progress(&self) -> Option<RolloutProgress> {
        RolloutProgress::of(self.in_force.as_ref()?, &self.history)
    }

    /// Why the revision in force may not be delivered. A tenant may have written its Secret, or its
    /// namespace may have been trusted then.
    pub fn objection(&mut self, env: &Env<'_>) -> Option<Blocked> {
        let revision = self.in_force.as_ref()?;
        let why = self.memory.objection.get_or_insert_with(|| env.objection_to(revision));
        Some(Blocked::invalid(format!(
            "revision {} is not delivered: {}",
            revision.number,
            why.as_ref()?
        )))
    }

    /// The revision in force, less what a tenant's has outside its namespace.
    pub fn own_part(&mut self, env: &Env<'_>) -> Option<Arc<Revision>> {
        let (is_refused, revision) = (self.objection(env).is_some(), self.in_force.as_ref()?);
        match env.tenant() {
            Some(tenant) if is_refused => Some(tenant.own_part(revision).into()),
            _ => Some(revision.clone()),
        }
    }

    pub fn next_number(&self) -> i64 {
        self.highest.saturating_add(1)
    }

    /// Stores a revision, and only then puts it in force.
    pub async fn append(
        &mut self,
        env: &Env<'_>,
        next: Next,
        progress: RevisionProgress,
    ) -> Result<(), Blocked> {
        let Next {
            content,
            cause,
            counts,
            version,
            split_from,
            added_since_split,
            lost_settings,
            approval,
            failed,
        } = next;
        if env.applier.mode() == Mode::Observe {
            let message = format!("a change waits for spec.suspend to end: {counts}");
            return Err(Blocked::new(Reason::Suspended, message));
        }
        let (is_old_refused, old) = (self.objection(env).is_some(), self.own_part(env));
        let old = old.as_deref();
        // Undoing a rollout must not retire a release that it has never touched.
        let running = old.filter(|_| failed.is_some()).and_then(|it| self.progress()?.running(it));
        let Leftovers { retired, reclaimed, reclaimed_from_sources, resumed } =
            match running.as_ref().or(old) {
                Some(old) => {
                    Leftovers::of(env, old, &content, progress.pruned == Some(old.number)).await?
                }
                None => Leftovers::default(),
            };
        let is_used =
            |id: &&str| approval.as_deref() == Some(*id) || old.is_some_and(|it| it.has_used(id));
        let used_approvals = env.mesh.approvals().filter(is_used).map(str::to_owned).collect();
        let last_ready = progress.last_ready.or(old.and_then(|old| old.last_ready));

        let (settings, status) = (&env.context.settings, env.mesh.status.as_ref());
        let rollout = match cause {
            Cause::Rebuild | Cause::Takeover => None,
            // Those that wait for their turn would keep what is refused.
            _ if is_old_refused => None,
            _ => {
                let is_reversed = matches!(cause, Cause::Rollback { .. });
                rollout::begin(env.mesh, (old, &self.history), &content, is_reversed, &settings.kcp)
            }
        };
        let approver = approval.and_then(|id| {
            Approver::of(env.mesh, &id, env.context.settings.are_approvers_verified)
        });
        let is_reported =
            |old: &&Revision| reported_number(env.mesh) == Some(shown_number(old, env.mesh));
        let previous_outcome = old.map(|old| match status.filter(|_| is_reported(&old)) {
            Some(status) => RevisionOutcome::so_far(old.number, status),
            None => RevisionOutcome::Progressing,
        });
        let commit = source_commit::find(env).await;

        let (number, digest, created) = (self.next_number(), content.digest(), Timestamp::now());
        let revision = Revision {
            number,
            created,
            cause,
            counts,
            version,
            content,
            retired,
            reclaimed,
            split_from,
            added_since_split,
            reclaimed_from_sources,
            resumed,
            last_ready,
            used_approvals,
            lost_settings,
            rollout,
            failed,
            approver,
            commit,
            previous_outcome,
        };
        let (mesh, attempt) = (env.key(), (number, digest, env.live.generation));
        if let Some((_, refusal)) = self.memory.too_large.as_ref().filter(|it| it.0 == attempt) {
            return Err(refusal.clone());
        }
        let secret = revision.to_secret(mesh).map_err(|too_large| {
            let refusal = Blocked::invalid(too_large.to_string());
            self.memory.too_large = Some((attempt, refusal.clone()));
            refusal
        })?;
        // Each has a new name, and someone who keeps deleting them must meet the loop breaker too.
        let series =
            ObjectRef::new(Kind::SECRET, mesh.namespace(), &format!("{}-revision-*", mesh.name()));
        let secret = env.applier.create(&env.context.runtime, &secret, &series, digest).await?;
        tracing::info!(revision = number, cause = ?revision.cause, %counts, "recorded a revision");

        let revision = Arc::new(revision);
        self.memory.newest = Some((secret.uid.clone(), revision.clone()));
        (self.memory.has_recorded, self.memory.objection) = (true, None);
        self.in_force = Some(revision);
        self.highest = number;
        self.history.add(number, secret);
        let protected = [env.mesh.spec.rollback_to, last_ready];
        // A rollback is recorded also while the limit is invalid.
        let kept = history_limit(&env.mesh.spec).unwrap_or(usize::MAX);
        self.expired = self.history.expired(kept, &protected).cloned().collect();
        Ok(())
    }
}

/// The revision that the status describes.
pub(super) fn reported_number(mesh: &PlatformMesh) -> Option<i64> {
    mesh.status.as_ref().and_then(|it| it.revision.or(go_operator::revision_in_message(it)))
}

/// A rollback is recorded as a copy. While it stands, the status shows the number that was asked for.
pub(super) fn shown_number(revision: &Revision, mesh: &PlatformMesh) -> i64 {
    revision.copy_of().filter(|to| mesh.spec.rollback_to == Some(*to)).unwrap_or(revision.number)
}

/// The number in the PlatformMesh's revision annotation, and whether it was set on this very object.
fn annotated_revision(mesh: &Live) -> Option<(i64, bool)> {
    let text = mesh.annotation(REVISION_ANNOTATION)?;
    // Someone who gives up on the revision leaves only its number, and it then counts as lost.
    let (number, uid) = text.split_once('@').unwrap_or((text, &mesh.uid));
    Some((number.parse().ok()?, uid == mesh.uid))
}

/// Whether the PlatformMesh was restored, and its newest revision is not known to be back.
pub(super) async fn is_being_restored(env: &Env<'_>) -> bool {
    let annotated = annotated_revision(env.live);
    annotated.is_some_and(|(_, is_own)| !is_own)
        && !history(env, env.key()).await.is_ok_and(|it| check_restored(annotated, &it).is_ok())
}

/// A restore brings the PlatformMesh and its revisions in any order. Until the newest is there, an
/// older one or the input would move the platform.
fn check_restored(annotated: Option<(i64, bool)>, history: &History) -> Result<(), Blocked> {
    match annotated {
        Some((number, false)) if history.newest() < Some(number) => Err(Blocked::waiting(format!(
            "this PlatformMesh was restored from a backup, and waits for the Secret of revision \
             {number}; if that is lost, set the annotation {REVISION_ANNOTATION} to \"{number}\""
        ))),
        _ => Ok(()),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::Value;

    use super::*;
    use crate::model::revision::tests::{desired, history, revision};

    pub fn in_force(number: i64, names: &[&str]) -> InForce {
        let revision = Arc::new(revision(number, desired(names, 1).content));
        let (blueprint, rendered, is_behind, changing, contested, expired) = Default::default();
        InForce {
            revision,
            rollout: None,
            blueprint,
            rendered,
            is_behind,
            changing,
            contested,
            expired,
            history: History::default(),
            flux: FluxVersion::Current,
            pulls_by_tag: false,
            is_manual: false,
            mesh_created: None,
        }
    }

    /// The number in force, the loss and the next number, with revisions 1 and 2 on record.
    fn opened(
        reported: i64,
        edit: impl Fn(&mut Value),
    ) -> Result<(Option<i64>, Option<String>, i64), Blocked> {
        let mesh = Key::new("home", "mesh");
        let mut secrets = [1, 2]
            .map(|n| revision(n, desired(&["a"], 1).content).to_secret(&mesh).unwrap().value());
        edit(&mut secrets[1]);
        let mut memory = RevisionMemory::default();
        let opened = Revisions::from_history(history(&mesh, secrets), Some(reported), &mut memory)?;
        Ok((
            opened.in_force.as_ref().map(|it| it.number),
            opened.loss.clone(),
            opened.next_number(),
        ))
    }

    #[test]
    fn the_newest_revision_is_in_force_also_while_the_status_lags() {
        assert_eq!(opened(1, |_| {}), Ok((Some(2), None, 3)));
    }

    #[test]
    fn only_a_restored_platform_mesh_waits_for_its_newest_revision() {
        let mesh = Key::new("home", "mesh");
        let secret = revision(2, desired(&["a"], 1).content).to_secret(&mesh).unwrap().value();
        let waits = |annotation: &str| {
            let metadata =
                serde_json::json!({"uid": "new", "annotations": {REVISION_ANNOTATION: annotation}});
            let live = Live::from_value(&serde_json::json!({"metadata": metadata})).unwrap();
            check_restored(annotated_revision(&live), &history(&mesh, [secret.clone()])).is_err()
        };
        assert!(waits("3@old"));
        assert!(!waits("2@old") && !waits("3@new") && !waits("3") && !waits("rubbish"));
    }

    #[test]
    fn an_older_revision_never_replaces_one_that_is_missing_or_damaged() {
        assert_eq!(opened(3, |_| {}), Ok((None, Some("revision 3 is missing".into()), 4)));

        let (in_force, loss, next) = opened(2, |secret| secret["data"] = Value::Null).unwrap();
        assert_eq!((in_force, next), (None, 3));
        assert!(loss.unwrap().starts_with("revision 2 cannot be read"));
    }
}
