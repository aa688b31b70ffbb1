//! What a change makes Flux, Argo CD or kcp do, where that is more than an update.

use crate::base::some_of;
use crate::model::content::Doomed;
use platform_mesh_api::GuardedObject;
use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use platform_mesh_api::{ImpactStatus, ImpactType};

use crate::model::content::{
    Component, Content, LostSettings, PlatformSettings, RemovalPolicy, Revision,
};
use crate::model::kcp::connection::{Access, connections};
use crate::model::release::Installation;
use crate::object::{Key, Kind, ObjectRef};
use crate::settings::KcpSettings;

/// The status must fit in one object.
const MAX_OBJECTS_IN_STATUS: usize = 20;

/// A reinstall, a move, a removal, a revocation, or the deletion of what a release has dropped.
#[derive(Clone, Debug, PartialEq)]
pub struct Impact {
    pub type_: ImpactType,
    /// The release in force, or the Secret with the kubeconfig.
    pub object: ObjectRef,
    /// For a move: the release that takes the place of `object`.
    pub successor: Option<ObjectRef>,
    /// Whether the successor goes on with the same workloads.
    pub(crate) is_handover: bool,
    /// Whether Flux or Argo CD deletes what the release has installed.
    pub uninstalls: bool,
    /// Whether `removal: Forbid` rules the impact out.
    pub(crate) is_forbidden: bool,
    /// Why the impact happens, unless the type says it all.
    pub cause: Option<String>,
    /// For a removal: the components that stay, and depend on the removed release.
    pub dependants: Vec<Key>,
    /// The guarded objects that go.
    pub(crate) doomed: Vec<Doomed>,
}

impl Impact {
    fn new(type_: ImpactType, object: ObjectRef) -> Self {
        Self {
            type_,
            object,
            successor: None,
            is_handover: false,
            uninstalls: false,
            is_forbidden: false,
            cause: None,
            dependants: Vec::new(),
            doomed: Vec::new(),
        }
    }

    pub(super) fn reinstall(release: &ObjectRef, cause: String, policy: RemovalPolicy) -> Self {
        Self {
            uninstalls: true,
            is_forbidden: policy == RemovalPolicy::Forbid,
            cause: Some(cause),
            ..Self::new(ImpactType::Reinstall, release.clone())
        }
    }

    pub(super) fn deletion(release: &ObjectRef, doomed: Vec<Doomed>) -> Self {
        Self { doomed, ..Self::new(ImpactType::Deletion, release.clone()) }
    }

    /// The guarded objects that go.
    pub fn deleted_objects(&self) -> impl Iterator<Item = &GuardedObject> {
        self.doomed.iter().map(|doomed| &doomed.object)
    }

    /// Whether workloads, data or credentials are lost.
    pub fn destroys(&self) -> bool {
        self.uninstalls || matches!(self.type_, ImpactType::Revocation | ImpactType::Deletion)
    }

    /// Whether a rollback needs approval for this impact. Only a plain handover and a removal that leaves the
    /// workloads running need no approval.
    pub(crate) fn needs_approval_in_a_rollback(&self) -> bool {
        let is_harmless_move = self.is_handover && !self.may_change_secrets();
        self.destroys() || (self.type_ == ImpactType::Move && !is_harmless_move)
    }

    /// A Module's state goes by the Module's namespace, so the successor starts without that state.
    pub(crate) fn leaves_a_state_behind(&self) -> bool {
        self.object.kind == Kind::MODULE && self.successor.is_some() && !self.uninstalls
    }

    /// Charts keep a generated password with Helm's `lookup`, which finds nothing under Argo CD.
    fn may_change_secrets(&self) -> bool {
        self.object.kind == Kind::HELM_RELEASE
            && !self.uninstalls
            && self.successor.as_ref().is_some_and(|new| new.kind == Kind::APPLICATION)
    }

