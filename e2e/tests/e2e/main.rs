//! The end-to-end tests. They are one binary because each binary takes long to link.

mod bad_input;
mod cases;
mod chart;
mod cli_cluster;
mod cli_reference;
mod cli_render;
mod command_line;
mod contests;
mod crash_sweep;
mod edit_chains;
mod edits;
mod election;
mod faults;
mod harness;
mod install;
mod kcp;
mod lost_state;
mod monitoring;
mod own_resources;
mod plans;
mod process;
mod pruning;
mod scene;
mod shop;
mod takeover;
mod two_clusters;
