//! The end-to-end tests. They are one binary because each binary takes long to link.

mod harness;
mod kcp_stand_in;
