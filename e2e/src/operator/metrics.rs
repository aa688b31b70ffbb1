//! Reading a scrape.

/// The text of one scrape of `/metrics`.
#[derive(Clone, Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series of this name that have these labels, if there are any.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let sample = |line: &str| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let found = if series.is_empty() { "" } else { series.strip_prefix('{')? };
            let found = format!(",{found}");
            let has = |(key, value): &(&str, &str)| found.contains(&format!(",{key}=\"{value}\""));
            labels.iter().all(has).then(|| value.parse::<f64>().ok())?
        };
        self.0.lines().filter_map(sample).reduce(|sum, value| sum + value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_labels_match_whole() {
        let metrics =
            Metrics("a{x=\"1\",xy=\"2\"} 3\na{x=\"2\"} 4\na_b 5\n# TYPE a counter".into());
        assert_eq!(metrics.sum("a", &[]), Some(7.0));
        assert_eq!(metrics.sum("a", &[("x", "2")]), Some(4.0));
        assert_eq!(metrics.sum("a", &[("y", "2")]), None);
        assert_eq!(metrics.sum("a_b", &[]), Some(5.0));
    }
}
