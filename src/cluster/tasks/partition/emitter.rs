//! Sends one level's detections to the egress, and to the rules that read them.

use std::sync::atomic::{AtomicU64, Ordering};

use super::state::{ExchangeState, queue_at};
use crate::cluster::tasks::compiled_rules::CompiledRules;
use crate::cluster::tasks::egress::WireDetection;
use crate::cluster::tasks::exchange::Entry;
use crate::cluster::tasks::order::{Lineages, Trigger};
use crate::cluster::tasks::routing::{Router, Target};
use crate::cluster::tasks::{LogicalTime, TaskId, Warning, envelope};
use crate::engine::Detection;
use crate::event::{Event, Value};
use crate::help::{Setting, help};

pub struct Emitter<'a> {
    pub rules: &'a CompiledRules,
    pub partition: u16,
    pub level: u32,
    pub exchange: &'a mut ExchangeState,
    pub warnings: &'a mut Vec<Warning>,
    pub lineages: Lineages,
    pub router: Router,
    pub steps: &'a AtomicU64,
    pub bytes_emitted: usize,
}

impl Emitter<'_> {
    pub fn emit_from_timer(&mut self, detection: &Detection<'_>) {
        let first_event_tag = if let Some([Value::Text(tag), ..]) = detection.events { tag } else { "" };
        // One engine makes all of a pinned rule's detections, so they are in order as they come.
        let trigger = match detection.rule {
            Some(rule) if self.rules.is_pinned[rule] => Trigger::Timer { round: 0, first_event_tag: "" },
            _ => Trigger::Timer { round: detection.round, first_event_tag },
        };
        self.emit(detection, LogicalTime::of_timers(detection.time), trigger);
        self.steps.fetch_add(1, Ordering::Relaxed);
    }

    pub fn emit(&mut self, detection: &Detection<'_>, at: LogicalTime, trigger: Trigger<'_>) {
        // Its events are only order tags.
        let detection = Detection { events: None, ..*detection };
        let Some(rule_id) = detection.rule else { return self.count_overflow(&detection) };
        let lineage = self.lineages.next(at, rule_id, trigger);
        let program = &self.rules.plan.program;
        let rule = &program.rules[rule_id];
        if !rule.private {
            self.send_to_egress(&detection, at, &lineage);
        }
        if program.dispatch.is_read(rule.kind) {
            let event = detection.to_event(rule.kind, &self.rules.schema);
            self.send_to_readers(&event.view(), at, &lineage);
        }
    }

    fn send_to_egress(&mut self, detection: &Detection<'_>, at: LogicalTime, lineage: &str) {
        let mut body = Vec::new();
        envelope::append_bare(&WireDetection { name: detection.name, json: &detection.to_json() }, &mut body);
        self.exchange.sender.write(TaskId::Egress, self.level, &Entry::Item { level: 0, at, lineage, body: &body });
        self.bytes_emitted += lineage.len() + body.len();
    }

    fn send_to_readers(&mut self, event: &Event<'_>, at: LogicalTime, lineage: &str) {
        self.router.route(self.rules, event, |Target { partition, level }, body| {
            self.bytes_emitted += lineage.len() + body.len();
            if partition == self.partition {
                queue_at(&mut self.exchange.queues, level as usize).push(at, lineage, body);
            } else {
                let entry = Entry::Item { level, at, lineage, body };
                self.exchange.sender.write(TaskId::Partition(partition), self.level, &entry);
            }
        });
    }

    fn count_overflow(&mut self, report: &Detection<'_>) {
        self.exchange.overflows += 1;
        if self.exchange.overflows.is_power_of_two() {
            let name = report.fields.first().and_then(|(_, rule)| rule.text());
            let (dropping, limit) = match report.tables.zip(name).and_then(|(tables, name)| tables.named(&name)) {
                Some(_) => ("a table is dropping rows", Setting::MaxRows),
                None => ("a rule is dropping its oldest attempts", Setting::MaxAttempts),
            };
            self.warnings.push(Warning {
                cause: format!("{dropping}: {}", report.to_json()),
                help: help!("bound it with `within`, or raise ", limit),
            });
        }
    }
}
