//! The Go operator's flags for what this operator does not have.

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, value_parser};

const PROVIDERS: &str = "this operator has no Provider and ManagedProvider controllers";
const TEMPLATE_VARIABLE: &str = "this operator has no such template variable";

const SWITCHES: [&str; 8] = [
    "controllers-managed-provider-enabled",
    "subroutines-managed-provider-wait-platform-mesh-enabled",
    "subroutines-managed-provider-resource-enabled",
    "subroutines-managed-provider-wait-enabled",
    "subroutines-managed-provider-kubeconfig-enabled",
    "subroutines-managed-provider-deploy-enabled",
    "subroutines-providers-workspace-enabled",
    "subroutines-providers-kubeconfig-enabled",
];

const VALUES: [(&str, &str); 5] = [
    ("providers-apiexport-endpointslice-name", PROVIDERS),
    ("providers-apiexport-endpointslice-workspace", PROVIDERS),
    ("user-claim", TEMPLATE_VARIABLE),
    ("gateway-class-name", TEMPLATE_VARIABLE),
    (
        "subroutines-deployment-ignored-resources",
        "annotate an object with core.platform-mesh.io/reconcile=disabled to pause it",
    ),
];

/// Accepts those flags, so that existing arguments keep working.
#[derive(Debug)]
pub(super) struct LackingFlags {
    /// One for each flag that was given, however often.
    pub warnings: Vec<String>,
}

impl Args for LackingFlags {
    fn augment_args(command: Command) -> Command {
        let hidden = |name| Arg::new(name).long(name).hide(true);
        command
            .args(SWITCHES.map(|name| hidden(name).value_parser(value_parser!(bool))))
            .args(VALUES.map(|(name, _)| hidden(name)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for LackingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let flags = SWITCHES.map(|name| (name, PROVIDERS)).into_iter().chain(VALUES);
        let given =
            flags.filter(|(name, _)| matches.value_source(name) == Some(ValueSource::CommandLine));
        Ok(Self {
            warnings: given.map(|(name, why)| format!("--{name} has no effect: {why}")).collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
