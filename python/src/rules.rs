//! Compiled rules, and their replays.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, SystemTime};

use cantab::{Detection, Input, Options};
use pyo3::prelude::*;

use crate::errors::{InternalError, detached, exception, guarded};
use crate::frame::Frame;

const CHECK_SIGNALS_EVERY: Duration = Duration::from_millis(20);
/// As much as the command's main thread has.
const STACK_BYTES: usize = 8 << 20;

/// One JSON list, and the fields besides `began` and `time` that hold times: each with its detection's position.
pub type Detections = (String, Vec<(usize, String)>);

pub fn packed(detections: &[Detection]) -> Detections {
    let objects: Vec<&str> = detections.iter().map(Detection::json).collect();
    let of_one = |(position, detection): (usize, &Detection)| {
        detection.time_fields().map(|name| (position, name.to_owned())).collect::<Vec<_>>()
    };
    (format!("[{}]", objects.join(",")), detections.iter().enumerate().flat_map(of_one).collect())
}

#[pyclass(frozen, module = "cantab._native")]
pub struct Rules(pub cantab::Rules);

/// `keep_events`, `max_attempts` and `max_rows`.
type Limits = (bool, Option<usize>, Option<usize>);

fn options_of((keep_events, max_attempts, max_rows): Limits) -> Options {
    let mut options = Options::default().keep_events(keep_events);
    if let Some(limit) = max_attempts {
        options = options.max_attempts(limit);
    }
    if let Some(limit) = max_rows {
        options = options.max_rows(limit);
    }
    options
}

#[pymethods]
impl Rules {
    #[new]
    fn new(py: Python<'_>, text: &str, limits: Limits) -> PyResult<Rules> {
        detached(py, || cantab::Rules::compile_with([("rules", text)], &options_of(limits))).map(Rules)
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf, limits: Limits) -> PyResult<Rules> {
        detached(py, || cantab::Rules::load(path, &options_of(limits))).map(Rules)
    }

    fn names(&self) -> Vec<&str> {
        self.0.names().collect()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().collect()
    }

    fn reads(&self, column: &str) -> bool {
        self.0.reads(column)
    }

    fn time_fields(&self) -> Vec<String> {
        self.0.time_fields().collect()
    }

    fn detection_fields(&self) -> Vec<String> {
        self.0.detection_fields().collect()
    }
}

#[derive(FromPyObject)]
enum Events<'py> {
    Frame(PyRef<'py, Frame>),
    Files(Vec<PathBuf>),
}

/// Whether it is a span and not a time, and its nanoseconds, which for a time count from 1970.
pub type Until = (bool, i64);

pub fn time_of(nanos: i64) -> SystemTime {
    if nanos < 0 { SystemTime::UNIX_EPOCH - span_of(nanos) } else { SystemTime::UNIX_EPOCH + span_of(nanos) }
}

pub fn span_of(nanos: i64) -> Duration {
    Duration::from_nanos(nanos.unsigned_abs())
}

#[pyclass(frozen, module = "cantab._native")]
pub struct Replay {
    replay: cantab::Replay,
    stop: Arc<AtomicBool>,
}

#[pymethods]
impl Replay {
    #[new]
    fn new(
        rules: &Rules,
        tables: Vec<(String, PyRef<'_, Frame>)>,
        until: Option<Until>,
        strict: bool,
    ) -> PyResult<Replay> {
        let stop = Arc::<AtomicBool>::default();
        let mut replay = cantab::Replay::new(&rules.0).strict(strict).stop_on(Arc::clone(&stop));
        for (name, rows) in &tables {
            let (py, rows): (_, &Frame) = (rows.py(), rows);
            replay = detached(py, || replay.table(name, rows))?;
        }
        let replay = match until {
            Some((true, nanos)) => replay.until_after(span_of(nanos)),
            Some((false, nanos)) => replay.until(time_of(nanos)).map_err(exception)?,
            None => replay,
        };
        Ok(Replay { replay, stop })
    }

    /// The detections, and the warnings.
    fn detect(&self, py: Python<'_>, events: Events<'_>) -> PyResult<(Detections, Vec<String>)> {
        self.run(py, &events, |input| {
            self.replay.detect(input).map(|found| (packed(&found.detections), found.warnings))
        })
    }

    /// The text, and the page.
    fn explain(
        &self,
        py: Python<'_>,
        events: Events<'_>,
        rule: Option<&str>,
        key: Option<&str>,
    ) -> PyResult<(String, String)> {
        self.run(py, &events, |input| {
            self.replay.explain(input, rule, key).map(|it| (it.to_string(), it.html().into()))
        })
    }
}

impl Replay {
    /// Does the work on another thread. Python runs its signal handlers only on this one, and only when it is asked to.
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        events: &Events<'_>,
        work: impl FnOnce(Input<'_>) -> Result<T, cantab::Error> + Send,
    ) -> PyResult<T> {
        let (frame, paths): (Option<&Frame>, &[PathBuf]) = match events {
            Events::Frame(frame) => (Some(frame), &[]),
            Events::Files(paths) => (None, paths),
        };
        let caller = thread::current();
        let is_done = AtomicBool::new(false);
        let work = || {
            let input = frame.map_or(Input::Files(paths), |frame| Input::Frame(frame));
            let result = guarded(|| work(input).map_err(exception));
            is_done.store(true, Ordering::Release);
            caller.unpark();
            result
        };
        py.detach(|| {
            thread::scope(|scope| {
                let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
                while !is_done.load(Ordering::Acquire) {
                    thread::park_timeout(CHECK_SIGNALS_EVERY);
                    Python::attach(|py| py.check_signals())
                        .inspect_err(|_| self.stop.store(true, Ordering::Relaxed))?;
                }
                worker.join().map_err(|_| InternalError::new_err("this is a fault in Cantab: it panicked"))?
            })
        })
    }
}