    /// What the impact does, as in "the plan reinstalls".
    pub fn verb(&self) -> &'static str {
        match self.type_ {
            ImpactType::Update => "updates",
            ImpactType::Reinstall => "reinstalls",
            ImpactType::Move => "moves",
            ImpactType::Removal if self.uninstalls => "uninstalls",
            ImpactType::Removal => "removes",
            ImpactType::Revocation => "revokes",
            ImpactType::Deletion => "deletes the kept objects of",
        }
    }

    /// What follows the verb and its object. The text is empty, or starts with a space.
    pub fn detail(&self) -> String {
        let dependants = self.dependants.iter().map(Key::name).join(", ");
        let mut detail = match (&self.successor, self.type_, self.uninstalls) {
            (Some(new), ..) if self.leaves_a_state_behind() => format!(
                " to {new} without its state (copy the state's Secret first, or every resource is made again)"
            ),
            (Some(new), _, true) => format!(" to {new} after an uninstall"),
            (Some(new), _, false) if self.is_handover => format!(" to {new} without an uninstall"),
            (Some(new), _, false) => format!(" to {new} and leaves the old workloads running"),
            (None, ImpactType::Removal, false) => " without an uninstall".into(),
            (None, ImpactType::Move, _) => " and leaves the old workloads running".into(),
            (None, ..) => String::new(),
        };
        if self.may_change_secrets() {
            detail +=
                " (Secrets that the chart generates may change, since Argo CD has no `lookup`)";
        }
        if let Some(cause) = &self.cause {
            detail += &format!(" because {cause}");
        }
        if !dependants.is_empty() {
            detail += &format!(" although it is a dependency of {dependants}");
        }
        let objects = some_of(self.deleted_objects(), ", ");
        match self.type_ {
            _ if objects.is_empty() => {}
            ImpactType::Deletion => detail += &format!(" ({objects})"),
            _ => detail += &format!(" (which deletes {objects})"),
        }
        detail
    }

    /// The impact as `status.plan.impacts` lists it.
    pub fn status(&self) -> ImpactStatus {
        ImpactStatus {
            type_: self.type_,
            kind: self.object.kind.name().into(),
            object: self.object.key.to_string(),
            uninstalls: self.uninstalls,
            deletes: self.deleted_objects().take(MAX_OBJECTS_IN_STATUS).cloned().collect(),
            message: self.to_string(),
        }
    }
}

impl fmt::Display for Impact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.verb(), self.object.key, self.detail())
    }
}

/// The impacts of putting `desired` in force after `base`.
pub(crate) fn impacts(base: &Revision, desired: &Content, flags: &KcpSettings) -> Vec<Impact> {
    let (before, mut found, mut leaving) = (&base.content, Vec::new(), Vec::new());
    for (key, old) in before.not_shared_with(desired) {
        let Some(release) = &old.release else { continue };
        match desired.components.get(key).filter(|_| desired.object(release.target()).is_some()) {
            Some(new) => found.extend(reinstall(release.target(), old, new)),
            None => leaving.extend(Placed::of(old)),
        }
    }
    let successors = successors(&leaving, before, desired);
    for (old, successor) in leaving.iter().zip(successors) {
        found.push(departure(old, successor, before, desired));
    }
    found.sort_by(|a, b| a.object.key.cmp(&b.object.key));
    found.extend(revocations(base, &desired.settings, flags));
    found
}

fn reinstall(release: &ObjectRef, old: &Component, new: &Component) -> Option<Impact> {
    if old.objects().eq(new.objects()) {
        return None;
    }
    let (before, after) = (old.installation()?, new.installation()?);
    if let Some(cause) = before.reason_to_reinstall(&after) {
        return Some(Impact::reinstall(release, cause, old.removal.max(new.removal)));
    }
    before.changes_cluster_for(&after).then(|| Impact {
        cause: Some("its kubeConfig changes, and may name another cluster".into()),
        ..Impact::new(ImpactType::Move, release.clone())
    })
}

/// A component that has a release, with what that installs.
pub(super) struct Placed<'a> {
    pub component: &'a Component,
    pub release: &'a ObjectRef,
    pub installation: Installation,
}

impl<'a> Placed<'a> {
    pub fn of(component: &'a Component) -> Option<Self> {
        let release = component.release.as_ref()?.target();
        Some(Self { component, release, installation: component.installation()? })
    }
}

/// For each release that is `leaving`, the release that takes its place. The successor is a release that can
/// go on with the workloads, or else a new release of the same name, or else of the same chart.
pub(super) fn successors<'a>(
    leaving: &[Placed<'_>],
    before: &Content,
    desired: &'a Content,
) -> Vec<Option<Placed<'a>>> {
    let is_new = |release: &ObjectRef| before.object(release).is_none();
    let may_succeed = |release: &ObjectRef| {
        leaving.iter().any(|old| old.release.key.name() == release.key.name() || is_new(release))
    };
    let all = desired.components.values();
    let candidates =
        all.filter(|c| c.release.as_ref().is_some_and(|release| may_succeed(release.target())));
    let mut free: Vec<Placed<'a>> = candidates.filter_map(|c| Placed::of(c)).collect();

    let rules: [fn(&Placed<'_>, &Placed<'_>, bool) -> bool; 3] = [
        |old, new, _| old.installation.can_be_handed_to(&new.installation),
        |old, new, is_new| is_new && old.release.key.name() == new.release.key.name(),
        |old, new, is_new| is_new && old.installation.may_overlap(&new.installation),
    ];
    let mut chosen: Vec<_> = leaving.iter().map(|_| None).collect();
    for rule in rules {
        for (old, slot) in leaving.iter().zip(&mut chosen).filter(|(_, slot)| slot.is_none()) {
            let fits = |new: &Placed<'_>| rule(old, new, is_new(new.release));
            *slot = free.iter().position(fits).map(|index| free.remove(index));
        }
    }
    chosen
}

