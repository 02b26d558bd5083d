//! The metrics of a worker's own tasks, for Prometheus.

use crate::cluster::{TaskId, TaskReport, Worker};
use crate::telemetry::metrics::{Metric, MetricsPage, Number};

pub fn render(worker: &Worker) -> String {
    let reports = worker.reports();
    let all = Samples { worker: &worker.id, reports: &reports, only: None };
    let ingress = Samples { only: Some(TaskId::Ingress), ..all };
    let egress = Samples { only: Some(TaskId::Egress), ..all };

    let mut page = MetricsPage::default();
    all.add(page.gauge("task_owned", "1 for each task that this worker runs"), |_| true);
    all.add(page.gauge("task_lag_messages", "Messages in the task's inbox that it has yet to take"), |task| {
        task.backlog
    });
    all.add(page.gauge("task_held", "Events or detections that wait for their turn"), |task| task.held);
    all.add_if_known(page.gauge("task_clock_seconds", "The event time that the task has reached"), |task| {
        task.clock.map(|nanos| nanos as f64 / 1e9)
    });
    all.add(page.gauge("task_troubled", "1 while the task cannot run"), |task| task.error.is_some());
    all.add(page.counter("task_overflows", "Reports of attempts dropped past the limit"), |task| task.overflows);
    ingress.add(page.gauge("clock_held_back", "1 while a source, an outage or a backlog holds the clock"), |task| {
        task.hold_up.is_some()
    });
    ingress.add_if_known(page.gauge("hold_seconds", "How long events wait before the rules get them"), |task| {
        task.hold.map(|nanos| nanos as f64 / 1e9)
    });
    ingress.add(page.counter("events", "Events read"), |task| task.read);
    ingress.add(page.counter("rejected", "Records that could not be read"), |task| task.rejected);
    ingress.add(page.counter("late", "Events that came behind the clock"), |task| task.late);
    egress.add(page.counter("detections", "Detections stored"), |task| task.detections);
    page.render("cantab_cluster")
}

/// Gives a metric one sample for each task, or for `only` that one.
struct Samples<'a> {
    worker: &'a str,
    reports: &'a [(TaskId, TaskReport)],
    only: Option<TaskId>,
}

impl Samples<'_> {
    fn add<N: Into<Number>>(&self, metric: &mut Metric, value_of: impl Fn(&TaskReport) -> N) {
        self.add_if_known(metric, |report| Some(value_of(report)));
    }

    fn add_if_known<N: Into<Number>>(&self, metric: &mut Metric, value_of: impl Fn(&TaskReport) -> Option<N>) {
        for (task, report) in self.reports {
            if self.only.is_none_or(|only| only == *task)
                && let Some(value) = value_of(report)
            {
                metric.set_labelled(&[("task", &task.to_string()), ("worker", self.worker)], value);
            }
        }
    }
}
