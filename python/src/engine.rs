//! The engine that is pushed one event at a time.

use std::sync::Mutex;
use std::time::SystemTime;

use pyo3::prelude::*;

use crate::errors::{InternalError, detached, exception, guarded};
use crate::frame::Frame;
use crate::objects::{as_dict, field_of, name_of};
use crate::rules::{Detections, Rules, Until, packed, span_of, time_of};

/// Several threads may share it, and take turns.
#[pyclass(frozen, module = "cantab._native")]
pub struct Engine {
    engine: Mutex<cantab::Engine>,
    rules: cantab::Rules,
}

/// The detections, and the warnings.
type Step = (Detections, Vec<String>);

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, rules: &Rules, snapshot: Option<&[u8]>) -> PyResult<Engine> {
        let rules = rules.0.clone();
        let engine = detached(py, || match snapshot {
            Some(saved) => cantab::Engine::restore(&rules, saved).map(|(engine, _)| engine),
            None => Ok(cantab::Engine::new(&rules)),
        })?;
        Ok(Engine { engine: Mutex::new(engine), rules })
    }

    fn push(&self, event: &Bound<'_, PyAny>) -> PyResult<Step> {
        let fields = guarded(|| {
            let mut fields = Vec::new();
            for (key, value) in as_dict(event, || "the event".into())?.copy()? {
                let name = name_of(&key)?;
                if self.rules.reads(&name) {
                    fields.push((name, field_of(&value, || format!("`{key}`"))?));
                }
            }
            Ok(fields)
        })?;
        self.step(event.py(), |engine| engine.push_fields(fields))
    }

    fn push_text(&self, py: Python<'_>, records: &str) -> PyResult<Step> {
        self.step(py, |engine| engine.push_text(records))
    }

    fn advance(&self, py: Python<'_>, to: Until) -> PyResult<Step> {
        self.step(py, |engine| match to {
            (true, nanos) => engine.advance_by(span_of(nanos)),
            (false, nanos) => engine.advance_to(time_of(nanos)),
        })
    }

    /// In microseconds since 1970, as is the next.
    fn now(&self, py: Python<'_>) -> PyResult<Option<i64>> {
        self.with(py, |engine| Ok(engine.now().map(|time| nanos_of(time).div_euclid(1000))))
    }

    /// It is rounded up, so that advancing to it reaches the deadline.
    fn next_deadline(&self, py: Python<'_>) -> PyResult<Option<i64>> {
        self.with(py, |engine| {
            Ok(engine.next_deadline().map(|time| nanos_of(time).saturating_add(999).div_euclid(1000)))
        })
    }

    fn save(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.with(py, |engine| Ok(engine.save()))
    }

    fn load_tables(&self, py: Python<'_>, given: Vec<String>) -> PyResult<Vec<String>> {
        self.with(py, |engine| engine.load_tables(&Vec::from_iter(given.iter().map(String::as_str))))
    }

    fn set_rows(&self, py: Python<'_>, table: &str, rows: &Frame) -> PyResult<()> {
        self.with(py, |engine| engine.set_frame(table, rows))
    }

    /// Each as a JSON object.
    fn rows(&self, py: Python<'_>, table: &str) -> PyResult<Vec<String>> {
        self.with(py, |engine| Ok(engine.rows(table)?.iter().map(ToString::to_string).collect()))
    }
}

impl Engine {
    fn step(
        &self,
        py: Python<'_>,
        step: impl FnOnce(&mut cantab::Engine) -> Result<Vec<cantab::Detection>, cantab::Error> + Send,
    ) -> PyResult<Step> {
        self.with(py, |engine| Ok((packed(&step(engine)?), engine.take_warnings())))
    }

    /// The lock is taken without the GIL, since its holder may be waiting for that.
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut cantab::Engine) -> Result<T, cantab::Error> + Send,
    ) -> PyResult<T> {
        let broken = |_| InternalError::new_err("an earlier fault has left this engine unusable; restore a snapshot");
        py.detach(|| guarded(|| work(&mut *self.engine.lock().map_err(broken)?).map_err(exception)))
    }
}

fn nanos_of(time: SystemTime) -> i64 {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i64,
        Err(before) => -(before.duration().as_nanos() as i64),
    }
}
