//! The end-to-end tests. They are one binary because each binary takes long to link.

mod harness;
