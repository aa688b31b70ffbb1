//! Flags that are accepted and have no effect.

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use platform_mesh_subroutines::go_operator::flags::IGNORED;

/// Accepts the ignored flags, so that existing arguments keep working.
#[derive(Debug)]
pub(super) struct IgnoredFlags {
    /// One warning for each flag that was given, however often.
    pub warnings: Vec<String>,
}

impl Args for IgnoredFlags {
    fn augment_args(command: Command) -> Command {
        command.args(IGNORED.map(|(name, _)| Arg::new(name).long(name).hide(true)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for IgnoredFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let flags = IGNORED.into_iter();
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
