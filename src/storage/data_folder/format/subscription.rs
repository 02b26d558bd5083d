//! A named subscription's terms.

use serde::{Deserialize, Serialize};

use super::value::{Parts, pack};
use crate::broker::Classes;
use crate::storage::data_folder::StoreError;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedSubscription {
    pub types: Option<String>,
    pub condition: Option<String>,
    pub pattern: Option<String>,
    pub by: Option<String>,
    pub with_events: bool,
    pub best_effort: bool,
    /// The first event that its pattern's detector saw.
    pub pattern_first: u64,
    pub lease: Option<i64>,
    pub ack_within: i64,
    /// URL and secret.
    pub webhook: Option<(String, String)>,
    /// The name of the token that made it, and the types which that could subscribe to.
    pub owner: String,
    pub permitted: String,
    /// It reads in the rules' order. This is the second part.
    #[serde(skip)]
    pub is_ordered: bool,
    /// These two are the third part.
    #[serde(skip)]
    pub classes: Classes,
    /// Its webhook sets aside what is refused for good.
    #[serde(skip)]
    pub sets_aside: bool,
    /// These two are the fourth part.
    #[serde(skip)]
    pub order_by: Option<String>,
    #[serde(skip)]
    pub max_deliveries: Option<u32>,
}

#[derive(Default, Serialize, Deserialize)]
enum SavedClasses {
    #[default]
    All,
    Detections,
    DetectionsAndNamed,
    /// From version 6.
    OwnDetections,
}

impl SavedSubscription {
    pub fn pack(&self) -> Vec<u8> {
        let classes = match self.classes {
            Classes::All => SavedClasses::All,
            Classes::Detections => SavedClasses::Detections,
            Classes::DetectionsAndNamed => SavedClasses::DetectionsAndNamed,
            Classes::OwnDetections => SavedClasses::OwnDetections,
        };
        pack(&(self, self.is_ordered, (classes, self.sets_aside), (&self.order_by, self.max_deliveries)))
    }

    pub fn unpack(body: &[u8]) -> Result<SavedSubscription, StoreError> {
        let (saved, mut parts) = Parts::unpack(body, "a subscription")?;
        let is_ordered = parts.take()?.unwrap_or(false);
        let (classes, sets_aside) = parts.take()?.unwrap_or_default();
        let (order_by, max_deliveries) = parts.take()?.unwrap_or_default();
        let classes = match classes {
            SavedClasses::All => Classes::All,
            SavedClasses::Detections => Classes::Detections,
            SavedClasses::DetectionsAndNamed => Classes::DetectionsAndNamed,
            SavedClasses::OwnDetections => Classes::OwnDetections,
        };
        Ok(SavedSubscription { is_ordered, classes, sets_aside, order_by, max_deliveries, ..saved })
    }
}
