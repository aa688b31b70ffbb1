//! The plan from one input to another, where no cluster tells what is in force.

use std::collections::BTreeMap;
use std::sync::Arc;

use platform_mesh_api::PlatformMesh;

use super::content::Revision;
use super::owner::ExistingObjects;
use super::profile::Blueprint;
use super::proposal_cache::RenderCache;
use super::propose::{Proposal, ProposalError, ProposalInput, propose};
use super::render::{Resolutions, render};
use super::resolved_input::ResolvedInput;
use super::revision::History;
use crate::object::Key;
use crate::settings::KcpSettings;

pub struct ProposalBetween {
    pub proposal: Proposal,
    /// What the old input would have put in force.
    pub base: Option<Revision>,
    /// The components that the old input cannot render, each with the Resources that it lacks. The plan leaves these
    /// components out.
    pub unknown_before: BTreeMap<Key, Vec<Key>>,
}

/// `old` is `None` for a new platform. The plan's id means nothing, since no revision has that content.
pub fn propose_between(
    old: Option<(&PlatformMesh, &Blueprint, &Resolutions)>,
    (mesh, blueprint, resolutions): (&PlatformMesh, &Arc<Blueprint>, &Resolutions),
    flags: &KcpSettings,
) -> Result<ProposalBetween, ProposalError> {
    let mut unknown_before = BTreeMap::new();
    let base = old.map(|(old_mesh, old_blueprint, old_resolutions)| {
        let (mut before, after) =
            (render(old_blueprint, old_resolutions, None), render(blueprint, resolutions, None));
        let as_it_will_be =
            after.content.components.into_iter().filter(|(key, _)| before.held.contains_key(key));
        before.content.components.extend(as_it_will_be);
        unknown_before = before.held;
        Revision {
            number: 1,
            version: old_mesh.spec.pinned_version.clone(),
            content: before.content,
            ..Revision::default()
        }
    });
    let resolved = ResolvedInput::latest(blueprint, resolutions, base.as_ref());
    let history = History::new(&Key::default(), []);
    let input = ProposalInput {
        mesh,
        resolved: Some(&resolved),
        in_force: base.as_ref(),
        history: &history,
        flags,
    };
    let proposal = propose(input, &ExistingObjects::default(), &mut RenderCache::default())?;
    Ok(ProposalBetween { proposal, base, unknown_before })
}
