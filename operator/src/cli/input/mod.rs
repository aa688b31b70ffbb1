//! A PlatformMesh with its profile, from files, a cluster or both, and where each part came from.

mod document;
mod files;
mod findings;
mod schema;

use std::sync::Arc;

use anyhow::{Result, bail};
use platform_mesh_api::PlatformMesh;
use platform_mesh_subroutines::base::Path;
use platform_mesh_subroutines::model::profile::{
    Blueprint, Input, Invalid, OCM_CONFIGURATION, OCM_CONFIGURATION_KEY, Origin, PROFILE_KEY,
    Problem,
};
use platform_mesh_subroutines::model::render::Resolutions;
use platform_mesh_subroutines::object::{Key, Kind, Live};
use platform_mesh_subroutines::settings::Settings;

pub(super) use self::document::Document;
use self::document::Text;
pub(super) use self::files::{FileFlags, Files};
pub(super) use self::findings::has_warned;
use self::findings::report;

const KUSTOMIZE_HASH_LENGTH: usize = 10;

/// The ConfigMaps that a PlatformMesh reads: the profile's, then the optional one.
pub(super) fn config_maps(mesh: &PlatformMesh) -> [Key; 2] {
    let (namespace, name) = mesh.profile_location();
    [
        Key::new(&namespace, &name),
        Key::new(mesh.metadata.namespace.as_deref().unwrap_or(""), OCM_CONFIGURATION),
    ]
}

pub(super) struct Description {
    pub mesh: PlatformMesh,
    pub key: Key,
    document: Document,
    profile: Text,
    ocm_configuration: Option<Text>,
    pub settings: Settings,
}

impl Description {
    /// `mesh` is what `document` says. `from_cluster` has the ConfigMaps to use where `files` lack them.
    pub fn new(
        document: Document,
        mesh: PlatformMesh,
        files: &Files,
        from_cluster: &[Document],
        settings: Settings,
    ) -> Result<Self> {
        let [profile_key, lowest_key] = config_maps(&mesh);
        let home = document.key();
        if !settings.tenancy.may_reach(home.namespace(), profile_key.namespace()) {
            let path = Path::of(["spec", "profileConfigMap", "namespace"]);
            let why = format!("a tenant may name only its own namespace, {}", home.namespace());
            report(&document.place(&path), true, &path, &why);
            bail!("the input of {home} is invalid");
        }
        let live = |key: &Key| from_cluster.iter().find(|document| document.key() == *key);
        let profile = match (
            files.find(Kind::CONFIG_MAP, &profile_key),
            files.bare_profile(),
            live(&profile_key),
        ) {
            (Some(config_map), ..) | (None, None, Some(config_map)) => {
                config_map.data(PROFILE_KEY)?
            }
            (None, Some(bare), _) => Some(bare.whole_text()),
            (None, None, None) => {
                bail!(
                    "the profile is missing: there is no ConfigMap {profile_key}{}",
                    files.hint_for(&profile_key)
                )
            }
        };
        let Some(profile) = profile else {
            bail!("ConfigMap {profile_key} has no key {PROFILE_KEY}")
        };
        let lowest = files.find(Kind::CONFIG_MAP, &lowest_key).or(live(&lowest_key));
        let ocm_configuration =
            lowest.map(|map| map.data(OCM_CONFIGURATION_KEY)).transpose()?.flatten();
        Ok(Self { mesh, key: document.key(), document, profile, ocm_configuration, settings })
    }

