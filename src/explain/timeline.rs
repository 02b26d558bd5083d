//! One key's story as a picture: events as points or intervals, attempts, windows and detections.
//!
//! Time runs to the right, but long gaps are squeezed, since a window of a minute would otherwise
//! vanish in a log of days. Each gap is labelled with its true length.

use std::fmt::Write;

use super::account::{Line, stamp, stamp_since};
use super::html::escaped;
use super::steps::{Outcome, Wording};
use super::story::{Deed, Entry, Story};
use crate::codec::JsonEvent;
use crate::event::Nanos;
use crate::event::time::{SECOND, format_span};

const MILLISECOND: Nanos = SECOND / 1_000;
const LEFT: f64 = 130.0;
const ROW: f64 = 24.0;
const AXIS: f64 = 44.0;
const MOST_ATTEMPT_ROWS: usize = 12;

pub struct Timeline {
    marks: Vec<Mark>,
    bars: Vec<Bar>,
}

/// An event or an instant.
struct Mark {
    began: Nanos,
    time: Nanos,
    /// The event's type, or nothing for an instant.
    kind: String,
    title: String,
    taken: bool,
    detects: bool,
}

struct Bar {
    number: u64,
    began: Nanos,
    ended: Nanos,
    window_end: Option<Nanos>,
    outcome: Outcome,
    title: String,
}

pub fn class_of(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Detected => "detected",
        Outcome::Suppressed | Outcome::Ended(crate::engine::Cause::Detection) => "merged",
        Outcome::Ended(_) => "ended",
        Outcome::Waiting => "waiting",
    }
}

impl Timeline {
    pub fn new(story: &Story, words: Wording<'_>, line: impl Fn(&Entry) -> Line) -> Timeline {
        let mark = |entry: &Entry| {
            let Line { place, kind, text, detects, .. } = line(entry);
            let taken = entry.remarks.iter().any(|remark| matches!(remark.deed, Deed::Began | Deed::Took(_)));
            let title = format!("{} {place} {kind}\n{text}", stamp(entry.time));
            Mark {
                began: entry.event.map_or(entry.time, |header| header.began),
                time: entry.time,
                kind,
                title,
                taken,
                detects,
            }
        };
        let bar = |course: &super::funnel::Course| Bar {
            number: course.number,
            began: course.began,
            ended: course.ended,
            window_end: words.window().map(|window| course.began.saturating_add(window)),
            outcome: course.outcome,
            title: format!(
                "attempt {}: had {}\n{}",
                course.number,
                words.progress(&course.counts),
                words.outcome(course.outcome)
            ),
        };
        let mut bars: Vec<Bar> = story.courses.iter().map(bar).collect();
        bars.sort_by_key(|bar| bar.number);
        Timeline { marks: story.entries().map(mark).collect(), bars }
    }

