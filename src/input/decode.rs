//! A chunk of whole records to a batch of events.

use std::sync::Arc;

use super::batch::Batch;
use super::chunk::{Chunk, Layout};
use super::declare::Classifier;
use super::finish::{finish, waits_for_times};
use super::json::JsonDecoder;
use super::kinds::Kinds;
use super::lines::LineDecoder;
use super::plan::DecodePlan;
use super::problem::{Problem, ProblemKind, Warning};
use super::raw::{DecimalMark, Raw};
use super::record::Builder;
use super::syslog::SyslogDecoder;

/// One for each thread. It serves any number of inputs, and what it makes of a chunk depends on that chunk alone.
pub struct Decoder {
    plan: Arc<DecodePlan>,
    kinds: Kinds,
    json: Option<JsonDecoder>,
    syslog: Option<SyslogDecoder>,
    lines: Option<LineDecoder>,
    classifier: Option<Classifier>,
}

/// What stands in for a byte that is not UTF-8 in JSON, where it is sure to be refused.
const NOT_UTF8: u8 = 1;
/// Well within what a cell can point to.
const MOST_TEXT: usize = 1 << 30;

impl Decoder {
    pub fn new(plan: Arc<DecodePlan>) -> Decoder {
        Decoder { plan, kinds: Kinds::new(), json: None, syslog: None, lines: None, classifier: None }
    }

    /// Overwrites `batch`, and uses its buffers again.
    pub fn decode(&mut self, chunk: &Chunk, batch: &mut Batch) {
        self.decode_records(chunk, batch);
        batch.unfinished = true;
        if !waits_for_times(batch, &self.plan) {
            finish(batch, &mut self.classifier, &self.plan);
        }
    }

    /// Without declarations, which is enough for a [`super::Survey`].
    pub fn decode_records(&mut self, chunk: &Chunk, batch: &mut Batch) {
        batch.reset(chunk.input, self.plan.width());
        batch.reached = chunk.reached;
        batch.layout = chunk.layout.clone();
        batch.from_json = matches!(chunk.layout, Layout::JsonLines | Layout::JsonDocuments);
        match simdutf8::basic::from_utf8(chunk.bytes()) {
            Ok(text) => self.decode_text(text, &chunk.spans, chunk, batch),
            Err(_) if batch.from_json => self.decode_damaged_json(chunk, batch),
            Err(_) => self.decode_damaged_text(chunk, batch),
        }
        batch.problems.extend_from_slice(&chunk.problems);
        batch.problems.sort_by_key(|problem| problem.origin.line);
    }

    fn decode_text(&mut self, text: &str, spans: &[std::ops::Range<usize>], chunk: &Chunk, batch: &mut Batch) {
        let plan = &*self.plan;
        let out = &mut Builder {
            plan,
            batch,
            kinds: &mut self.kinds,
            arrival: chunk.arrival,
            most_text: chunk.most_text.unwrap_or(usize::MAX).min(MOST_TEXT),
            line: chunk.lines_before,
            decimal_mark: DecimalMark::Point,
            framed_by_lines: !matches!(chunk.layout, Layout::JsonDocuments),
        };
        let mut found = vec![Raw::Missing; plan.paths.len()];
        let mut names: &[String] = &[];
        match &chunk.layout {
            Layout::JsonLines => self.json.get_or_insert_with(|| JsonDecoder::new(plan)).decode_lines(text, out),
            Layout::JsonDocuments => {
                self.json.get_or_insert_with(|| JsonDecoder::new(plan)).decode_documents(text, spans, out);
            }
            Layout::Table(table) => {
                table.decode(text, out);
                names = if chunk.lines_before > 0 { table.names() } else { names };
            }
            Layout::Syslog | Layout::CountedSyslog => {
                let is_first = self.syslog.is_none();
                let syslog = self.syslog.get_or_insert_with(|| SyslogDecoder::new(plan));
                let decode = |record, out: &mut Builder<'_>| syslog.decode(record, &mut found, out);
                match chunk.layout {
                    Layout::Syslog => each_record(split_lines(text), out, decode),
                    _ => each_record(spans.iter().map(|span| slice(text, span)), out, decode),
                }
                names = if is_first { syslog.names() } else { names };
            }
            Layout::Lines => {
                let is_first = self.lines.is_none();
                let lines = self.lines.get_or_insert_with(|| LineDecoder::new(plan));
                each_record(split_lines(text), out, |record, out| lines.decode(record, &mut found, out));
                names = if is_first { lines.names() } else { names };
            }
        }
        out.batch.new_fields.extend(names.iter().map(Into::into));
        out.batch.lines = out.line;
    }

