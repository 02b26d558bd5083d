//! Publish and subscribe: one log of input and derived events, and the subscriptions that read it. No I/O and no clock.
//!
//! ```text
//! batches -> Broker (order, rules, subscribers' patterns) -> Segments -> Dispatcher (log, index) -> Pages -> Readers
//! ```
//!
//! The [`Broker`] has one driver, and is a function of what that driver tells it. The [`Dispatcher`] is shared, and gets
//! a segment only once it is safe to show. A [`Reader`] belongs to one subscriber, and does its work away from both.

mod access;
mod budget;
mod history;
mod interest;
mod links;
mod log;
mod matching;
mod patterns;
mod queue;
mod receipts;
mod resent;
mod subscriptions;
mod tables;
#[cfg(test)]
mod tests;
mod trace;

pub use self::access::carried::CarriedEvents;
pub use self::access::globs::Globs;
pub use self::access::viewer::{RULES_CHANGED, THROTTLED, UNDELIVERED, Viewer};
pub use self::budget::{MemoryPool, Overrun, Reservation};
pub use self::history::backtest::{self, Backtest, Difference};
pub use self::history::replayer::{REWOUND, lacking_in_log};
pub use self::history::warming::{ColdRule, WarmState, Warming, cold_rules};
pub use self::interest::{Interest, Term, terms_of_declarations, terms_of_filter, terms_of_rules};
pub use self::links::{Conflict, KnownBroker, LinkClock, LinkReader, OriginMark, Origins, Tree};
pub use self::log::segment::{Class, Entry, Kind, Segment, Seq};
pub use self::log::tail::{Appended, Overflow};
pub use self::log::turns::{Place, Release, Timing, Turn};
pub use self::log::{Gap, GapReason, Log, Page, Retention, Trimming};
pub use self::matching::broker::{Broker, NamedRows, Output, Publication, RuleChange, edited_engine, plan};
pub use self::matching::checkpoint::{Checkpoint, SavedPattern};
pub use self::matching::options::{BrokerOptions, NoRoom};
pub use self::matching::recovery::Recovery;
pub use self::matching::status::{Position, Status, Totals};
pub use self::patterns::detector::PatternHandle;
pub use self::patterns::pattern::{Pattern, PatternError, PatternText};
pub use self::queue::{
    KeptEvent, Loan, LoanState, NextStep, Progress, Pull, PullError, PulledEvent, Queue, QueueChanges, QueueTerms,
    SavedQueue, Template, Undelivered,
};
pub use self::receipts::{IdempotencyKey, Outcome, Receipt, Rejection};
pub use self::subscriptions::backlog::{Counts, Qos};
pub use self::subscriptions::dispatcher::{Dispatcher, SubscriberId};
pub use self::subscriptions::filter::{Classes, ConditionError, Filter};
pub use self::subscriptions::reader::Reader;
pub use self::tables::feed::MirrorUpdate;
pub use self::tables::mirror::{Cursor, Mirror, RowChange};
pub use self::tables::readers::{NamedTypes, TableReaders};
pub use self::trace::{Tracer, edited_rules};

/// The key was used before, for other events.
#[derive(Debug, PartialEq, Eq)]
pub struct KeyReused;