    /// One detection, and the events that it was made of.
    pub fn of_detection(detection: &JsonEvent<'_>, events: &[JsonEvent<'_>]) -> Timeline {
        let mark = |record: &JsonEvent<'_>, detects: bool| Mark {
            began: record.began,
            time: record.time,
            kind: match record.name {
                _ if detects => String::new(),
                "" => "(no type)".into(),
                name => name.into(),
            },
            title: format!("{} {}", stamp(record.time), record.name),
            taken: true,
            detects,
        };
        let JsonEvent { began, time, .. } = *detection;
        let title = format!("{} long", format_span(time.saturating_sub(began)));
        let bar = Bar { number: 1, began, ended: time, window_end: None, outcome: Outcome::Detected, title };
        let marks = events.iter().map(|event| mark(event, false)).chain([mark(detection, true)]);
        Timeline { marks: marks.collect(), bars: vec![bar] }
    }

    /// Each instant that is drawn, with its distance from the left. A few are stretched towards `width`.
    fn axis(&self, width: f64) -> Vec<(Nanos, f64)> {
        let marked = self.marks.iter().flat_map(|mark| [mark.began, mark.time]);
        let barred = self.bars.iter().flat_map(|bar| [bar.began, bar.ended, bar.window_end.unwrap_or(bar.ended)]);
        let mut times: Vec<Nanos> = marked.chain(barred).collect();
        times.sort_unstable();
        times.dedup();
        let gaps = || times.array_windows().map(|[a, b]| b.saturating_sub(*a) as f64);
        let shortest = gaps().fold(f64::MAX, f64::min);
        let widths: Vec<f64> = gaps().map(|gap| (20.0 + 7.0 * (gap / shortest).ln()).min(64.0)).collect();
        let stretch = (width / widths.iter().sum::<f64>()).clamp(1.0, 12.0);
        let offsets = [0.0].into_iter().chain(widths).scan(LEFT + 20.0, |x, width| {
            *x += width * stretch;
            Some(*x)
        });
        times.iter().copied().zip(offsets).collect()
    }

    pub fn write_svg(&self, width: f64, out: &mut String) -> std::fmt::Result {
        let axis = self.axis(width);
        let x = |time: Nanos| axis[axis.partition_point(|&(other, _)| other < time)].1.round();
        let mut kinds: Vec<&str> = Vec::new();
        for mark in self.marks.iter().filter(|mark| !mark.kind.is_empty()) {
            kinds.extend((!kinds.contains(&&mark.kind[..])).then_some(&mark.kind[..]));
        }
        // Each attempt goes in the first row that is free, and the last row takes all the rest.
        let mut row_ends: Vec<Nanos> = Vec::new();
        let mut row_of = |bar: &Bar| {
            let row =
                row_ends.iter().position(|&end| end < bar.began).unwrap_or(row_ends.len().min(MOST_ATTEMPT_ROWS - 1));
            row_ends.resize(row_ends.len().max(row + 1), 0);
            row_ends[row] = bar.window_end.unwrap_or(bar.ended).max(bar.ended);
            row
        };
        let rows: Vec<usize> = self.bars.iter().map(&mut row_of).collect();
        let y = |row: usize| AXIS + ROW * (row as f64 + 0.5);
        let detections = kinds.len() + row_ends.len().max(1);
        let (width, height) = (axis.last().map_or(LEFT, |&(_, x)| x).round() + 90.0, y(detections) + ROW);

        write!(
            out,
            r#"<svg width="{width}" height="{height}" role="img" aria-label="Timeline of events, attempts and detections">"#
        )?;
        write_axis(&axis, height - ROW / 2.0, out)?;
        for (row, name) in kinds.iter().enumerate().chain([(kinds.len(), &"attempts"), (detections, &"detections")]) {
            let (y, name) = (y(row), escaped(&name.chars().take(18).collect::<String>()));
            write!(out, r#"<text class="row" x="{LEFT}" y="{}">{name}</text>"#, y + 4.0)?;
            write!(out, r#"<path class="grid" d="M0 {}H{width}"/>"#, y - ROW / 2.0)?;
        }
        for (bar, row) in self.bars.iter().zip(rows) {
            let (left, top) = (x(bar.began), y(kinds.len() + row) - 7.0);
            write!(out, r#"<g class="{}"><title>{}</title>"#, class_of(bar.outcome), escaped(&bar.title))?;
            if let Some(end) = bar.window_end.filter(|&end| end > bar.ended) {
                write!(
                    out,
                    r#"<rect class="window" x="{left}" y="{top}" width="{}" height="14" rx="3"/>"#,
                    x(end) - left
                )?;
            }
            let length = (x(bar.ended) - left).max(5.0);
            write!(out, r#"<rect class="bar" x="{left}" y="{top}" width="{length}" height="14" rx="3"/>"#)?;
            let label = if length > 19.0 { bar.number.to_string() } else { String::new() };
            write!(out, r#"<text class="number" x="{}" y="{}">{label}</text></g>"#, left + 4.0, top + 11.0)?;
        }
        let mut stacked = (Nanos::MIN, "", 0.0);
        for mark in &self.marks {
            let (left, right, title) = (x(mark.began), x(mark.time), escaped(&mark.title));
            if let Some(row) = kinds.iter().position(|kind| *kind == mark.kind) {
                // Events at one instant fan out a little, so that each shows.
                let same = (stacked.0, stacked.1) == (mark.time, &mark.kind[..]);
                stacked = (mark.time, &mark.kind, if same { f64::min(stacked.2 + 4.0, 12.0) } else { 0.0 });
                let (class, left, top) = (if mark.taken { "taken" } else { "passed" }, left - 5.0, y(row) - 5.0);
                let (left, length) = (left + stacked.2, right - left + 5.0);
                write!(
                    out,
                    r#"<rect class="{class}" x="{left}" y="{top}" width="{length}" height="10" rx="5"><title>{title}</title></rect>"#
                )?;
            }
            if mark.detects {
                write!(
                    out,
                    r#"<path class="found" d="M{right} {}l8 8-8 8-8-8z"><title>{title}</title></path>"#,
                    y(detections) - 8.0
                )?;
            }
        }
        out.write_str("</svg>")
    }
}

fn write_axis(axis: &[(Nanos, f64)], bottom: f64, out: &mut String) -> std::fmt::Result {
    let (mut free_from, mut labelled) = (0.0, Nanos::MIN);
    for (index, &(time, x)) in axis.iter().enumerate() {
        write!(out, r#"<path class="grid" d="M{x:.0} {AXIS}V{bottom}"/>"#)?;
        if x >= free_from {
            let label = stamp_since(time.saturating_sub(time.rem_euclid(MILLISECOND)), labelled);
            write!(out, r#"<path class="tick" d="M{x:.0} 6V{AXIS}"/><text x="{:.0}" y="16">{label}</text>"#, x + 4.0)?;
            (free_from, labelled) = (x + 6.6 * label.len() as f64 + 14.0, time);
        }
        if let Some(&(next, next_x)) = axis.get(index + 1) {
            let label = rough(next.saturating_sub(time));
            if 6.0 * label.len() as f64 + 2.0 < next_x - x {
                write!(out, r#"<text class="gap" x="{:.0}" y="{}">{label}</text>"#, (x + next_x) / 2.0, AXIS - 6.0)?;
            }
        }
    }
    Ok(())
}

/// A span to its two largest units.
fn rough(span: Nanos) -> String {
    let units = [
        (86_400 * SECOND, 3_600 * SECOND),
        (3_600 * SECOND, 60 * SECOND),
        (SECOND, SECOND),
        (MILLISECOND, MILLISECOND),
    ];
    format_span(units.iter().find(|&&(from, _)| span >= from).map_or(span, |&(_, unit)| span / unit * unit))
}
