//! Arrow's arrays as fields.

use std::fmt::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::temporal_conversions::{as_date, as_datetime, as_time};
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, downcast_dictionary_array};
use arrow_schema::{DataType, TimeUnit};
use cantab::Field;

/// The part of a type that [`read`] cannot read, if it has one.
pub fn unreadable_part(kind: &DataType) -> Option<&DataType> {
    use DataType::*;
    match kind {
        Dictionary(_, values) => unreadable_part(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => unreadable_part(item.data_type()),
        Struct(members) => members.iter().find_map(|member| unreadable_part(member.data_type())),
        Interval(_) | Union(..) | RunEndEncoded(..) | ListView(_) | LargeListView(_) => Some(kind),
        _ => None,
    }
}

/// Appends the values of these rows.
pub fn read<'a>(array: &'a ArrayRef, rows: Range<usize>, values: &mut Vec<Field<'a>>) {
    use DataType::*;
    use TimeUnit::*;
    let out = Appender { array, rows, values };
    match array.data_type() {
        Boolean => out.each(|row| Field::Bool(array.as_boolean().value(row))),
        Int8 => out.integers::<Int8Type>(),
        Int16 => out.integers::<Int16Type>(),
        Int32 => out.integers::<Int32Type>(),
        Int64 => out.integers::<Int64Type>(),
        UInt8 => out.integers::<UInt8Type>(),
        UInt16 => out.integers::<UInt16Type>(),
        UInt32 => out.integers::<UInt32Type>(),
        UInt64 => out.primitives::<UInt64Type>(|it| it.try_into().map_or_else(|_| digits(it.to_string()), Field::Int)),
        Float16 => out.primitives::<Float16Type>(|it| short_float(it.to_f32())),
        Float32 => out.primitives::<Float32Type>(short_float),
        Float64 => out.primitives::<Float64Type>(Field::Float),
        Decimal32(..) => out.decimals::<Decimal32Type>(),
        Decimal64(..) => out.decimals::<Decimal64Type>(),
        Decimal128(..) => out.decimals::<Decimal128Type>(),
        Decimal256(..) => out.decimals::<Decimal256Type>(),
        Utf8 => out.texts(array.as_string::<i32>(), |texts, row| texts.value(row)),
        LargeUtf8 => out.texts(array.as_string::<i64>(), |texts, row| texts.value(row)),
        Utf8View => out.texts(array.as_string_view(), |texts, row| texts.value(row)),
        Binary => out.each(|row| bytes(array.as_binary::<i32>().value(row))),
        LargeBinary => out.each(|row| bytes(array.as_binary::<i64>().value(row))),
        BinaryView => out.each(|row| bytes(array.as_binary_view().value(row))),
        FixedSizeBinary(_) => out.each(|row| bytes(array.as_fixed_size_binary().value(row))),
        Timestamp(Second, zone) => out.times::<TimestampSecondType>(1_000_000_000, zone.is_some()),
        Timestamp(Millisecond, zone) => out.times::<TimestampMillisecondType>(1_000_000, zone.is_some()),
        Timestamp(Microsecond, zone) => out.times::<TimestampMicrosecondType>(1_000, zone.is_some()),
        Timestamp(Nanosecond, zone) => out.times::<TimestampNanosecondType>(1, zone.is_some()),
        Date32 => out.primitives::<Date32Type>(|it| shown(as_date::<Date32Type>(it.into()))),
        Date64 => out.primitives::<Date64Type>(|it| shown(as_date::<Date64Type>(it))),
        Time32(Second) => out.times_of_day::<Time32SecondType>(),
        Time32(_) => out.times_of_day::<Time32MillisecondType>(),
        Time64(Microsecond) => out.times_of_day::<Time64MicrosecondType>(),
        Time64(_) => out.times_of_day::<Time64NanosecondType>(),
        Duration(Second) => out.seconds::<DurationSecondType>(1e0),
        Duration(Millisecond) => out.seconds::<DurationMillisecondType>(1e3),
        Duration(Microsecond) => out.seconds::<DurationMicrosecondType>(1e6),
        Duration(Nanosecond) => out.seconds::<DurationNanosecondType>(1e9),
        Dictionary(..) => out.categories(),
        List(_) => out.each(|row| list(&array.as_list::<i32>().value(row))),
        LargeList(_) => out.each(|row| list(&array.as_list::<i64>().value(row))),
        FixedSizeList(..) => out.each(|row| list(&array.as_fixed_size_list().value(row))),
        Struct(members) => out.each(|row| {
            let names = members.iter().map(|member| Field::Text(member.name().into()));
            object(names.zip(array.as_struct().columns().iter().map(|column| one(column, row))))
        }),
        Map(..) => out.each(|row| {
            let entries = array.as_map().value(row);
            object((0..entries.len()).map(|entry| (one(entries.column(0), entry), one(entries.column(1), entry))))
        }),
        // `Null`, and those that `unreadable_part` has refused.
        _ => out.each(|_| Field::Missing),
    }
}

