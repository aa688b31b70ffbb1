//! A local control plane, stand-ins, and the tests and benchmark that run on them.