    pub fn input(&self) -> Input<'_> {
        Input {
            namespace: self.key.namespace(),
            spec: &self.mesh.spec,
            profile: &self.profile.content,
            ocm_configuration: self.ocm_configuration.as_ref().map_or("", |text| &text.content),
            settings: &self.settings,
        }
    }

    /// Checks the input, and reports each finding on standard error.
    pub fn blueprint(&self) -> Result<Blueprint> {
        let report = |is_error, problems: &[Problem]| {
            for problem in problems {
                report(&self.place(problem), is_error, &problem.path, &problem.message);
            }
        };
        match Blueprint::new(self.input()) {
            Ok(blueprint) => {
                report(false, blueprint.warnings());
                Ok(blueprint)
            }
            Err(Invalid(problems)) => {
                report(true, &problems);
                bail!("the input of {} is invalid", self.key)
            }
        }
    }

    /// Reports the pins that name no Resource.
    pub fn check_pins(&self, blueprint: &Blueprint, resolutions: &Resolutions) {
        for (path, message) in resolutions.unused_pins(blueprint) {
            report(&self.document.place(&path), false, &path, &message);
        }
    }

    /// `file:line`, or the object on the cluster.
    pub fn place(&self, problem: &Problem) -> String {
        match (problem.origin, &self.ocm_configuration) {
            (Origin::PlatformMesh, _) => self.document.place(&problem.path),
            (Origin::OcmConfiguration, Some(text)) => text.place(problem.line),
            _ => self.profile.place(problem.line),
        }
    }

    pub fn provenance(&self) -> String {
        match (self.document.source(), self.profile.source()) {
            (mesh, profile) if mesh == profile => mesh.to_owned(),
            (mesh, profile) => format!("{mesh}, with the profile from {profile}"),
        }
    }
}

impl Files {
    /// The OCM Resources of the cluster and of the files. Of two Resources with one name, the later counts.
    ///
    /// A Resource in the files needs a status or a pin. A handwritten Resource need not repeat what the
    /// profile says, nor have generations.
    pub fn resources(
        &self,
        blueprint: &Blueprint,
        on_cluster: Vec<Arc<Live>>,
    ) -> Result<Vec<Arc<Live>>> {
        let complete = |document: &Document| {
            let mut resource = document.value.clone();
            let key = document.key();
            if resource["spec"].is_null()
                && let Some(desired) =
                    blueprint.resources().find(|desired| desired.target().key == key)
            {
                let status = resource["status"].take();
                resource = desired.value();
                resource["status"] = status;
            }
            let observed = resource["status"]["observedGeneration"].as_i64();
            let is_answered = resource["status"]["resource"].is_object();
            if is_answered && (observed.is_none() || resource["metadata"]["generation"].is_null()) {
                resource["metadata"]["generation"] = observed.unwrap_or(0).into();
            }
            let place = || document.place(&Path::of(["metadata"]));
            Live::from_value(&resource)
                .map(Arc::new)
                .map_err(|error| anyhow::anyhow!("{}: metadata: {error}", place()))
        };
        let has_status = |document: &&Document| document.value["status"].is_object();
        let pinned = self.of_kind(Kind::RESOURCE).filter(|doc| blueprint.is_pinned(&doc.key()));
        let answered = self.of_kind(Kind::RESOURCE).filter(has_status);
        pinned
            .map(complete)
            .chain(on_cluster.into_iter().map(Ok))
            .chain(answered.map(complete))
            .collect()
    }

    /// Returns a hint if another ConfigMap resembles the missing ConfigMap.
    fn hint_for(&self, missing: &Key) -> String {
        let profiles =
            self.of_kind(Kind::CONFIG_MAP).filter(|map| map.value["data"][PROFILE_KEY].is_string());
        let Some(found) = profiles.map(Document::key).next_back() else { return String::new() };
        let suffix =
            found.name().strip_prefix(missing.name()).and_then(|rest| rest.strip_prefix('-'));
        if suffix.is_some_and(|suffix| suffix.len() == KUSTOMIZE_HASH_LENGTH) {
            return format!(
                ". {} has kustomize's hash suffix: set spec.profileConfigMap.name and add a nameReference for it, or set disableNameSuffixHash",
                found.name()
            );
        }
        format!(". ConfigMap {found} has a profile: name it in spec.profileConfigMap")
    }
}
