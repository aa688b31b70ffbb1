//! The documents that describe a platform, and which of them supplied a key.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use platform_mesh_api::PlatformMeshSpec;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Origin, Problem};
use crate::base::yaml::{self, Lines};
use crate::base::{Digest, Path, Step};
use crate::model::node::Findings;
use crate::object::Live;
use crate::settings::Settings;

/// The optional ConfigMap, beside the PlatformMesh, with the lowest layer of the services.
pub const OCM_CONFIGURATION: &str = "platform-mesh-ocm-configuration";
/// No ConfigMap holds more bytes.
const MAX_BYTES: usize = 1 << 20;

/// What a text may grow to in memory. Helm values take about 13 times their size as JSON.
fn budget(origin: Origin) -> usize {
    if origin == Origin::Profile { 144 << 20 } else { 64 << 20 }
}

/// `status.observedProfile`: a digest of the profile's ConfigMap and of the optional one, each as far as it
/// exists. Editing a ConfigMap does not move the PlatformMesh's generation.
pub fn profile_digest(config_maps: [Option<&Live>; 2]) -> String {
    #[derive(Deserialize)]
    struct ConfigMap {
        data: Option<BTreeMap<String, String>>,
    }
    struct DataDigest(Digest);
    // The digest is of the decoded texts: the API server escapes `<`, `>` and `&` in JSON, and we do not.
    let digest = |live: &Live| {
        DataDigest(match live.decode::<ConfigMap>() {
            Ok(map) => Digest::of_parts(map.data.iter().flatten().flat_map(|(k, v)| [k, v])),
            Err(why) => Digest::of(&why),
        })
    };
    let parts = config_maps.map(|live| live.map(|live| live.memo(|| digest(live)).0.bytes()));
    Digest::of_parts(parts.map(Option::unwrap_or_default)).short()
}

/// Everything that a Blueprint is made from.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub namespace: &'a str,
    pub spec: &'a PlatformMeshSpec,
    /// The text of `profile.yaml`.
    pub profile: &'a str,
    /// The text of `ocm-configuration.yaml`; empty if there is none.
    pub ocm_configuration: &'a str,
    pub settings: &'a Settings,
}

impl<'a> Input<'a> {
    fn text(&self, origin: Origin) -> &'a str {
        match origin {
            Origin::OcmConfiguration => self.ocm_configuration,
            Origin::Profile => self.profile,
            Origin::PlatformMesh => "",
        }
    }

    /// The documents of a text that are not empty.
    pub(super) fn documents(
        &self,
        origin: Origin,
        warnings: &mut Vec<Problem>,
        findings: &Findings,
    ) -> Result<Vec<Map<String, Value>>, Problem> {
        let problem = |line, message| Problem { origin, path: Path::default(), line, message };
        let text = self.text(origin);
        if text.len() > MAX_BYTES {
            return Err(problem(None, "the file is larger than 1 MiB".into()));
        }
        let (documents, losses) = yaml::documents_within(text, budget(origin))
            .map_err(|e| problem(Some(e.line), e.message))?;
        let root = match origin {
            Origin::OcmConfiguration => Path::of(["components", "services"]),
            Origin::Profile | Origin::PlatformMesh => Path::default(),
        };
        for loss in losses {
            match loss.swallowed {
                Some(path) => findings.slip(root.join(&path.0), loss.message),
                None => warnings.push(problem(Some(loss.line), loss.message)),
            }
        }
        let as_map = |document| match document {
            Value::Object(map) => Ok(map),
            _ => Err(problem(None, "the file must be a YAML map".into())),
        };
        documents.into_iter().filter(|document| !document.is_null()).map(as_map).collect()
    }

    /// The overlay that `spec.values` has for all services, and where it stands. The overlay's keys are
    /// kinds, which tells the overlay from a service of that name.
    pub(super) fn spec_overlay(&self) -> Option<(Path, &'a Value)> {
        let overlay = self.spec.values.as_ref()?.get("overlay")?;
        let has_kind = overlay.as_object()?.keys().any(|key| key.starts_with(char::is_uppercase));
        has_kind.then(|| (Path::of(["spec", "values", "overlay"]), overlay))
    }

    pub(super) fn spec_services(&self) -> (Path, &'a Value) {
        services_in(self.spec)
    }
}

