//! A replay of a frame.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
use std::thread::{self, Scope};

use super::results::Stage;
use super::{Ending, Replay, plan_of};
use crate::api::{Error, ErrorKind};
use crate::clock::wall_clock;
use crate::codec::{Batch, DecodePlan, Decoder, FRAME, Field, Frame, FrameDecoder, ROWS_AT_ONCE};
use crate::compile::Program;
use crate::event::Origin;
use crate::pipeline::{Batches, InMemory, InputError, InputSummary, Next};
use crate::runner::{Pool, Progress};
use crate::syntax::{quote, spell_dotted};

const MOST_COLUMNS_NAMED: usize = 20;
const BATCHES_AHEAD: usize = 16;

impl Replay {
    pub(super) fn read_frame(
        &self,
        frame: &dyn Frame,
        program: &Arc<Program>,
        stage: &mut impl Stage,
    ) -> Result<Ending, Error> {
        let plan = plan_of(program, &[])?;
        stage.results().account.names = vec![FRAME.into()];
        let mut batches = FrameBatches::new(&plan, frame);
        let time_columns = batches.rows.time_columns(&plan);
        if time_columns.is_empty() && frame.row_count() > 0 && plan.unpack_slot.is_none() {
            return Err(no_time_column(&plan, frame));
        }
        let sorts = !matches!(time_columns[..], [only] if is_in_order(frame, only));

        let mut pool = Pool::new(&plan, self.threads);
        // If they cannot be started, this thread does their work.
        _ = pool.start_workers();
        stage.use_workers(pool.partition_workers());
        let progress = Progress { bytes: 0, total: None, may_wait: false };
        let (now, mut summary) = (wall_clock(), InputSummary::new(Arc::clone(&plan)));
        let input = InMemory { sorts, may_be_newest_first: false, now, present: now, stop: Arc::clone(&self.stop) };
        let played = thread::scope(|scope| {
            if self.threads > 1 && frame.row_count() > ROWS_AT_ONCE {
                batches.ahead = DecodedAhead::start(scope, FrameBatches::new(&plan, frame));
            }
            input.play(&plan, vec![(FRAME, batches)], &mut summary, stage, |stage| _ = stage.between_batches(progress))
        });
        played.map_err(|(input, unreadable)| {
            let origin = Origin { input, line: unreadable.line };
            Error::new(
                ErrorKind::BadEvent,
                stage.results().account.describe(Some(origin), &unreadable.cause, &unreadable.help),
            )
        })?;
        Ok(Ending { read: summary.read, mismatches: summary.mismatches() })
    }
}

fn no_time_column(plan: &DecodePlan, frame: &dyn Frame) -> Error {
    let columns = frame.columns();
    let listed: Vec<String> = columns.iter().take(MOST_COLUMNS_NAMED).map(|name| quote(name)).collect();
    let says_time = |name: &&String| ["time", "date", "_at"].iter().any(|word| name.to_lowercase().contains(word));
    let example = columns.iter().find(says_time).map_or("COLUMN".into(), |name| spell_dotted(name));
    let message = format!(
        "the events have no time in {}, and their columns are {}; name the one that has it in the rules, as in \
         `input {{ time: {example} }}`",
        plan.time_names(),
        listed.join(", ")
    );
    Error::new(ErrorKind::BadEvent, message)
}

/// Whether the column surely has times that never go back. Sorting would copy every event.
fn is_in_order(frame: &dyn Frame, column: usize) -> bool {
    let mut values = Vec::new();
    let mut last = i64::MIN;
    ranges_of(frame).all(|rows| {
        values.clear();
        frame.read(column, rows, &mut values);
        values.iter().all(|value| match *value {
            Field::Time(time) | Field::LocalTime(time) | Field::Int(time) => std::mem::replace(&mut last, time) <= time,
            _ => *value == Field::Missing,
        })
    })
}

fn ranges_of(frame: &dyn Frame) -> impl Iterator<Item = Range<usize>> + use<> {
    let count = frame.row_count();
    (0..count).step_by(ROWS_AT_ONCE).map(move |start| start..count.min(start + ROWS_AT_ONCE))
}

struct FrameBatches<'f> {
    frame: &'f dyn Frame,
    rows: FrameDecoder<'f>,
    decoder: Decoder,
    next_row: usize,
    /// If there is none, each batch is decoded as it is asked for.
    ahead: Option<DecodedAhead>,
}

impl<'f> FrameBatches<'f> {
    fn new(plan: &Arc<DecodePlan>, frame: &'f dyn Frame) -> FrameBatches<'f> {
        FrameBatches {
            frame,
            rows: FrameDecoder::new(plan, frame),
            decoder: Decoder::new(Arc::clone(plan)),
            next_row: 0,
            ahead: None,
        }
    }
}

impl Batches for FrameBatches<'_> {
    fn next(&mut self, mut batch: Box<Batch>) -> Result<Next, InputError> {
        if let Some(ahead) = &self.ahead {
            _ = ahead.spares.send(batch);
            return Ok(ahead.decoded.recv().map_or(Next::Ended, Next::Batch));
        }
        let rows = self.next_row..self.frame.row_count().min(self.next_row + ROWS_AT_ONCE);
        if rows.is_empty() {
            return Ok(Next::Ended);
        }
        self.next_row = rows.end;
        self.rows.decode(rows.clone(), &mut self.decoder, &mut batch);
        if rows.start == 0 {
            // So that a warning can suggest one for a misspelt name.
            batch.new_fields.extend(self.frame.columns().iter().map(Into::into));
        }
        Ok(Next::Batch(batch))
    }

    fn read_again(&mut self, visit: &mut dyn FnMut(&Batch) -> bool) {
        let mut batch = Batch::default();
        for rows in ranges_of(self.frame) {
            self.rows.decode(rows, &mut self.decoder, &mut batch);
            if !visit(&batch) {
                break;
            }
        }
    }
}

/// A thread that decodes while the caller's matches. It ends when this is dropped.
struct DecodedAhead {
    decoded: Receiver<Box<Batch>>,
    /// One goes back for each that is taken, so they never pile up.
    spares: Sender<Box<Batch>>,
}

impl DecodedAhead {
    fn start<'s>(scope: &'s Scope<'s, '_>, mut batches: FrameBatches<'s>) -> Option<DecodedAhead> {
        let ((sender, decoded), (spares, returned)) = (sync_channel(BATCHES_AHEAD), channel());
        let decode = move || {
            while let Ok(Next::Batch(batch)) = batches.next(returned.try_recv().unwrap_or_default())
                && sender.send(batch).is_ok()
            {}
        };
        thread::Builder::new().spawn_scoped(scope, decode).ok()?;
        Some(DecodedAhead { decoded, spares })
    }
}