struct Appender<'a, 'v> {
    array: &'a ArrayRef,
    rows: Range<usize>,
    values: &'v mut Vec<Field<'a>>,
}

impl<'a> Appender<'a, '_> {
    fn each(self, value: impl Fn(usize) -> Field<'a>) {
        match self.array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => {
                self.values.extend(self.rows.map(|row| if nulls.is_null(row) { Field::Missing } else { value(row) }));
            }
            None => self.values.extend(self.rows.map(value)),
        }
    }

    fn primitives<T: ArrowPrimitiveType>(self, field: impl Fn(T::Native) -> Field<'a>) {
        let numbers = self.array.as_primitive::<T>().values();
        self.each(|row| field(numbers[row]));
    }

    fn integers<T: ArrowPrimitiveType<Native: Into<i64>>>(self) {
        self.primitives::<T>(|integer| Field::Int(integer.into()));
    }

    fn decimals<T: DecimalType>(self) {
        let decimals = self.array.as_primitive::<T>();
        self.each(|row| digits(decimals.value_as_string(row)));
    }

    fn texts<A>(self, texts: &'a A, text: impl Fn(&'a A, usize) -> &'a str) {
        self.each(|row| Field::Text(text(texts, row).into()));
    }

    /// One outside the years 1677 to 2262 becomes ISO text.
    fn times<T: ArrowTimestampType>(self, nanos_each: i64, has_zone: bool) {
        self.primitives::<T>(|count| match count.checked_mul(nanos_each) {
            Some(nanos) if has_zone => Field::Time(nanos),
            Some(nanos) => Field::LocalTime(nanos),
            None => shown(as_datetime::<T>(count).map(|civil| format!("{civil:?}{}", if has_zone { "Z" } else { "" }))),
        });
    }

    fn times_of_day<T: ArrowPrimitiveType<Native: Into<i64>>>(self) {
        self.primitives::<T>(|count| shown(as_time::<T>(count.into())));
    }

    fn seconds<T: ArrowPrimitiveType<Native = i64>>(self, per_second: f64) {
        self.primitives::<T>(|count| Field::Float(count as f64 / per_second));
    }

    fn categories(self) {
        let Appender { array, rows, values } = self;
        downcast_dictionary_array! {
            array => {
                for row in rows {
                    match array.key(row) {
                        Some(key) => read(array.values(), key..key + 1, values),
                        None => values.push(Field::Missing),
                    }
                }
            }
            _ => unreachable!("it is a dictionary"),
        }
    }
}

fn one(array: &ArrayRef, row: usize) -> Field<'_> {
    let mut values = Vec::with_capacity(1);
    read(array, row..row + 1, &mut values);
    values.pop().unwrap_or_default()
}

fn digits(number: String) -> Field<'static> {
    Field::Json(number.into())
}

fn shown(value: Option<impl ToString>) -> Field<'static> {
    value.map_or(Field::Missing, |value| Field::Text(value.to_string().into()))
}

/// The number that it prints as, so that it equals 0.1 if it is shown as that.
fn short_float<'a>(float: f32) -> Field<'a> {
    float.to_string().parse().map_or(Field::Missing, Field::Float)
}

/// Their text, or their hexadecimal digits if they are not UTF-8.
fn bytes(bytes: &[u8]) -> Field<'_> {
    if let Ok(text) = str::from_utf8(bytes) {
        return Field::Text(text.into());
    }
    let mut digits = String::new();
    bytes.iter().for_each(|byte| _ = write!(digits, "{byte:02x}"));
    Field::Text(digits.into())
}

fn list(array: &ArrayRef) -> Field<'static> {
    let mut items = Vec::new();
    read(array, 0..array.len(), &mut items);
    let mut json = String::from("[");
    for (position, item) in items.iter().enumerate() {
        json += if position > 0 { "," } else { "" };
        item.write_json(&mut json);
    }
    Field::Json((json + "]").into())
}

/// Of names and values. A name that is not text is written as its JSON.
fn object<'f>(members: impl Iterator<Item = (Field<'f>, Field<'f>)>) -> Field<'static> {
    let mut json = String::from("{");
    for (position, (name, value)) in members.enumerate() {
        json += if position > 0 { "," } else { "" };
        let mut written = String::new();
        name.write_json(&mut written);
        if written.starts_with('"') {
            json += &written;
        } else {
            Field::Text(written.into()).write_json(&mut json);
        }
        json.push(':');
        value.write_json(&mut json);
    }
    Field::Json((json + "}").into())
}
