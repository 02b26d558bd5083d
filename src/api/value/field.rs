//! Serialises one field of the caller's value.

use serde::ser::{Error as _, SerializeStruct};
use serde::{Serialize, Serializer};
use serde_json::Error;

use super::json::BoundedWriter;
use crate::event::Nanos;
use crate::event::time::{SECOND, format_time};

type JsonSerializer<'b> = serde_json::Serializer<BoundedWriter<'b>>;

/// What a field is, unless it is written as JSON.
pub enum Scalar {
    Missing,
    Bool(bool),
    Int(i64),
    /// It has been appended to the text.
    Text,
}

/// Keeps the commonest values as they are. Any other is written as JSON, which is how an event holds lists, objects and
/// the spelling of a decimal.
pub struct FieldSerializer<'a, 'b> {
    pub scalar: &'a mut Option<Scalar>,
    pub text: &'a mut String,
    pub max_text: usize,
    pub json: &'a mut JsonSerializer<'b>,
}

impl FieldSerializer<'_, '_> {
    fn keep(self, scalar: Scalar) -> Result<(), Error> {
        *self.scalar = Some(scalar);
        Ok(())
    }
}

macro_rules! keep_integers {
    ($($method:ident($type:ty)),*) => {$(
        fn $method(self, value: $type) -> Result<(), Error> {
            self.keep(Scalar::Int(value.into()))
        }
    )*};
}

macro_rules! write_as_json {
    ($($method:ident($($name:ident: $type:ty),*) -> $result:ty),* $(,)?) => {$(
        fn $method(self, $($name: $type),*) -> Result<$result, Error> {
            self.json.$method($($name),*)
        }
    )*};
}

impl<'a, 'b> Serializer for FieldSerializer<'a, 'b> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = <&'a mut JsonSerializer<'b> as Serializer>::SerializeSeq;
    type SerializeTuple = <&'a mut JsonSerializer<'b> as Serializer>::SerializeTuple;
    type SerializeTupleStruct = <&'a mut JsonSerializer<'b> as Serializer>::SerializeTupleStruct;
    type SerializeTupleVariant = <&'a mut JsonSerializer<'b> as Serializer>::SerializeTupleVariant;
    type SerializeMap = <&'a mut JsonSerializer<'b> as Serializer>::SerializeMap;
    type SerializeStruct = StructSerializer<'a, 'b>;
    type SerializeStructVariant = <&'a mut JsonSerializer<'b> as Serializer>::SerializeStructVariant;

    keep_integers!(serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64));
    keep_integers!(serialize_u8(u8), serialize_u16(u16), serialize_u32(u32));

    write_as_json! {
        serialize_i128(value: i128) -> (),
        serialize_u128(value: u128) -> (),
        serialize_f32(value: f32) -> (),
        serialize_f64(value: f64) -> (),
        serialize_char(value: char) -> (),
        serialize_bytes(value: &[u8]) -> (),
        serialize_unit_struct(name: &'static str) -> (),
        serialize_seq(length: Option<usize>) -> Self::SerializeSeq,
        serialize_tuple(length: usize) -> Self::SerializeTuple,
        serialize_tuple_struct(name: &'static str, length: usize) -> Self::SerializeTupleStruct,
        serialize_tuple_variant(name: &'static str, index: u32, variant: &'static str, length: usize) -> Self::SerializeTupleVariant,
        serialize_map(length: Option<usize>) -> Self::SerializeMap,
        serialize_struct_variant(name: &'static str, index: u32, variant: &'static str, length: usize) -> Self::SerializeStructVariant,
    }

    fn serialize_bool(self, value: bool) -> Result<(), Error> {
        self.keep(Scalar::Bool(value))
    }

    fn serialize_u64(self, value: u64) -> Result<(), Error> {
        match i64::try_from(value) {
            Ok(value) => self.keep(Scalar::Int(value)),
            Err(_) => self.json.serialize_u64(value),
        }
    }

    fn serialize_str(self, value: &str) -> Result<(), Error> {
        if value.len() > self.max_text {
            return Err(Error::custom("the text is too long"));
        }
        self.text.push_str(value);
        self.keep(Scalar::Text)
    }

    fn serialize_none(self) -> Result<(), Error> {
        self.keep(Scalar::Missing)
    }

    fn serialize_unit(self) -> Result<(), Error> {
        self.keep(Scalar::Missing)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<(), Error> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<(), Error> {
        self.json.serialize_newtype_variant(name, index, variant, value)
    }

    fn serialize_struct(self, name: &'static str, length: usize) -> Result<Self::SerializeStruct, Error> {
        if name == "SystemTime" {
            return Ok(StructSerializer::SystemTime { time: 0, field: self });
        }
        self.json.serialize_struct(name, length).map(StructSerializer::Json)
    }
}

pub enum StructSerializer<'a, 'b> {
    /// It becomes text in RFC 3339.
    SystemTime {
        time: Nanos,
        field: FieldSerializer<'a, 'b>,
    },
    Json(<&'a mut JsonSerializer<'b> as Serializer>::SerializeStruct),
}

impl SerializeStruct for StructSerializer<'_, '_> {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, key: &'static str, value: &T) -> Result<(), Error> {
        let time = match self {
            StructSerializer::Json(json) => return SerializeStruct::serialize_field(json, key, value),
            StructSerializer::SystemTime { time, .. } => time,
        };
        let nanos = match (key, serde_json::to_value(value)?.as_i64()) {
            ("secs_since_epoch", Some(seconds)) => seconds.checked_mul(SECOND),
            ("nanos_since_epoch", nanos) => nanos,
            _ => None,
        };
        let sum = nanos.and_then(|nanos| time.checked_add(nanos));
        *time = sum.ok_or_else(|| Error::custom("it is no time that an event can have"))?;
        Ok(())
    }

    fn end(self) -> Result<(), Error> {
        match self {
            StructSerializer::SystemTime { time, field } => field.serialize_str(&format_time(time)),
            StructSerializer::Json(json) => SerializeStruct::end(json),
        }
    }
}
