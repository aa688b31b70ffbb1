//! The Module controller, which starts Jobs and reads their reports, and never runs a module's code.

mod chain;
mod env;
mod obstacle;
mod outputs;
mod plan;
mod queue;
mod reconciler;
mod runs;
mod source;
mod state;
mod status;
mod stored_record;

pub(crate) use reconciler::run;
