//! A page of metrics, in Prometheus's text format.
//!
//! The figures live in the broker and in the workers, so a page is made from a reading of them at each scrape.

use std::fmt;

use prometheus_client::collector::Collector;
pub use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

#[derive(Debug, Default)]
pub struct MetricsPage {
    metrics: Vec<Metric>,
}

#[derive(Debug)]
pub struct Metric {
    name: &'static str,
    help: &'static str,
    kind: MetricType,
    samples: Vec<Sample>,
}

#[derive(Debug)]
struct Sample {
    labels: Vec<(&'static str, String)>,
    value: Number,
}

/// Whole numbers are kept apart, so that they are written with no `.0`.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Whole(u64),
    Real(f64),
}

impl MetricsPage {
    /// The page shows `name` between the prefix and `_total`.
    pub fn counter(&mut self, name: &'static str, help: &'static str) -> &mut Metric {
        self.metrics.push_mut(Metric { name, help, kind: MetricType::Counter, samples: Vec::new() })
    }

    /// The page shows `name` after the prefix.
    pub fn gauge(&mut self, name: &'static str, help: &'static str) -> &mut Metric {
        self.metrics.push_mut(Metric { name, help, kind: MetricType::Gauge, samples: Vec::new() })
    }

    /// `prefix` is such as `cantab`.
    pub fn render(self, prefix: &'static str) -> String {
        let mut registry = Registry::with_prefix(prefix);
        registry.register_collector(Box::new(self));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}

impl Metric {
    /// Gives it a sample with no labels.
    pub fn set(&mut self, value: impl Into<Number>) {
        self.set_labelled(&[], value);
    }

    pub fn set_labelled(&mut self, labels: &[(&'static str, &str)], value: impl Into<Number>) {
        let labels = labels.iter().map(|&(name, text)| (name, text.to_owned())).collect();
        self.samples.push(Sample { labels, value: value.into() });
    }
}

impl Collector for MetricsPage {
    fn encode(&self, mut page: DescriptorEncoder<'_>) -> fmt::Result {
        for metric in &self.metrics {
            let mut family = page.encode_descriptor(metric.name, metric.help, None, metric.kind)?;
            for sample in &metric.samples {
                encode_value(family.encode_family(&sample.labels)?, metric.kind, sample.value)?;
            }
        }
        Ok(())
    }
}

fn encode_value(mut encoder: MetricEncoder<'_>, kind: MetricType, value: Number) -> fmt::Result {
    match (kind, value) {
        (MetricType::Counter, Number::Whole(count)) => encoder.encode_counter::<NoLabelSet, _, u64>(&count, None),
        (MetricType::Counter, Number::Real(count)) => encoder.encode_counter::<NoLabelSet, _, u64>(&count, None),
        (_, Number::Whole(level)) => encoder.encode_gauge(&level),
        (_, Number::Real(level)) => encoder.encode_gauge(&level),
    }
}

impl From<u64> for Number {
    fn from(value: u64) -> Number {
        Number::Whole(value)
    }
}

impl From<usize> for Number {
    fn from(value: usize) -> Number {
        Number::Whole(value as u64)
    }
}

impl From<bool> for Number {
    fn from(value: bool) -> Number {
        Number::Whole(value.into())
    }
}

impl From<f64> for Number {
    fn from(value: f64) -> Number {
        Number::Real(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_in_the_text_format_of_version_0_0_4() {
        let mut page = MetricsPage::default();
        page.counter("events", "Events read.").set_labelled(&[("task", "a\"b"), ("worker", "w")], 3_u64);
        page.gauge("clock_seconds", "The clock").set(1.5);
        page.gauge("held", "No samples.");
        let expected = "# HELP cantab_events_total Events read.\n\
                        # TYPE cantab_events_total counter\n\
                        cantab_events_total{task=\"a\\\"b\",worker=\"w\"} 3\n\
                        # HELP cantab_clock_seconds The clock\n\
                        # TYPE cantab_clock_seconds gauge\n\
                        cantab_clock_seconds 1.5\n\
                        # HELP cantab_held No samples.\n\
                        # TYPE cantab_held gauge\n";
        assert_eq!(page.render("cantab"), expected);
    }
}
