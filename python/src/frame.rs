//! A table of events, whose columns are Arrow's arrays or values that were taken from Python.

use std::collections::HashMap;
use std::ops::Range;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::{ArrayRef, RecordBatchReader};
use cantab::Field;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::arrow;
use crate::errors::{EventError, guarded};
use crate::objects::{as_dict, field_of, name_of};
use crate::rules::Rules;

const ROWS_BETWEEN_SIGNALS: usize = 4096;

#[pyclass(module = "cantab._native")]
#[derive(Default)]
pub struct Frame {
    names: Vec<String>,
    columns: Vec<Column>,
    row_count: usize,
}

enum Column {
    Unread,
    /// Each array with the number of its first row.
    Arrays(Vec<(usize, ArrayRef)>),
    /// Each with its row. Events of different types have different fields, so most rows may have none.
    Values(Vec<(usize, Field<'static>)>),
}

#[pymethods]
impl Frame {
    #[new]
    fn new(row_count: usize) -> Frame {
        Frame { row_count, ..Frame::default() }
    }

    /// With `rules`, it converts only the fields that those read.
    #[staticmethod]
    fn of_dicts(events: &Bound<'_, PyAny>, rules: Option<&Rules>) -> PyResult<Frame> {
        guarded(|| {
            let mut frame = Frame::default();
            let mut positions = HashMap::new();
            for (row, event) in events.try_iter()?.enumerate() {
                check_signals(events.py(), row)?;
                frame.row_count += 1;
                // Converting a value can run code that changes the dict.
                for (key, value) in as_dict(&event?, || format!("row {row}"))?.copy()? {
                    let position = *positions.entry(name_of(&key)?).or_insert_with_key(|name: &String| {
                        let is_read = rules.is_none_or(|rules| rules.0.reads(name));
                        frame.add(name, if is_read { Column::Values(Vec::new()) } else { Column::Unread })
                    });
                    if let Column::Values(values) = &mut frame.columns[position] {
                        values.push((row, field_of(&value, || format!("row {row}, `{key}`"))?));
                    }
                }
            }
            Ok(frame)
        })
    }

    /// Adds the columns of the stream in a capsule from `__arrow_c_stream__`.
    fn add_stream(&mut self, capsule: &Bound<'_, PyCapsule>) -> PyResult<()> {
        let py = capsule.py();
        let unreadable = |error| EventError::new_err(format!("cannot read the frame: {error}"));
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        guarded(|| {
            // SAFETY: a capsule of that name holds an `ArrowArrayStream`, which its reader is to move out.
            let mut reader =
                unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr().cast()) }.map_err(unreadable)?;
            let schema = reader.schema();
            for field in schema.fields() {
                if let Some(kind) = arrow::unreadable_part(field.data_type()) {
                    let cause =
                        format!("the column `{}` has the type {kind}, which is not read; cast it", field.name());
                    return Err(EventError::new_err(cause));
                }
            }
            let mut columns = vec![Vec::new(); schema.fields().len()];
            self.row_count = 0;
            while let Some(batch) = py.detach(|| reader.next()) {
                let batch = batch.map_err(unreadable)?;
                for (arrays, array) in columns.iter_mut().zip(batch.columns()) {
                    arrays.push((self.row_count, array.clone()));
                }
                self.row_count += batch.num_rows();
                py.check_signals()?;
            }
            for (field, arrays) in schema.fields().iter().zip(columns) {
                self.add(field.name(), Column::Arrays(arrays));
            }
            Ok(())
        })
    }

    /// Adds a column of any Python values.
    fn add_objects(&mut self, name: String, objects: &Bound<'_, PyAny>) -> PyResult<()> {
        guarded(|| {
            let mut values = Vec::new();
            for (row, value) in objects.try_iter()?.enumerate() {
                check_signals(objects.py(), row)?;
                values.push((row, field_of(&value?, || format!("row {row}, `{name}`"))?));
            }
            self.add(&name, Column::Values(values));
            Ok(())
        })
    }

    /// Adds only a name, for warnings to suggest.
    fn add_unread(&mut self, name: String) {
        self.add(&name, Column::Unread);
    }
}

fn check_signals(py: Python<'_>, row: usize) -> PyResult<()> {
    if row.is_multiple_of(ROWS_BETWEEN_SIGNALS) { py.check_signals() } else { Ok(()) }
}

impl Frame {
    /// Gives the column's position.
    fn add(&mut self, name: &str, column: Column) -> usize {
        self.names.push(name.into());
        self.columns.push(column);
        self.columns.len() - 1
    }
}

impl cantab::Frame for Frame {
    fn columns(&self) -> &[String] {
        &self.names
    }

    fn row_count(&self) -> usize {
        self.row_count
    }

    fn read<'f>(&'f self, column: usize, rows: Range<usize>, out: &mut Vec<Field<'f>>) {
        let start = out.len();
        match &self.columns[column] {
            Column::Unread => {}
            Column::Arrays(arrays) => {
                let ended = arrays.partition_point(|(first, array)| first + array.len() <= rows.start);
                for (first, array) in arrays[ended..].iter().take_while(|(first, _)| *first < rows.end) {
                    arrow::read(array, rows.start.saturating_sub(*first)..array.len().min(rows.end - first), out);
                }
            }
            Column::Values(values) => {
                let earlier = values.partition_point(|(row, _)| *row < rows.start);
                for (row, value) in values[earlier..].iter().take_while(|(row, _)| *row < rows.end) {
                    out.resize(start + row - rows.start, Field::Missing);
                    out.push(borrowed(value));
                }
            }
        }
        out.resize(start + rows.len(), Field::Missing);
    }
}

fn borrowed<'f>(value: &'f Field<'_>) -> Field<'f> {
    match value {
        Field::Text(text) => Field::Text(text.as_ref().into()),
        Field::Json(text) => Field::Json(text.as_ref().into()),
        other => other.clone(),
    }
}
