//! Bytes to records, and detections to bytes.
//!
//! ```text
//! bytes -> Framer -> Chunk -> Decoder -> Batch
//!          an input's         a thread's
//! ```
//!
//! Only decoding is costly, and chunks can be decoded in any order, on any number of threads. Each input format is in
//! `formats`, behind the traits in `format`.

mod batch;
mod browser_check;
mod capturer;
mod chunk;
mod classifier;
mod colours;
mod columns;
mod crossing;
mod datagrams;
mod declarations;
mod decoder;
mod detect;
mod encoding;
mod escapes;
mod file_names;
mod file_position;
mod finish;
mod format;
mod formats;
mod frame;
mod frame_decoder;
mod framer;
mod json_event;
#[cfg(feature = "server")]
mod linked;
mod multiline;
mod number_marks;
pub mod output;
mod pairs;
#[cfg(feature = "server")]
mod parts;
mod plan;
mod problem;
mod raw_field;
mod registry;
mod row_builder;
mod row_times;
mod rows;
mod simd;
mod suggest;
mod topic_partition;
mod type_lookup;
mod unpack;

pub use batch::{Batch, LayoutId, Role, Row, TimeEnd, UnresolvedTime};
pub use browser_check::BrowserCheck;
pub use chunk::Chunk;
#[cfg(feature = "server")]
pub use crossing::{Crossing, FromLink};
pub use datagrams::Datagrams;
pub use decoder::Decoder;
pub use detect::{FormatHint, starts_as_json};
pub use file_names::{Age, Rotation, is_input_named};
pub use file_position::{FilePosition, HEAD_LENGTH, Prefix};
pub use finish::Finisher;
pub use format::Layout;
pub use formats::json::lookup::find as find_in_json;
pub use formats::json::scan::{MAX_NESTING, is_object};
pub use frame::{FRAME, Field, Frame, OneRow};
pub use frame_decoder::{FrameDecoder, ROWS_AT_ONCE, reads_column, table_value};
pub use framer::Framer;
pub use json_event::{JsonEvent, Projector, add_report_cells};
#[cfg(feature = "server")]
pub use linked::{LinkDecoder, has_crossed, row_of_change};
#[cfg(feature = "server")]
pub use parts::{Part, Parts, Pause};
#[cfg(connectors)]
pub use plan::TIME_FIELDS;
pub use plan::{DecodeOptions, DecodePlan, HEARTBEAT, SettingsError};
pub use problem::{Problem, ProblemKind, Reason, Unreadable, Warning, excerpt};
pub use raw_field::RawField;
pub use registry::{format_of_file_name, format_of_media_type, has_header, restore_layout};
pub use row_times::{began_after_time, explain_bad_time};
pub use rows::{RowOptions, RowSink, add_members, read_list, read_rows};
pub use suggest::block_for_types;
#[cfg(feature = "kafka")]
pub use topic_partition::LineOrigin;
pub use topic_partition::{Offsets, TopicPartition};
