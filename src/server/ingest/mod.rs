//! Bytes from publishers to batches for the broker. Decoding happens here, away from the broker's thread.

mod decoder_pool;
mod files;
mod limits;
mod linked;
mod messages;
mod partitions;
mod request;
mod session;
mod sockets;

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use encoding_rs::Encoding;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::decoder_pool::DecoderPool;
pub use self::files::{FileFollower, StoredFiles};
pub use self::linked::LinkIntake;
pub use self::messages::publish_messages;
pub use self::partitions::PartitionFollower;
pub use self::request::publish;
pub use self::sockets::{SocketKind, serve_socket};
use super::error::{Error, Result};
use super::state::{InputStatus, Shared};
use super::tasks::lock;
use crate::broker::Globs;
use crate::compile::settings::Format;
use crate::pipeline::Mismatch;

/// How many large requests are decoded at once.
const CONCURRENT_DECODES: usize = 4;

/// Who is publishing, and in what form.
#[derive(Clone)]
pub struct Publisher {
    /// For reports.
    pub name: Arc<str>,
    /// The input that it comes through.
    pub input: Arc<InputStatus>,
    /// `None` is JSON if it starts as JSON does, and otherwise what the rules' `input` block says.
    pub format: Option<Format>,
    /// The name of its token.
    pub token: Option<String>,
    pub permitted: Globs,
    /// A request's size before it was unzipped. A request that decodes to too much is refused whole. Any other
    /// publisher cannot be told to send less, so its excess records are rejected one by one.
    pub request_size: Option<usize>,
    /// Of the other end, if it is one connection.
    pub address: Option<IpAddr>,
    /// That of the file which it is sending. It picks the `input` block.
    pub file_name: Option<String>,
    /// It takes the place of the settings'.
    pub encoding: Option<&'static Encoding>,
    /// The first lines were sent before, and come again only to show how the others are read.
    pub lines_to_skip: u64,
    /// One whose `source` and `id` have come before is not taken again.
    pub sends_cloudevents: bool,
}

impl Publisher {
    /// What `input_name()` gives. A client's port is left out, since each connection has another.
    pub fn input_name(&self) -> Arc<str> {
        match self.name.rsplit_once(':') {
            Some((host, _)) if ["http://", "https://", "tcp://"].iter().any(|scheme| host.starts_with(scheme)) => {
                host.into()
            }
            _ => Arc::clone(&self.name),
        }
    }

    /// The name that picks its `input` block.
    fn name_for_block(&self) -> Arc<str> {
        self.file_name.as_deref().map_or_else(|| self.input_name(), Arc::from)
    }

    /// One that the operator has set up, and that may publish any type.
    pub fn trusted(name: &str, input: &Arc<InputStatus>, format: Option<Format>) -> Publisher {
        Publisher {
            name: name.into(),
            input: Arc::clone(input),
            format,
            token: None,
            permitted: Globs::all(),
            request_size: None,
            address: None,
            file_name: None,
            encoding: None,
            lines_to_skip: 0,
            sends_cloudevents: false,
        }
    }
}

/// Takes publishers' bytes in, within the limits on the memory and the threads for decoding.
pub struct Ingest {
    pub shared: Arc<Shared>,
    /// For the rules that were running when it was last asked for.
    decoders: Mutex<Arc<DecoderPool>>,
    /// A permit for each KiB that requests have decoded to.
    decoded_memory: Arc<Semaphore>,
    decoding_threads: Arc<Semaphore>,
}

impl Ingest {
    pub fn new(shared: Arc<Shared>) -> Ingest {
        let decoded_kib = limits::max_decoded(shared.config.limits.body_for_budgets(), None) / 1024;
        Ingest {
            decoders: Mutex::new(Arc::new(DecoderPool::new(shared.plan.get()))),
            decoded_memory: Arc::new(Semaphore::new(decoded_kib)),
            decoding_threads: Arc::new(Semaphore::new(CONCURRENT_DECODES)),
            shared,
        }
    }

    /// The types and fields that the running rules name, and that have not come since they began to run.
    pub fn mismatches(&self) -> Vec<Mismatch> {
        self.decoders().mismatches()
    }

    /// How long it is since the running rules had their first event, if they have had one.
    pub fn time_since_first_event(&self) -> Option<Duration> {
        self.decoders().first_event_at.get().map(Instant::elapsed)
    }

    fn reserve_memory(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        let kib = u32::try_from(bytes / 1024).unwrap_or(u32::MAX);
        let reserved = Arc::clone(&self.decoded_memory).try_acquire_many_owned(kib);
        reserved.map_err(|_| Error::unavailable("too many large requests are being decoded at once; try again"))
    }

    /// Those for the rules that are running.
    fn decoders(&self) -> Arc<DecoderPool> {
        let mut decoders = lock(&self.decoders);
        let plan = self.shared.plan.get();
        if !Arc::ptr_eq(&decoders.plan, &plan) {
            *decoders = Arc::new(DecoderPool::new(plan));
        }
        Arc::clone(&decoders)
    }
}
