//! Errors and panics, as the package's exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cantab::{Error, ErrorKind};
use pyo3::prelude::*;

pyo3::import_exception!(cantab._errors, EventError);
pyo3::import_exception!(cantab._errors, FileError);
pyo3::import_exception!(cantab._errors, InternalError);
pyo3::import_exception!(cantab._errors, RuleError);
pyo3::import_exception!(cantab._errors, UsageError);

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::InvalidRules => {
            let parts = |it: &cantab::Diagnostic| {
                (it.is_error, it.file.clone(), it.line, it.column, it.message.clone(), it.help.clone())
            };
            RuleError::new_err((message, error.diagnostics().iter().map(parts).collect::<Vec<_>>()))
        }
        ErrorKind::BadEvent | ErrorKind::Late | ErrorKind::BadRow => EventError::new_err(message),
        ErrorKind::File => FileError::new_err(message),
        _ => UsageError::new_err(message),
    }
}

/// pyo3 would raise a panic as an exception that `except Exception` does not catch.
pub fn guarded<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(InternalError::new_err(format!("this is a fault in Cantab: {}", text.unwrap_or("it panicked"))))
    })
}

/// Does the work without the GIL.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T, Error> + Send) -> PyResult<T> {
    py.detach(|| guarded(|| work().map_err(exception)))
}
