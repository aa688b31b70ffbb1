//! The metrics that vanish with their PlatformMesh.

#[derive(Clone, Default)]
pub(crate) struct Gauges {}

impl Gauges {
    /// Prometheus text, which `/metrics` appends.
    pub fn render(&self) -> String {
        String::new()
    }
}
