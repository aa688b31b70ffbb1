//! The end-to-end tests. They are one binary because each binary takes long to link.

mod chart;
mod cli_cluster;
mod cli_render;
mod command_line;
mod election;
mod harness;
mod install;
mod kcp;
mod monitoring;
mod process;
mod shop;
