//! `render`: files to objects, with no cluster.

use anyhow::{Context, Result, ensure};
use clap::Args;
use itertools::Itertools;
use platform_mesh_subroutines::base::yaml;
use platform_mesh_subroutines::model::profile::Blueprint;
use platform_mesh_subroutines::model::render::{Resolutions, Supplier, explain, render};
use platform_mesh_subroutines::object::{DesiredObject, Key};
use serde_json::{Value, json};

use super::input::{Description, FileFlags, has_warned};
use super::show::{DataFormat, Format, Page, Tone, print, remark};
use super::{Ending, choose_component, examples};
use crate::flags::RenderFlags;

/// A longer value would push every source off the screen.
const MAX_ALIGNED: usize = 48;

#[derive(Args)]
#[command(mut_arg("paths", |files| files.required(true)), after_help = examples(&[
    ("Check a pull request", "render --strict -f platform/ > /dev/null"),
    ("Render the releases too, with the output of `pin --all -o yaml`", "render -f platform/ -f lock.yaml"),
    ("Render with the versions that a cluster has resolved", "render -f platform/ -f <(kubectl get resources -A -o yaml)"),
    ("See which layer supplied each value", "render -f platform/ --explain portal"),
]))]
pub(crate) struct Render {
    /// The PlatformMesh, if the files have several
    name: Option<String>,
    #[command(flatten)]
    files: FileFlags,
    /// The namespace for objects that have no namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Show each setting of a component with its source, in place of the objects
    #[arg(long, value_name = "COMPONENT")]
    explain: Option<String>,
    /// Exit 1 if there is a warning
    #[arg(long)]
    strict: bool,
    /// The output format. Default: yaml, and a table for --explain
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<DataFormat>,
    #[command(flatten)]
    operator: RenderFlags,
}

impl Render {
    pub fn run(self) -> Result<Ending> {
        self.print()?;
        ensure!(!(self.strict && has_warned()), "there are warnings, and --strict is set");
        Ok(Ending::Done)
    }

    fn print(&self) -> Result<()> {
        let namespace = self.namespace.as_deref();
        let files = self.files.read(namespace, "default")?;
        let mesh = files
            .platform_mesh(self.name.as_deref(), namespace)?
            .context("the files have no PlatformMesh")?;
        let parsed = mesh.platform_mesh()?;
        let description = Description::new(mesh, parsed, &files, &[], self.operator.settings())?;
        let blueprint = description.blueprint()?;
        let resolutions = Resolutions::new(&blueprint, &files.resources(&blueprint, Vec::new())?);
        description.check_pins(&blueprint, &resolutions);
        let format = self.output.map(Format::from);
        if let Some(component) = &self.explain {
            print_explanation(
                &description,
                &blueprint,
                &resolutions,
                component,
                format.unwrap_or(Format::Text),
            )?;
            return Ok(());
        }

        let mut rendered = render(&blueprint, &resolutions, None);
        let slipped = blueprint.held_by_slips(None);
        rendered.content.components.retain(|key, _| !slipped.contains_key(key));
        let mut objects: Vec<DesiredObject> =
            blueprint.resources().cloned().chain(rendered.content.as_written()).collect();
        objects.sort_by(|a, b| a.target().cmp(b.target()));
        let objects = objects.iter().map(DesiredObject::value);
        if format == Some(Format::Json) {
            let list =
                json!({"apiVersion": "v1", "kind": "List", "items": objects.collect::<Value>()});
            Format::Json.print(&list, Page::default)?;
        } else {
            print(
                &objects
                    .map(|object| format!("---\n{}", yaml::to_string(&object)))
                    .collect::<String>(),
            )?;
        }
        for (component, slip) in slipped {
            remark(&format!("slip: {component} is left out until {} is corrected", slip.path));
        }
        for (component, awaited) in &rendered.held {
            remark(&format!("unresolved: {component} is left out: {}", lacking(awaited)));
        }
        Ok(())
    }
}

fn lacking(resources: &[Key]) -> String {
    format!("no resolved Resource {}", resources.iter().map(Key::name).join(", "))
}

fn print_explanation(
    description: &Description,
    blueprint: &Blueprint,
    resolutions: &Resolutions,
    name: &str,
    format: Format,
) -> Result<()> {
    let component = choose_component(name, blueprint.origins().map(|(key, _)| key))?;
    if let Some(awaited) = render(blueprint, resolutions, None).held.get(component) {
        remark(&format!("unresolved: images may change these values: {}", lacking(awaited)));
    }
    let settings = explain(description.input(), blueprint, resolutions, component);
    let rows = settings.into_iter().map(|setting| {
        let (layer, place) = match &setting.supplier {
            Supplier::Layer { name, at } => (*name, description.place(at)),
            Supplier::Resource(resource) => ("Resource", resource.to_string()),
        };
        (setting.path.to_string(), setting.value, layer, place)
    });
    let rows: Vec<_> = rows.collect();
    let data = rows.iter().map(|(key, value, layer, place)| json!({"key": key, "value": value, "layer": layer, "place": place}));
    format.print(&data.collect::<Value>(), || {
        let row = |(key, value, layer, place): &(_, _, _, _)| {
            [format!("{key}: {value}"), format!("# {layer}, {place}")]
                .map(|cell| (Tone::Plain, cell))
        };
        let mut page = Page::default();
        page.table(&rows.iter().map(row).collect::<Vec<_>>(), &[MAX_ALIGNED]);
        page
    })
}
