//! Subscriptions to one row each, as section 4 of the UPnP Device Architecture has them. They are kept in memory only.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use reqwest::StatusCode;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::notify::{self, Variables};
use super::reading::Tables;
use crate::broker::Mirror;
use crate::compile::table::TableShape;
use crate::http_client::{Client, Url};
use crate::server::access::Permissions;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::random::random;
use crate::server::tasks::lock;

const MAX_SUBSCRIPTIONS: usize = 1_000;
/// The least time before each message. The first has to come after the answer that tells the subscriber its SID.
const PAUSE: Duration = Duration::from_millis(100);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// Whose subscription it is, and to which row.
#[derive(Clone, PartialEq)]
pub struct RowAddress {
    pub token: String,
    pub table: String,
    /// The key's text.
    pub key: String,
}

pub struct GenaSubscriptions {
    tables: Arc<Tables>,
    /// By SID, with when each expires. Dropping that sender ends its task.
    by_sid: Mutex<HashMap<String, (RowAddress, watch::Sender<Instant>)>>,
}

struct Notifier {
    sid: String,
    table: TableShape,
    key: String,
    mirror: Arc<Mirror>,
    callbacks: Vec<Url>,
}

impl GenaSubscriptions {
    pub fn new(tables: Arc<Tables>) -> GenaSubscriptions {
        GenaSubscriptions { tables, by_sid: Mutex::default() }
    }

    /// Gives its SID. There is at least one callback.
    pub async fn subscribe(
        self: &Arc<Self>,
        row: RowAddress,
        table: TableShape,
        callbacks: Vec<Url>,
        lease: Duration,
        token: Arc<Permissions>,
    ) -> Result<String> {
        let mirror = self.tables.mirror(&row.table).await?;
        let notifier = Notifier { sid: new_sid(), table, key: row.key.clone(), mirror, callbacks };
        let (expiry, mut renewals) = watch::channel(Instant::now() + lease);
        let mut by_sid = lock(&self.by_sid);
        if by_sid.len() >= MAX_SUBSCRIPTIONS {
            let help = "to watch many rows, follow the table";
            return Err(Error::unavailable(format!(
                "the limit of {MAX_SUBSCRIPTIONS} GENA subscriptions is reached; {help}"
            )));
        }
        let sid = notifier.sid.clone();
        by_sid.insert(sid.clone(), (row, expiry));
        let all = Arc::clone(self);
        tokio::spawn(async move {
            let access = &all.tables.shared.config.access;
            tokio::select! {
                () = access.wait_until(|| !access.is_current(&token)) => {}
                () = notifier.run(&all.tables) => {}
                () = wait_for_end(&mut renewals) => {}
            }
            lock(&all.by_sid).remove(&notifier.sid);
        });
        Ok(sid)
    }

    pub fn renew(&self, sid: &str, row: &RowAddress, lease: Duration) -> Result<()> {
        let by_sid = lock(&self.by_sid);
        let (_, expiry) = by_sid.get(sid).filter(|(own, _)| own == row).ok_or_else(unknown_sid)?;
        expiry.send(Instant::now() + lease).map_err(|_| unknown_sid())
    }

    pub fn unsubscribe(&self, sid: &str, row: &RowAddress) -> Result<()> {
        let mut by_sid = lock(&self.by_sid);
        by_sid.get(sid).filter(|(own, _)| own == row).ok_or_else(unknown_sid)?;
        by_sid.remove(sid);
        Ok(())
    }
}

fn unknown_sid() -> Error {
    Error::new(ErrorKind::PreconditionFailed, "this row has no subscription with that SID; subscribe again")
}

/// A random UUID.
fn new_sid() -> String {
    let mut bytes = random::<16>();
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    format!("uuid:{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}

/// Until it expires or is cancelled.
async fn wait_for_end(renewals: &mut watch::Receiver<Instant>) {
    loop {
        let expiry = *renewals.borrow_and_update();
        tokio::select! {
            () = sleep_until(expiry) => return,
            renewal = renewals.changed() => if renewal.is_err() { return },
        }
    }
}

impl Notifier {
    /// Sends the variables that differ from what the subscriber has taken, until it no longer knows the SID.
    async fn run(&self, tables: &Tables) {
        let secure = self.callbacks.iter().find(|url| url.is_secure);
        let mut client = Client::new(secure.unwrap_or(&self.callbacks[0]), None);
        let (mut taken, mut seq, mut retry) = (Variables::new(), 0_u32, FIRST_RETRY);
        loop {
            sleep(PAUSE).await;
            let has_changed = tables.shared.table_changes.notified();
            let row = self.mirror.lock().row(&self.key).map(|row| Arc::clone(&row.json));
            let variables = notify::variables_of(row.as_deref(), &self.table, &taken);
            if variables == taken {
                has_changed.await;
                continue;
            }
            let body = notify::property_set(variables.iter().filter(|(name, value)| taken.get(*name) != Some(value)));
            let answer = notify::send(&mut client, &self.callbacks, &self.sid, seq, &body).await;
            // It counts a message that was lost too, and 0 is only ever the first.
            seq = seq.checked_add(1).unwrap_or(1);
            match answer {
                Some(status) if status.is_success() => (taken, retry) = (variables, FIRST_RETRY),
                Some(StatusCode::PRECONDITION_FAILED) if !taken.is_empty() => return,
                _ => {
                    tracing::warn!(table = self.table.name, "a GENA subscriber did not take its NOTIFY");
                    // It may have had the message all the same, so the next has every variable.
                    taken.values_mut().for_each(|value| value.push('\0'));
                    sleep(retry).await;
                    retry = LONGEST_RETRY.min(2 * retry);
                }
            }
        }
    }
}
