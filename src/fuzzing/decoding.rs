//! Reads bytes in one format, with and without the decoders' optimisations, which must agree.

use std::sync::Arc;

use super::support::{NOW, assert_is_json};
use crate::codec::{Batch, Chunk, DecodeOptions, DecodePlan, Decoder, FormatHint, Problem};
use crate::compile::{CompileOptions, Program};
use crate::event::{Event, FieldId, Nanos, Origin, json};
use crate::optimisations::Optimisations;
use crate::pipeline::{Consumer, InputSummary, Sample, StreamDecoder, admission};
use crate::syntax::Sources;

/// It reads fields of each kind that a decoder treats differently.
const RULES: &str = "rule R { match any | sys.Rejected emit all: [type, k, v + 1, user, price, a.b, a.c[1], host, pid, data.origin.ip] }";

/// One way to read a file.
pub struct Reading {
    plain: Arc<DecodePlan>,
    optimised: Arc<DecodePlan>,
    /// With whole events and a small limit on records.
    whole: Arc<DecodePlan>,
}

impl Reading {
    /// `settings` is the inside of an `input` block.
    pub fn new(settings: &str) -> Reading {
        let plan = |optimisations, keep_events, options| {
            let sources = Sources::one("rules", format!("input {{ timezone: 'Europe/London', {settings} }} {RULES}"));
            let compile = CompileOptions { optimisations, keep_events, ..CompileOptions::default() };
            let program = Program::new(sources, &compile).expect("the rules are valid");
            Arc::new(DecodePlan::new(Arc::new(program), options).expect("the settings are valid"))
        };
        let small = DecodeOptions { max_record: 200, keep_records: true, ..Default::default() };
        Reading {
            plain: plan(Optimisations::NONE, false, DecodeOptions::default()),
            optimised: plan(Optimisations::ALL, false, DecodeOptions::default()),
            whole: plan(Optimisations::ALL, true, small),
        }
    }

    /// An even `piece` has the bytes read as a file. An odd one is how many come at a time, as on a socket.
    pub fn check(&self, bytes: &[u8], piece: u8) {
        if piece.is_multiple_of(2) {
            assert_eq!(read_whole(&self.plain, bytes), read_whole(&self.optimised, bytes));
        } else {
            read_in_pieces(&self.whole, bytes, piece.into());
        }
    }
}

/// Each event, and the line of each problem.
#[derive(Default)]
struct Log {
    lines: Vec<String>,
    last: Option<(Nanos, Origin)>,
}

impl Consumer for Log {
    fn event(&mut self, event: &Event<'_>) {
        let header = event.header;
        assert!(self.last.is_none_or(|(time, _)| time <= header.time), "time went back");
        // One record may stand for very many events.
        if self.last.replace((header.time, header.origin)) != self.last {
            self.lines.push(format!("{header:?} {}", checked_fields(event)));
        }
    }

    fn advance(&mut self, _: Nanos) {}

    fn problem(&mut self, problem: &Problem) {
        self.lines.push(format!("{}: {:?}", problem.origin.line, problem.kind));
    }
}

fn checked_fields(event: &Event<'_>) -> String {
    assert!(event.header.began <= event.header.time, "an event began after its time");
    let fields = (0..event.cells.len() as u32).map(|field| json::to_string(&event.field(FieldId(field))));
    fields.inspect(|field| assert_is_json(field)).collect::<Vec<_>>().join(" ")
}

fn read_whole(plan: &Arc<DecodePlan>, bytes: &[u8]) -> Vec<String> {
    let (mut log, mut summary) = (Log::default(), InputSummary::new(Arc::clone(plan)));
    let played = Sample { name: "input", format: FormatHint::Log, bytes }.play(plan, NOW, NOW, &mut summary, &mut log);
    log.lines.push(format!("{played:?}"));
    log.lines
}

fn read_in_pieces(plan: &Arc<DecodePlan>, bytes: &[u8], piece: usize) {
    let mut stream = StreamDecoder::new(plan, 0, FormatHint::Log);
    let mut decoder = Decoder::new(Arc::clone(plan));
    let mut chunk = Chunk::default();
    let mut batch = Batch::default();
    for piece in bytes.chunks(piece).chain([&[][..]]) {
        chunk.set(piece);
        if stream.decode(&mut chunk, piece.is_empty(), &mut decoder, &mut batch, NOW).is_err() {
            return;
        }
        admission::write_arrival_times(&mut batch, plan);
        for index in 0..batch.len().min(100) {
            checked_fields(&batch.event(index, plan.field_count()));
        }
        for problem in batch.rejections() {
            assert_is_json(&problem.to_json("input", &problem.record_as_json()));
        }
    }
}
