//! The settings of a named subscription, and their stored form.

use super::webhook::Webhook;
use crate::broker::{Globs, PatternHandle, QueueTerms};
use crate::event::{Nanos, Path};
use crate::server::access::{Access, Permissions};
use crate::server::error::{Error, Result};
use crate::server::subscriptions::FilterSpec;
use crate::storage::data_folder::SavedSubscription;
use crate::syntax::parse_path;

#[derive(Clone, PartialEq)]
pub struct Terms {
    pub filter: FilterSpec,
    /// It lapses if nobody has used it for this long.
    pub lease: Option<Nanos>,
    /// A pulled event comes again if it is not acknowledged within this time.
    pub ack_within: Nanos,
    /// Events with one value of this field are lent one at a time.
    pub order_by: Option<Path>,
    pub max_deliveries: Option<u32>,
    pub webhook: Option<Webhook>,
    /// The name of the token that made it.
    pub owner: String,
    /// The types that its owner could subscribe to then.
    pub permitted: Globs,
}

impl Terms {
    pub fn is_open_to(&self, caller: &Permissions) -> bool {
        caller.is_full_admin() || self.owner == caller.name
    }

    /// Whether its webhook may be sent to. The flags and the tokens may have changed since it was made.
    pub(super) fn check_webhook(&self, access: &Access) -> Result<()> {
        let Some(webhook) = &self.webhook else { return Ok(()) };
        access.check_webhook(&webhook.url)?;
        if !access.still_permits(&self.owner, &self.permitted) {
            return Err(Error::forbidden("the token that made it no longer has the same types"));
        }
        Ok(())
    }

    pub(super) fn for_queue(&self) -> QueueTerms {
        QueueTerms {
            order_by: self.order_by.clone(),
            // A webhook's tries do not fall overdue, so its relay sets events aside itself.
            max_deliveries: self.max_deliveries.filter(|_| self.webhook.is_none()),
            reads_turns: self.filter.reads_turns(),
        }
    }

    pub(super) fn save(&self, pattern_handle: Option<&PatternHandle>) -> SavedSubscription {
        SavedSubscription {
            types: self.filter.types.clone(),
            condition: self.filter.condition.clone(),
            pattern: self.filter.pattern.clone(),
            by: self.filter.by.clone(),
            with_events: self.filter.with_events,
            best_effort: self.filter.best_effort,
            pattern_first: pattern_handle.map_or(0, PatternHandle::first),
            lease: self.lease,
            ack_within: self.ack_within,
            webhook: self.webhook.as_ref().map(|webhook| (webhook.url.text.clone(), webhook.secret.text.clone())),
            owner: self.owner.clone(),
            permitted: self.permitted.as_str().into(),
            is_ordered: self.filter.is_ordered,
            classes: self.filter.classes,
            order_by: self.order_by.as_ref().map(Path::to_string),
            max_deliveries: self.max_deliveries,
            sets_aside: self.webhook.as_ref().is_some_and(|webhook| webhook.sets_aside),
        }
    }

    pub fn load(saved: SavedSubscription) -> Result<Terms> {
        Ok(Terms {
            filter: FilterSpec {
                types: saved.types,
                condition: saved.condition,
                pattern: saved.pattern,
                by: saved.by,
                with_events: saved.with_events,
                best_effort: saved.best_effort,
                is_ordered: saved.is_ordered,
                classes: saved.classes,
            },
            lease: saved.lease,
            ack_within: saved.ack_within,
            order_by: saved.order_by.as_deref().map(parse_path).transpose().map_err(Error::invalid)?,
            max_deliveries: saved.max_deliveries,
            webhook: saved
                .webhook
                .map(|(url, secret)| Webhook::new(&url, Some(secret), saved.sets_aside))
                .transpose()?,
            owner: saved.owner,
            permitted: Globs::parse(&saved.permitted).map_err(Error::invalid)?,
        })
    }
}
