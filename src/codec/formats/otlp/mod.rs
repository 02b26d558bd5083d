//! OpenTelemetry's logs, in the JSON of OTLP. Each log record of a request is one event.

mod any_value;
mod request;

use std::ops::Range;
use std::sync::Arc;

use request::{Flattened, Wanted};

use super::json::decode::{JsonDecoder, ObjectReader, PlainObjects, use_own_type_and_time};
use super::json::split::DocumentSplitter;
use super::json::{add_records, lookup};
use crate::codec::batch::LayoutId;
use crate::codec::format::{Caches, InputFormat, Layout, Splitter, Taken};
use crate::codec::plan::DecodePlan;
use crate::codec::raw_field::RawField;
use crate::codec::row_builder::RowBuilder;
use crate::compile::settings::Format;
use crate::event::Nanos;
use crate::help::{Setting, format_size, help};

/// A request is held whole, since its resource may follow its records. `--max-record` is for each of those.
const MAX_REQUEST: usize = 32 << 20;

const OTHER_REQUESTS: [&str; 3] = ["resourceSpans", "resourceMetrics", "resource_logs"];

/// Each log record gets a copy of its resource, so a request may grow to this many times its length, and 1 MiB more.
const MAX_GROWTH: usize = 64;

pub struct OtlpFormat;

impl InputFormat for OtlpFormat {
    fn line_layout(&self, _: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some(Arc::new(Requests))
    }

    fn add_datagram(&self, datagram: &[u8], lines: &mut Vec<u8>) {
        add_records(datagram, true, lines);
    }
}

struct Requests;

struct RequestSplitter(DocumentSplitter);

impl Splitter for RequestSplitter {
    fn may_end_record(&self, new_bytes: &[u8]) -> bool {
        self.0.may_end_record(new_bytes)
    }

    fn split(&mut self, bytes: &[u8], has_ended: bool, max_record: usize, spans: &mut Vec<Range<usize>>) -> Taken {
        self.0.split(bytes, has_ended, max_record.max(MAX_REQUEST), spans)
    }
}

/// Gives the next object the time of its log record.
struct LogRecords {
    time: Option<Nanos>,
}

impl ObjectReader for LogRecords {
    fn new(_: &DecodePlan) -> LogRecords {
        LogRecords { time: None }
    }

    fn add<'t>(&self, found: &mut [RawField<'t>], record: &'t str, out: &mut RowBuilder<'_>) {
        let plan = out.plan;
        if let Some(time) =
            self.time.filter(|_| plan.own_time_slot().is_some() || found[plan.time_slots[0]].is_missing())
        {
            found[plan.time_slots[0]] = RawField::Time(time);
        }
        if plan.settings.type_field.is_some() {
            use_own_type_and_time(found, record, plan);
        }
        PlainObjects.add(found, record, out);
    }
}

/// One thread's working space.
struct RequestDecoder {
    objects: JsonDecoder<LogRecords>,
    wanted: Wanted,
    flattened: Flattened,
}

impl Layout for Requests {
    fn id(&self) -> LayoutId {
        LayoutId::of(Format::Otlp)
    }

    fn is_json(&self) -> bool {
        true
    }

    fn splitter(&self) -> Box<dyn Splitter> {
        Box::new(RequestSplitter(DocumentSplitter::new(None)))
    }

    fn decode(&self, text: &str, spans: &[Range<usize>], caches: &mut Caches, out: &mut RowBuilder<'_>) {
        let decoder = caches.get_or_insert_with(|| RequestDecoder {
            objects: JsonDecoder::new(out.plan),
            wanted: Wanted::by(out.plan),
            flattened: Flattened::default(),
        });
        out.each_span(text, spans, |document, out| decoder.decode(document, out));
    }
}

impl RequestDecoder {
    fn decode(&mut self, document: &str, out: &mut RowBuilder<'_>) {
        self.objects.reader.time = None;
        let start = &document[..document.floor_char_boundary(1024)];
        let limit = out.plan.options.max_record.max(MAX_REQUEST);
        if document.len() > limit {
            let cause = format!("the request is longer than the limit of {}", format_size(limit));
            return out.reject_over_limit(start, cause, help!("send smaller batches, or raise ", Setting::MaxRecord));
        }
        let room = out.max_text.saturating_sub(out.batch.text.len()).min(MAX_GROWTH * document.len() + (1 << 20));
        match self.flattened.read(document, &self.wanted, room) {
            Ok(true) => {}
            Ok(false) if lookup::members(document).any(|(name, _)| OTHER_REQUESTS.contains(&&*name)) => {
                return out.reject(
                    start,
                    "it has no `resourceLogs`",
                    "send logs alone, with OTLP's names in lowerCamelCase",
                );
            }
            Ok(false) if lookup::members(document).next().is_none() => return,
            // It is an event as it stands, such as a heartbeat or a record that was saved.
            Ok(false) => return self.objects.decode_document(document, &mut out.empty_fields(), out),
            Err(error @ request::Error::TooLarge) => {
                return out.reject_over_limit(start, error.to_string(), "send smaller batches");
            }
            Err(error) => return out.reject(start, error.to_string(), "check that it is whole, and is OTLP's JSON"),
        }
        let mut found = out.empty_fields();
        for (record, time) in self.flattened.records() {
            self.objects.reader.time = time;
            self.objects.decode_document(record, &mut found, out);
        }
    }
}
