//! Bytes from publishers to batches for the broker. Decoding happens here, away from the broker's thread.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::StatusCode;

use super::error::{Error, Result};
use super::handle::{Handle, Pending, Phase, off_thread};
use super::{lock, wall_clock};
use crate::broker::{Globs, Key, KeyReused, Outcome, Publication};
use crate::compile::settings::Format;
use crate::event::json::starts_as_json;
use crate::input::{Batch, Chunk, Decoder, Framer, HEARTBEAT, Intake, NumberCheck, Plan, Unreadable};
use crate::syntax::quote;

/// The most that is decoded in one piece.
pub const CHUNK: usize = 256 << 10;
/// How the cause of a rejection starts if the token is to blame.
pub const NOT_PERMITTED: &str = "the token may not publish";

/// Decoders for one set of rules. They learn the shape of records, so they are used again.
pub struct Decoders {
    pub plan: Arc<Plan>,
    idle: Mutex<Vec<Decoder>>,
    /// Shared by all publishers, so that the operator hears of each field once.
    numbers: Mutex<NumberCheck>,
}

impl Decoders {
    pub fn new(plan: Arc<Plan>) -> Arc<Decoders> {
        Arc::new(Decoders { numbers: Mutex::new(NumberCheck::new(&plan.program)), plan, idle: Mutex::default() })
    }
}

/// Who is publishing, and in what form.
#[derive(Clone)]
pub struct Publisher {
    /// For reports.
    pub name: Arc<str>,
    /// `None` is JSON if it starts as JSON does, and otherwise what the rules' `input` block says.
    pub format: Option<Format>,
    pub permitted: Globs,
}

/// One stream of bytes.
pub struct Inlet {
    handle: Handle,
    publisher: Publisher,
    decoders: Arc<Decoders>,
    /// Made when the first bytes have shown the format.
    framer: Option<Framer>,
    intake: Intake,
    /// For the caller to fill before each `decode`.
    pub chunk: Chunk,
    #[expect(clippy::vec_box, reason = "the boxes themselves are used again")]
    batches: Vec<Box<Batch>>,
    unlisted: u64,
    rejection_room: usize,
}

impl Inlet {
    pub fn new(handle: &Handle, publisher: Publisher) -> Inlet {
        let decoders = Arc::clone(&lock(&handle.decoders));
        let intake = Intake::new(Arc::clone(&decoders.plan), true);
        let ((framer, chunk, batches, unlisted), rejection_room) = (Default::default(), Outcome::MOST_LISTED);
        Inlet { handle: handle.clone(), publisher, decoders, framer, intake, chunk, batches, unlisted, rejection_room }
    }

    /// For a stream that lasts, before it decodes more. Its format cannot be a table, whose header depends on the rules.
    pub fn follow_rules(&mut self) {
        let current = lock(&self.handle.decoders);
        if !Arc::ptr_eq(&current, &self.decoders) {
            let lines = self.intake.lines();
            (self.intake, self.decoders) = (Intake::new(Arc::clone(&current.plan), true), Arc::clone(&current));
            self.intake.set_lines(lines);
        }
    }

    /// Decodes the records that `chunk` completes, and says whether there were any.
    pub fn decode(&mut self, ended: bool) -> std::result::Result<bool, Unreadable> {
        let Decoders { plan, idle, numbers } = &*self.decoders;
        let framer = self.framer.get_or_insert_with(|| {
            let format = self.publisher.format.or(starts_as_json(self.chunk.bytes()).then_some(Format::Jsonl));
            // With no format in the rules either, this name lets syslog be recognised.
            let framer = Framer::new(Arc::clone(plan), "events.log", false);
            if let Some(format) = format { framer.with_format(format) } else { framer }
        });
        let now = wall_clock();
        self.chunk.arrival = Some(now);
        if !framer.frame(&mut self.chunk, ended)? {
            return Ok(false);
        }
        let mut batch = lock(&self.handle.spare_batches).pop().unwrap_or_default();
        let decoder = lock(idle).pop();
        let mut decoder = decoder.unwrap_or_else(|| Decoder::new(Arc::clone(plan)));
        decoder.decode(&self.chunk, &mut batch);
        lock(idle).push(decoder);
        self.intake.settle(&mut batch, now);
        batch.write_stamps(plan);
        batch.refuse_rule_names(plan);
        let permitted = &self.publisher.permitted;
        if !permitted.is_all() {
            batch.refuse_types(plan, |name| {
                let cause = || format!("{NOT_PERMITTED} the type {}", quote(name));
                (name != HEARTBEAT && !permitted.permit(name)).then(|| (cause(), "ask for a token that may"))
            });
        }
        lock(numbers).check(&batch).into_iter().for_each(|warning| batch.add_problem(warning));
        self.unlisted += batch.limit_rejections(&mut self.rejection_room);
        self.batches.push(batch);
        Ok(true)
    }

    /// Hands the broker all that has been decoded.
    pub fn send(&mut self, key: Option<Key>) -> Pending<std::result::Result<Arc<Outcome>, KeyReused>> {
        self.rejection_room = Outcome::MOST_LISTED;
        let (batches, unlisted) = (std::mem::take(&mut self.batches), std::mem::take(&mut self.unlisted));
        let (input, plan) = (Arc::clone(&self.publisher.name), Arc::clone(&self.decoders.plan));
        self.handle.submit(move |turn| {
            let before = turn.broker.totals().accepted;
            let outcome = turn.broker.publish(Publication { input, plan, batches, unlisted, key }, turn.now);
            if turn.broker.totals().accepted > before {
                turn.has_published();
            }
            outcome
        })
    }

    fn decode_all(&mut self, body: &[u8]) -> Result<()> {
        let mut pieces = body.chunks(CHUNK).peekable();
        while let Some(piece) = pieces.next() {
            self.chunk.set(piece);
            self.decode(pieces.peek().is_none()).map_err(|unreadable| Error::invalid(unreadable.to_string()))?;
        }
        Ok(())
    }
}

impl Handle {
    /// Takes all the records of `body` that can be read, at one stroke, and answers once they are stored.
    /// A second call with the same `key` stores nothing, and gets the same answer.
    pub async fn publish(&self, publisher: Publisher, body: Bytes, key: Option<String>) -> Result<Arc<Outcome>> {
        if self.outage.borrow().is_some() || *self.phase.borrow() > Phase::Serving {
            return Err(self.unavailable());
        }
        let (mut inlet, is_small) = (Inlet::new(self, publisher), body.len() <= CHUNK);
        let mut send = move || {
            let key = key.as_deref().map(|text| Key { text: text.into(), checksum: crc32fast::hash(&body) });
            inlet.decode_all(&body).map(|()| inlet.send(key))
        };
        let pending = if is_small { send() } else { off_thread(send).await? };
        pending?.stored(self).await?.map_err(|KeyReused| {
            let cause = "the Idempotency-Key was used before, for another body; use a new key for new events";
            Error::new(StatusCode::UNPROCESSABLE_ENTITY, cause)
        })
    }
}