/// The removal or the move of a release that `desired` no longer has.
fn departure(
    old: &Placed<'_>,
    successor: Option<Placed<'_>>,
    before: &Content,
    desired: &Content,
) -> Impact {
    let key = &old.release.key;
    let asked =
        desired.namesake(key).filter(|entry| entry.release.is_none()).map(|entry| entry.removal);
    let inherited = successor.as_ref().map(|new| new.component.removal);
    let policy = match (asked.unwrap_or_default(), inherited.unwrap_or_default()) {
        (RemovalPolicy::Keep, _) | (_, RemovalPolicy::Keep) => RemovalPolicy::Keep,
        // The successor's `Forbid` is about the successor's own removal.
        (RemovalPolicy::Uninstall, _) if old.component.removal == RemovalPolicy::Keep => {
            RemovalPolicy::Keep
        }
        (asked, inherited) => asked.max(inherited).max(old.component.removal),
    };
    let is_handover =
        successor.as_ref().is_some_and(|new| old.installation.can_be_handed_to(&new.installation));
    let uninstalls = !is_handover && policy != RemovalPolicy::Keep;

    let type_ = if successor.is_some() { ImpactType::Move } else { ImpactType::Removal };
    let stays = |key: &Key| desired.components.get(key).is_some_and(|c| c.release.is_some());
    let dependants = before.components.iter().filter(|(dependant, c)| {
        successor.is_none() && c.depends_on.contains(key) && stays(dependant)
    });
    Impact {
        dependants: dependants.map(|(dependant, _)| dependant.clone()).collect(),
        successor: successor.map(|new| new.release.clone()),
        is_handover,
        uninstalls,
        is_forbidden: uninstalls && policy == RemovalPolicy::Forbid,
        ..Impact::new(type_, old.release.clone())
    }
}

/// Revocations count even if the subroutine is switched off, since it would revoke once switched on.
pub(super) fn revocations(
    base: &Revision,
    desired: &PlatformSettings,
    flags: &KcpSettings,
) -> Vec<Impact> {
    match &base.lost_settings {
        Some(lost) => lost.revoked_by(desired, flags),
        None if base.content.settings == *desired => Vec::new(),
        None => revoked(account_workspaces(&base.content.settings, flags), desired, flags),
    }
}

impl LostSettings {
    pub(crate) fn revoked_by(
        &self,
        desired: &PlatformSettings,
        flags: &KcpSettings,
    ) -> Vec<Impact> {
        revoked(self.connections.clone(), desired, flags)
    }
}

fn revoked(
    before: BTreeMap<Key, Option<String>>,
    desired: &PlatformSettings,
    flags: &KcpSettings,
) -> Vec<Impact> {
    let after = account_workspaces(desired, flags);
    let revocation = |(key, workspace): (Key, Option<String>)| {
        let cause = match (workspace, after.get(&key)) {
            (_, None) => None,
            (Some(old), Some(new)) if Some(&old) != new.as_ref() => {
                Some(format!("its ServiceAccount in {old} is deleted"))
            }
            _ => return None,
        };
        let secret = ObjectRef { kind: Kind::SECRET, key };
        Some(Impact { cause, ..Impact::new(ImpactType::Revocation, secret) })
    };
    before.into_iter().filter_map(revocation).collect()
}

/// The Secret of each valid connection, with the workspace of its ServiceAccount if it has one.
fn account_workspaces(
    settings: &PlatformSettings,
    flags: &KcpSettings,
) -> BTreeMap<Key, Option<String>> {
    let all = connections(settings, flags).into_iter();
    all.filter_map(|(secret, connection)| match connection.ok()?.access {
        Access::Scoped(workspace, _) => Some((secret, Some(workspace.to_string()))),
        Access::Admin(_) | Access::AdminToSlice(..) => Some((secret, None)),
    })
    .collect()
}