/// The services of `spec.values`, and where they stand in the PlatformMesh.
pub(super) fn services_in(spec: &PlatformMeshSpec) -> (Path, &Value) {
    let values = spec.values.as_ref().unwrap_or(&Value::Null);
    match values.get("services").filter(|services| services.is_object()) {
        Some(services) => (Path::of(["spec", "values", "services"]), services),
        None => (Path::of(["spec", "values"]), values),
    }
}

/// Tells which layer a key of the merged profile came from.
pub struct Suppliers<'a> {
    input: Input<'a>,
    /// The layers, highest first.
    layers: Vec<Layer>,
    /// The line index of each text, by origin. The PlatformMesh has no text.
    lines: [OnceCell<Lines>; 2],
}

struct Layer {
    origin: Origin,
    /// The index of the layer's document within its text.
    document: usize,
    /// Where the layer stands in its document, and in the merged profile.
    own_root: Path,
    merged_root: Path,
    content: Value,
}

impl<'a> Suppliers<'a> {
    /// Reads the input's documents again.
    pub fn new(input: Input<'a>) -> Self {
        let services = Path::of(["components", "services"]);
        let from_spec = |own_root, merged_root, content| Layer {
            origin: Origin::PlatformMesh,
            document: 0,
            own_root,
            merged_root,
            content,
        };
        let from_text = |origin, merged_root| {
            // A text that does not parse has its own error, and supplies no key.
            let documents = yaml::documents_within(input.text(origin), budget(origin));
            let documents = documents.into_iter().flat_map(|(documents, _)| documents);
            let first = documents.enumerate().find(|(_, content)| !content.is_null());
            let (document, content) = first.unwrap_or_default();
            Layer { origin, document, own_root: Path::default(), merged_root, content }
        };
        let (values_root, values) = input.spec_services();
        let infra_values = input.spec.infra_values.clone().unwrap_or_default();
        let ocm = json!(input.spec.ocm);
        let (overlay_root, overlay) =
            input.spec_overlay().unwrap_or((Path::default(), &Value::Null));
        let layers = vec![
            from_spec(overlay_root, Path::of(["components", "overlay"]), overlay.clone()),
            from_spec(values_root, services.clone(), values.clone()),
            from_spec(Path::of(["spec", "ocm"]), Path::of(["components", "ocm"]), ocm.clone()),
            from_spec(Path::of(["spec", "ocm"]), Path::of(["infra", "ocm"]), ocm),
            from_spec(Path::of(["spec", "infraValues"]), Path::of(["infra"]), infra_values),
            from_text(Origin::Profile, Path::default()),
            from_text(Origin::OcmConfiguration, services),
        ];
        Self { input, layers, lines: Default::default() }
    }

    /// Where the key at `path` of the merged profile is written, with `message`. A key that no
    /// layer has is placed in the highest layer that has its nearest ancestor.
    pub fn locate(&self, path: &Path, message: String) -> Problem {
        if path.0.first() == Some(&Step::Key("spec".into())) {
            return Problem {
                origin: Origin::PlatformMesh,
                path: path.clone(),
                line: None,
                message,
            };
        }
        let supplier = (0..=path.0.len())
            .rev()
            .find_map(|length| self.layers.iter().find(|layer| layer.has(&path.0[..length])));
        let Some(layer) = supplier else {
            return Problem { origin: Origin::Profile, path: path.clone(), line: None, message };
        };
        let path = layer.own_root.join(&path.0[layer.merged_root.0.len()..]);
        let lines = self.lines.get(layer.origin as usize);
        let lines = lines.map(|c| c.get_or_init(|| Lines::of(self.input.text(layer.origin))));
        let line = lines.and_then(|lines| lines.line_of(layer.document, &path));
        Problem { origin: layer.origin, path, line, message }
    }
}

impl Layer {
    fn has(&self, merged: &[Step]) -> bool {
        let inside = merged.strip_prefix(&self.merged_root.0[..]);
        !self.content.is_null()
            && inside.is_some_and(|inside| Path(inside.to_vec()).find(&self.content).is_some())
    }
}
