//! Python's values as fields.

use cantab::Field;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDateTime, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};

use crate::errors::EventError;

/// As deep as a JSON record may be. It also ends a list that holds itself.
const MAX_DEPTH: usize = 127;
/// A value may hold another many times over, and so be far longer as text than it is in memory.
const MAX_JSON_BYTES: usize = 2 << 20;

/// `place` says where the value is, for an error.
pub fn field_of(value: &Bound<'_, PyAny>, place: impl FnOnce() -> String) -> PyResult<Field<'static>> {
    convert(value, 0).map_err(|error| {
        let py = value.py();
        if error.is_instance_of::<PyTypeError>(py) || error.is_instance_of::<PyValueError>(py) {
            EventError::new_err(format!("{}: {}", place(), error.value(py)))
        } else {
            error
        }
    })
}

/// A part of a key, as `explain` spells it. A stamp with no zone is taken to be in UTC.
#[pyfunction]
pub fn key_text(part: &Bound<'_, PyAny>) -> PyResult<String> {
    let mut json = String::new();
    match field_of(part, || "the key".into())? {
        Field::Text(text) => return Ok(text.into()),
        Field::LocalTime(time) => Field::Time(time).write_json(&mut json),
        other => other.write_json(&mut json),
    }
    Ok(json.trim_matches('"').into())
}

/// A dict's key, or a frame's label, as the name of a field.
pub fn name_of(key: &Bound<'_, PyAny>) -> PyResult<String> {
    Ok(key.str()?.to_string_lossy().into_owned())
}

/// An event may also be a dataclass, a named tuple or any mapping.
pub fn as_dict<'py>(event: &Bound<'py, PyAny>, place: impl FnOnce() -> String) -> PyResult<Bound<'py, PyDict>> {
    let plain = if event.is_instance_of::<PyDict>() { Ok(event.clone()) } else { simpler(event) };
    plain.ok().and_then(|plain| plain.cast_into().ok()).ok_or_else(|| {
        let kind = event.get_type().name().map(|name| name.to_string()).unwrap_or_default();
        EventError::new_err(format!("{} is of the type `{kind}`, and has no named fields; give a dict", place()))
    })
}

fn convert(value: &Bound<'_, PyAny>, depth: usize) -> PyResult<Field<'static>> {
    static DECIMAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = value.py();
    Ok(if let Ok(text) = value.cast::<PyString>() {
        Field::Text(text.to_string_lossy().into_owned().into())
    } else if value.is_none() {
        Field::Missing
    } else if let Ok(truth) = value.cast::<PyBool>() {
        Field::Bool(truth.is_true())
    } else if value.is_instance_of::<PyInt>() {
        value.extract().map(Field::Int).or_else(|_| name_of(value).map(|digits| Field::Json(digits.into())))?
    } else if let Ok(float) = value.cast::<PyFloat>() {
        Field::Float(float.value())
    } else if value.is_instance_of::<PyDateTime>() {
        time_of(value.call_method0(intern!(py, "isoformat"))?.extract()?)
    } else if depth == MAX_DEPTH {
        return Err(PyValueError::new_err("it is nested too deeply"));
    } else if let Ok(dict) = value.cast::<PyDict>() {
        let members = dict.items().into_iter().map(|item| item.extract().map(|(key, value)| (Some(key), value)));
        json_of(['{', '}'], members, depth)?
    } else if value.is_instance_of::<PyList>() || value.is_exact_instance_of::<PyTuple>() {
        json_of(['[', ']'], value.try_iter()?.map(|item| Ok((None, item?))), depth)?
    } else if value.is_instance(DECIMAL.import(py, "decimal", "Decimal")?)? {
        let is_finite = value.call_method0(intern!(py, "is_finite"))?.is_truthy()?;
        if is_finite { Field::Json(name_of(value)?.into()) } else { Field::Missing }
    } else {
        convert(&simpler(value)?, depth + 1)?
    })
}

fn simpler<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    static SIMPLER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    SIMPLER.import(value.py(), "cantab._values", "simpler")?.call1((value,))
}

/// From its ISO text, which for a pandas stamp has the nanoseconds too. One outside the years 1677 to 2262 stays text.
fn time_of(text: String) -> Field<'static> {
    let nanos = |time: Timestamp| i64::try_from(time.as_nanosecond()).ok();
    let time = match text.parse::<Timestamp>() {
        Ok(instant) => nanos(instant).map(Field::Time),
        Err(_) if text == "NaT" => Some(Field::Missing),
        Err(_) => text
            .parse::<DateTime>()
            .and_then(|civil| Offset::UTC.to_timestamp(civil))
            .ok()
            .and_then(nanos)
            .map(Field::LocalTime),
    };
    time.unwrap_or(Field::Text(text.into()))
}

/// A member of an object has a key, and an item of a list has none.
fn json_of<'py>(
    [open, close]: [char; 2],
    parts: impl Iterator<Item = PyResult<(Option<Bound<'py, PyAny>>, Bound<'py, PyAny>)>>,
    depth: usize,
) -> PyResult<Field<'static>> {
    let mut json = String::from(open);
    for (position, part) in parts.enumerate() {
        let (key, value) = part?;
        if position > 0 {
            json.push(',');
        }
        if let Some(key) = key {
            Field::Text(name_of(&key)?.into()).write_json(&mut json);
            json.push(':');
        }
        convert(&value, depth + 1)?.write_json(&mut json);
        if json.len() > MAX_JSON_BYTES {
            return Err(PyValueError::new_err("it is longer than the limit of 1 MiB for an event"));
        }
    }
    json.push(close);
    Ok(Field::Json(json.into()))
}
