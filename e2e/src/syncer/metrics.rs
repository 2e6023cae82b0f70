//! Reading `/metrics`.

/// One scrape, in Prometheus' text format.
#[derive(Clone, Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series of that name which have all of `labels`; 0 if there are none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let value = |line: &str| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let has = |(key, value): &(&str, &str)| {
                ['{', ',']
                    .iter()
                    .any(|before| series.contains(&format!("{before}{key}=\"{value}\"")))
            };
            let wanted = (series.is_empty() || series.starts_with('{')) && labels.iter().all(has);
            value.parse::<f64>().ok().filter(|_| wanted)
        };
        self.0.lines().filter_map(value).sum()
    }
}
