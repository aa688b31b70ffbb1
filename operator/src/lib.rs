//! The Platform Mesh operator and its command line.
