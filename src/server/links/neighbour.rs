//! A broker that this one is linked with, or has been: what is stored of it, and how its link is doing.

use std::sync::{Arc, Mutex, MutexGuard};

use super::figures::Figures;
use super::wants::Wants;
use crate::server::error::Result;
use crate::server::state::JobQueue;
use crate::server::tasks::lock;
use crate::storage::data_folder::{Change, LinkPosition, SavedNeighbour};

pub struct Neighbour {
    pub name: Arc<str>,
    /// These two are as they were last stored.
    saved: Mutex<SavedNeighbour>,
    pub position: Mutex<Option<LinkPosition>>,
    /// Held while `saved` is changed.
    saving: tokio::sync::Mutex<()>,
    /// It is kept while the link is down, so that events from further upstream go on coming for it.
    pub wants: Mutex<Option<Wants>>,
    figures: Mutex<Figures>,
}

impl Neighbour {
    pub fn new(name: &str, saved: SavedNeighbour, position: Option<LinkPosition>) -> Arc<Neighbour> {
        Arc::new(Neighbour {
            name: name.into(),
            saved: saved.into(),
            position: position.into(),
            saving: Default::default(),
            wants: Mutex::default(),
            figures: Mutex::default(),
        })
    }

    pub fn saved(&self) -> MutexGuard<'_, SavedNeighbour> {
        lock(&self.saved)
    }

    pub fn figures(&self) -> MutexGuard<'_, Figures> {
        lock(&self.figures)
    }

    /// Returns once the change is stored.
    pub async fn save(self: &Arc<Self>, jobs: &JobQueue, change: impl FnOnce(&mut SavedNeighbour)) -> Result<()> {
        let _saving = self.saving.lock().await;
        let mut saved = self.saved().clone();
        change(&mut saved);
        if saved == *self.saved() {
            return Ok(());
        }
        let neighbour = Arc::clone(self);
        jobs.call(move |transaction| {
            transaction.effects.changes.push(Change::Neighbour(neighbour.name.to_string(), Box::new(saved.clone())));
            transaction.once_stored(move || *neighbour.saved() = saved);
        })
        .await
    }
}