    /// JSON is UTF-8 by definition, so the records that are not are rejected.
    #[cold]
    fn decode_damaged_json(&mut self, chunk: &Chunk, batch: &mut Batch) {
        let mut text = String::with_capacity(chunk.bytes().len());
        for piece in chunk.bytes().utf8_chunks() {
            text.push_str(piece.valid());
            text.extend(piece.invalid().iter().map(|_| char::from(NOT_UTF8)));
        }
        self.decode_text(&text, &chunk.spans, chunk, batch);
        let mut damaged = damaged_lines(chunk).peekable();
        for problem in batch.problems.iter_mut().filter(|problem| problem.kind == ProblemKind::Rejected) {
            let first = problem.origin.line;
            while damaged.next_if(|line| *line < first).is_some() {}
            let last = first + problem.record.matches('\n').count() as u64;
            if damaged.peek().is_some_and(|line| *line <= last) && problem.record.contains(char::from(NOT_UTF8)) {
                problem.record = problem.record.replace(char::from(NOT_UTF8), "\u{fffd}");
                if problem.reason != crate::codec::Reason::OverLimit {
                    (problem.cause, problem.help) = ("it is not valid UTF-8".into(), ENCODING_HELP.into());
                }
            }
        }
    }

    #[cold]
    fn decode_damaged_text(&mut self, chunk: &Chunk, batch: &mut Batch) {
        let (mut text, mut spans) = (String::new(), Vec::new());
        if let Layout::CountedSyslog = chunk.layout {
            for span in &chunk.spans {
                let start = text.len();
                text += &String::from_utf8_lossy(&chunk.bytes()[span.clone()]);
                spans.push(start..text.len());
            }
        } else {
            text = String::from_utf8_lossy(chunk.bytes()).into();
        }
        self.decode_text(&text, &spans, chunk, batch);
        let cause = "a byte that is not UTF-8 is read as \u{fffd}";
        let line = damaged_lines(chunk).next();
        batch.problems.extend(line.map(|line| Problem::warning(line, Warning::NotUtf8, cause, ENCODING_HELP)));
    }
}

const ENCODING_HELP: &str = "if the input has another encoding, name it, as in --encoding windows-1252";

fn damaged_lines(chunk: &Chunk) -> impl Iterator<Item = u64> {
    let lines = (chunk.lines_before + 1..).zip(chunk.bytes().split(|byte| *byte == b'\n'));
    lines.filter(|(_, line)| str::from_utf8(line).is_err()).map(|(number, _)| number)
}

fn slice<'t>(text: &'t str, span: &std::ops::Range<usize>) -> &'t str {
    text[text.floor_char_boundary(span.start)..text.floor_char_boundary(span.end)].trim_end_matches('\n')
}

fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    let unended = (!text.is_empty() && !text.ends_with('\n')).then_some(text.len());
    let mut start = 0;
    memchr::memchr_iter(b'\n', text.as_bytes())
        .chain(unended)
        .map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

/// Numbers the records, and visits those that are neither blank nor too long.
fn each_record<'t>(
    records: impl Iterator<Item = &'t str>,
    out: &mut Builder<'_>,
    mut visit: impl FnMut(&'t str, &mut Builder<'_>),
) {
    for record in records {
        out.line += 1;
        let record = record.strip_suffix('\r').unwrap_or(record);
        if !record.trim_ascii_start().is_empty() && out.within_limit(record) {
            visit(record, out);
        }
    }
}
