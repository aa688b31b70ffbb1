//! A plan between two sets of files, with no cluster.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use platform_mesh_subroutines::model::between_inputs::{ProposalBetween, propose_between};
use platform_mesh_subroutines::model::render::Resolutions;
use platform_mesh_subroutines::object::{Key, Kind};

use super::controls;
use super::input::{Description, Document, Files};
use super::preview::Preview;
use crate::flags::RenderFlags;

impl Preview {
    /// The plan from the `base` files to the `mesh` in the `files`. `against` names the base.
    pub fn between(
        (base, against): (&Files, String),
        mesh: Document,
        files: &Files,
        operator: &RenderFlags,
    ) -> Result<Self> {
        let read = |document: Document, files: &Files| {
            let parsed = document.platform_mesh()?;
            ensure!(
                parsed.spec.rollback_to.is_none(),
                "spec.rollbackTo names a revision, which only the cluster has"
            );
            let description = Description::new(document, parsed, files, &[], operator.settings())?;
            let blueprint = Arc::new(description.blueprint()?);
            let resolutions =
                Resolutions::new(&blueprint, &files.resources(&blueprint, Vec::new())?);
            Ok((description, blueprint, resolutions))
        };
        let old = base
            .find(Kind::PLATFORM_MESH, &mesh.key())
            .map(|old| read(base.with_locks(old.clone()), base));
        let old = old.transpose().with_context(|| format!("in {against}"))?;
        let (description, blueprint, resolutions) = read(mesh, files)?;
        description.check_pins(&blueprint, &resolutions);

        let before = old
            .as_ref()
            .map(|(old, blueprint, resolutions)| (&old.mesh, &**blueprint, resolutions));
        let ProposalBetween { proposal, base, unknown_before } = propose_between(
            before,
            (&description.mesh, &blueprint, &resolutions),
            &description.settings.kcp,
        )?;
        let controls = old
            .as_ref()
            .and_then(|(old, ..)| controls::changed(&old.mesh.spec, &description.mesh.spec));
        let mut preview = Self::of(description, proposal, base, Some((&blueprint, &resolutions)))?;
        for (component, resources) in unknown_before {
            preview.held.entry(component).or_insert(resources.iter().map(Key::name).join(", "));
        }
        preview.held.values_mut().for_each(|awaited| {
            *awaited += ", which the files give no version. Lock the platform with `pin --all`"
        });
        let against = if old.is_some() {
            against
        } else {
            format!("{against}, which lacks the PlatformMesh")
        };
        Ok(Self {
            controls,
            against,
            uncertainty: Some(
                "the id depends on the revision in force, which only the cluster has",
            ),
            ..preview
        })
    }
}
