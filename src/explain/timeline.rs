//! One key's story as a picture: events as points or intervals, attempts, windows and detections.
//!
//! Time runs to the right, but long gaps are squeezed, since a window of a minute would otherwise
//! vanish in a log of days. Each gap is labelled with its true length.

use std::collections::BTreeSet;
use std::fmt::{Result, Write};

use unicode_width::UnicodeWidthStr;

use super::format::{escaped, timestamp, timestamp_since, with_commas};
use super::steps::Outcome;
use crate::codec::JsonEvent;
use crate::compile::rule::{Pattern, Rule};
use crate::engine::Cause;
use crate::event::time::{SECOND, format_span};
use crate::event::{Nanos, Schema};

const MILLISECOND: Nanos = SECOND / 1_000;
const MINUTE: Nanos = 60 * SECOND;
const HOUR: Nanos = 60 * MINUTE;
const DAY: Nanos = 24 * HOUR;

/// In pixels.
const LEAST_NAMES_WIDTH: f64 = 130.0;
const COLUMN_WIDTH: f64 = 7.5;
const ROW_HEIGHT: f64 = 24.0;
const AXIS_HEIGHT: f64 = 44.0;

const MAX_ATTEMPT_ROWS: usize = 12;
const MAX_NAME_LENGTH: usize = 40;

pub struct Timeline {
    marks: Vec<Mark>,
    bars: Vec<Bar>,
    cuts: Vec<Cut>,
    /// The name of the row of absences, such as `no Paid`.
    absent: String,
    absences: Vec<Absence>,
}

/// A stretch of a story whose entries were left out.
pub struct Cut {
    pub from: Nanos,
    pub to: Nanos,
    pub count: u64,
}

/// The wait at the end of a detection.
struct Absence {
    from: Nanos,
    to: Nanos,
}

/// An event or an instant.
pub struct Mark {
    pub began: Nanos,
    pub time: Nanos,
    /// The event's type, or nothing for an instant.
    pub kind: String,
    pub title: String,
    pub is_taken: bool,
    pub detects: bool,
    pub is_chosen: bool,
}

/// An attempt.
pub struct Bar {
    pub number: u64,
    pub began: Nanos,
    pub ended: Nanos,
    pub window_end: Option<Nanos>,
    pub outcome: Outcome,
    pub title: String,
}

pub fn css_class(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Detected => "detected",
        Outcome::Suppressed | Outcome::Ended(Cause::Detection) => "merged",
        Outcome::Ended(_) => "ended",
        Outcome::Waiting => "waiting",
    }
}

/// Those of the `not … for` that the rule ends with, if it does.
pub fn absent_types<'s>(rule: &Rule, schema: &'s Schema) -> Vec<&'s str> {
    let mut absent = Vec::new();
    rule.pattern.walk(&mut |pattern| match pattern {
        Pattern::Unless(body, atoms) if matches!(**body, Pattern::Wait(_)) => {
            absent = atoms.iter().filter_map(|atom| rule.atoms[atom].kind).collect();
        }
        Pattern::Atom(_) => absent.clear(),
        _ => {}
    });
    absent.into_iter().filter_map(|kind| schema.type_name(kind)).collect()
}

impl Timeline {
    /// `absent` are the types that the rule waits not to see at its end.
    pub(super) fn new(marks: Vec<Mark>, bars: Vec<Bar>, cuts: Vec<Cut>, absent: &[&str]) -> Timeline {
        // A wait is drawn from the last event that any attempt took, or the last cut, so never as longer than it was.
        let taken = marks.iter().filter(|mark| mark.is_taken).map(|mark| mark.time);
        let starts: BTreeSet<Nanos> = taken.chain(cuts.iter().map(|cut| cut.to)).collect();
        let wait_of = |bar: &Bar| {
            let from = *starts.range(..bar.ended).next_back()?;
            (from >= bar.began).then_some(Absence { from, to: bar.ended })
        };
        let detected = bars.iter().filter(|bar| bar.outcome == Outcome::Detected && !absent.is_empty());
        let absences = detected.filter_map(wait_of).collect();
        Timeline { marks, bars, cuts, absent: format!("no {}", absent.join(" or ")), absences }
    }

