//! Tests of reading a profile.