    /// One detection, and the events that it was made of.
    pub fn of_detection(detection: &JsonEvent<'_>, events: &[JsonEvent<'_>], absent: &[&str]) -> Timeline {
        let mark = |record: &JsonEvent<'_>| Mark {
            began: record.began,
            time: record.time,
            kind: if record.name.is_empty() { "(no type)".into() } else { record.name.into() },
            title: format!("{} {}", timestamp(record.time), record.name),
            is_taken: true,
            detects: false,
            is_chosen: false,
        };
        let mut marks: Vec<Mark> = events.iter().map(mark).collect();
        marks.push(Mark { kind: String::new(), detects: true, ..mark(detection) });
        let JsonEvent { began, time, .. } = *detection;
        let title = format!("{} long", format_span(time.saturating_sub(began)));
        let bar = Bar { number: 1, began, ended: time, window_end: None, outcome: Outcome::Detected, title };
        let ends_in_wait = events.iter().all(|event| event.time < time);
        Timeline::new(marks, vec![bar], Vec::new(), if ends_in_wait { absent } else { &[] })
    }

    /// There is a row for each type of event, then some for the attempts, then one for the detections.
    pub fn write_svg(&self, wanted_width: f64, out: &mut String) -> Result {
        let mut kinds = self.kinds();
        kinds.extend((!self.absences.is_empty()).then_some(self.absent.as_str()));
        let widest_name = kinds.iter().map(|kind| row_name(kind).width()).max().unwrap_or(0);
        let names_width = LEAST_NAMES_WIDTH.max((COLUMN_WIDTH * widest_name as f64).round());
        let axis = Axis::new(self.times(), names_width, wanted_width);
        let bar_rows = self.bar_rows();
        let attempt_rows = bar_rows.iter().max().map_or(1, |last| last + 1);
        let detection_row = kinds.len() + attempt_rows;
        let height = middle_of_row(detection_row) + ROW_HEIGHT;
        let mut axis_markup = String::new();
        let labels_end = axis.write(height - ROW_HEIGHT / 2.0, &mut axis_markup)?;
        let width = labels_end.max(axis.end() + 90.0).round();

        write!(
            out,
            r#"<svg width="{width}" height="{height}" role="img" aria-label="Timeline of events, attempts and detections">"#
        )?;
        out.write_str(&axis_markup)?;
        let names = kinds.iter().copied().enumerate();
        for (row, name) in names.chain([(kinds.len(), "attempts"), (detection_row, "detections")]) {
            write_row_name(row, name, names_width, width, out)?;
        }
        for cut in &self.cuts {
            write_cut(cut, &axis, height, out)?;
        }
        for &Absence { from, to } in &self.absences {
            let (x, y, length) = (axis.x(from), middle_of_row(kinds.len() - 1) - 5.0, axis.x(to) - axis.x(from));
            write!(out, r#"<rect class="absence" x="{x}" y="{y}" width="{length}" height="10" rx="5"/>"#)?;
        }
        for (bar, row) in self.bars.iter().zip(bar_rows) {
            write_bar(bar, kinds.len() + row, &axis, out)?;
        }
        self.write_marks(&kinds, detection_row, &axis, out)?;
        out.write_str("</svg>")
    }

    /// Every instant that is drawn, in order.
    fn times(&self) -> Vec<Nanos> {
        let of_marks = self.marks.iter().flat_map(|mark| [mark.began, mark.time]);
        let of_bars = self.bars.iter().flat_map(|bar| [bar.began, bar.ended, bar.window_end.unwrap_or(bar.ended)]);
        let of_cuts = self.cuts.iter().flat_map(|cut| [cut.from, cut.to]);
        let mut times: Vec<Nanos> = of_marks.chain(of_bars).chain(of_cuts).collect();
        times.sort_unstable();
        times.dedup();
        times
    }

    /// The types of the events, in the order that they first come.
    fn kinds(&self) -> Vec<&str> {
        let mut kinds = Vec::new();
        for mark in &self.marks {
            if !mark.kind.is_empty() && !kinds.contains(&mark.kind.as_str()) {
                kinds.push(mark.kind.as_str());
            }
        }
        kinds
    }

    /// Each attempt goes in the first row that is free, and the last row takes all the rest.
    fn bar_rows(&self) -> Vec<usize> {
        let mut row_ends: Vec<Nanos> = Vec::new();
        let mut rows = Vec::new();
        for bar in &self.bars {
            let free_row = row_ends.iter().position(|&end| end < bar.began);
            let row = free_row.unwrap_or(row_ends.len().min(MAX_ATTEMPT_ROWS - 1));
            let end = bar.window_end.unwrap_or(bar.ended).max(bar.ended);
            if row == row_ends.len() {
                row_ends.push(end);
            } else {
                row_ends[row] = end;
            }
            rows.push(row);
        }
        rows
    }

    fn write_marks(&self, kinds: &[&str], detection_row: usize, axis: &Axis, out: &mut String) -> Result {
        let mut previous_event: Option<&Mark> = None;
        let mut shift: f64 = 0.0;
        for mark in &self.marks {
            let right = axis.x(mark.time);
            let title = escaped(&mark.title);
            if let Some(row) = kinds.iter().position(|kind| *kind == mark.kind) {
                // Events of one type at one instant fan out a little, so that each shows.
                let overlaps = previous_event.is_some_and(|other| other.time == mark.time && other.kind == mark.kind);
                shift = if overlaps { (shift + 4.0).min(12.0) } else { 0.0 };
                previous_event = Some(mark);
                let class = if mark.is_taken { "taken" } else { "passed" };
                let left = axis.x(mark.began) - 5.0;
                let length = right - left + 5.0;
                let x = left + shift;
                let y = middle_of_row(row) - 5.0;
                write!(out, r#"<rect class="{class}" x="{x}" y="{y}" width="{length}" height="10" rx="5">"#)?;
                write!(out, "<title>{title}</title></rect>")?;
            }
            if mark.detects {
                let top = middle_of_row(detection_row) - 8.0;
                let class = if mark.is_chosen { "found chosen" } else { "found" };
                write!(out, r#"<path class="{class}" d="M{right} {top}l8 8-8 8-8-8z"><title>{title}</title></path>"#)?;
            }
        }
        Ok(())
    }
}

fn middle_of_row(row: usize) -> f64 {
    AXIS_HEIGHT + ROW_HEIGHT * (row as f64 + 0.5)
}

fn row_name(name: &str) -> String {
    let rest = if name.chars().count() > MAX_NAME_LENGTH { "…" } else { "" };
    name.chars().take(MAX_NAME_LENGTH).chain(rest.chars()).collect()
}

/// A band across all the rows, so that the stretch is not taken for a silence.
fn write_cut(cut: &Cut, axis: &Axis, height: f64, out: &mut String) -> Result {
    let (left, length) = (axis.x(cut.from), (axis.x(cut.to) - axis.x(cut.from)).max(4.0));
    let depth = height - AXIS_HEIGHT - ROW_HEIGHT / 2.0;
    write!(out, r#"<rect class="cut" x="{left}" y="{AXIS_HEIGHT}" width="{length}" height="{depth}"/>"#)?;
    let (middle, count) = (left + length / 2.0, with_commas(cut.count));
    write!(out, r#"<text class="cut-label" x="{middle}" y="{}">{count} not drawn</text>"#, height - 2.0)
}

/// With the line above the row.
fn write_row_name(row: usize, name: &str, names_width: f64, width: f64, out: &mut String) -> Result {
    let y = middle_of_row(row);
    write!(out, r#"<text class="row" x="{names_width}" y="{}">{}</text>"#, y + 4.0, escaped(&row_name(name)))?;
    write!(out, r#"<path class="grid" d="M0 {}H{width}"/>"#, y - ROW_HEIGHT / 2.0)
}

fn write_bar(bar: &Bar, row: usize, axis: &Axis, out: &mut String) -> Result {
    let left = axis.x(bar.began);
    let top = middle_of_row(row) - 7.0;
    write!(out, r#"<g class="{}"><title>{}</title>"#, css_class(bar.outcome), escaped(&bar.title))?;
    if let Some(window_end) = bar.window_end
        && window_end > bar.ended
    {
        let length = axis.x(window_end) - left;
        write!(out, r#"<rect class="window" x="{left}" y="{top}" width="{length}" height="14" rx="3"/>"#)?;
    }
    let length = (axis.x(bar.ended) - left).max(5.0);
    write!(out, r#"<rect class="bar" x="{left}" y="{top}" width="{length}" height="14" rx="3"/>"#)?;
    let label = if length > 19.0 { bar.number.to_string() } else { String::new() };
    write!(out, r#"<text class="number" x="{}" y="{}">{label}</text></g>"#, left + 4.0, top + 11.0)
}

struct Axis {
    ticks: Vec<Tick>,
}

#[derive(Clone, Copy)]
struct Tick {
    time: Nanos,
    x: f64,
}

impl Axis {
    /// A gap's width grows with the logarithm of its length. A short axis is stretched towards `wanted_width`.
    fn new(times: Vec<Nanos>, names_width: f64, wanted_width: f64) -> Axis {
        let gaps: Vec<f64> = times.array_windows().map(|[from, to]| to.saturating_sub(*from) as f64).collect();
        let shortest = gaps.iter().copied().fold(f64::MAX, f64::min);
        let widths: Vec<f64> = gaps.iter().map(|gap| (20.0 + 7.0 * (gap / shortest).ln()).min(64.0)).collect();
        let scale = (wanted_width / widths.iter().sum::<f64>()).clamp(1.0, 12.0);
        let mut ticks = Vec::new();
        let mut x = names_width + 20.0;
        for (index, time) in times.into_iter().enumerate() {
            if index > 0 {
                x += widths[index - 1] * scale;
            }
            ticks.push(Tick { time, x });
        }
        Axis { ticks }
    }

    /// `time` is one of those that the axis was made for.
    fn x(&self, time: Nanos) -> f64 {
        self.ticks[self.ticks.partition_point(|tick| tick.time < time)].x.round()
    }

    fn end(&self) -> f64 {
        self.ticks.last().map_or(LEAST_NAMES_WIDTH, |tick| tick.x)
    }

    /// A line for each tick, and labels for those ticks and gaps that have room for one. Gives where the last label ends.
    fn write(&self, bottom: f64, out: &mut String) -> std::result::Result<f64, std::fmt::Error> {
        let mut free_from = 0.0;
        let mut last_labelled = Nanos::MIN;
        for (index, &Tick { time, x }) in self.ticks.iter().enumerate() {
            write!(out, r#"<path class="grid" d="M{x:.0} {AXIS_HEIGHT}V{bottom}"/>"#)?;
            if x >= free_from {
                let label = timestamp_since(time.saturating_sub(time.rem_euclid(MILLISECOND)), last_labelled);
                write!(out, r#"<path class="tick" d="M{x:.0} 6V{AXIS_HEIGHT}"/>"#)?;
                write!(out, r#"<text x="{:.0}" y="16">{label}</text>"#, x + 4.0)?;
                free_from = x + 6.6 * label.len() as f64 + 14.0;
                last_labelled = time;
            }
            if let Some(next) = self.ticks.get(index + 1) {
                let label = format_span(rounded_down(next.time.saturating_sub(time)));
                if 6.0 * label.len() as f64 + 2.0 < next.x - x {
                    let middle = (x + next.x) / 2.0;
                    write!(out, r#"<text class="gap" x="{middle:.0}" y="{}">{label}</text>"#, AXIS_HEIGHT - 6.0)?;
                }
            }
        }
        Ok(free_from)
    }
}

/// A span to at most its two largest units.
fn rounded_down(span: Nanos) -> Nanos {
    let unit = match span {
        DAY.. => HOUR,
        HOUR.. => MINUTE,
        SECOND.. => SECOND,
        MILLISECOND.. => MILLISECOND,
        _ => 1,
    };
    span / unit * unit
}
