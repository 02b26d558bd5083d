//! Serialises a struct or a map into [`Fields`], and refuses any other value.

use serde::ser::{Error as _, Impossible, SerializeMap, SerializeStruct};
use serde::{Serialize, Serializer};
use serde_json::Error;

use super::fields::Fields;

/// Overwrites `fields`, and says whether the value is an ordinary struct or map, well within the limits. If not, only
/// its JSON can tell what it holds or what is wrong with it.
pub fn read_fields(value: &(impl Serialize + ?Sized), fields: &mut Fields) -> bool {
    fields.clear();
    value.serialize(RecordSerializer { fields, key: None }).is_ok() && fields.has_plain_json()
}

struct RecordSerializer<'a> {
    fields: &'a mut Fields,
    /// The number of a map's last key.
    key: Option<usize>,
}

fn refuse<T>() -> Result<T, Error> {
    Err(Error::custom("it is not a struct or a map"))
}

macro_rules! refuse_all {
    ($($method:ident($($type:ty),*) -> $result:ty),* $(,)?) => {$(
        fn $method(self, $(_: $type),*) -> Result<$result, Error> {
            refuse()
        }
    )*};
}

type Refused = Impossible<(), Error>;

impl Serializer for RecordSerializer<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Refused;
    type SerializeTuple = Refused;
    type SerializeTupleStruct = Refused;
    type SerializeTupleVariant = Refused;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Refused;

    refuse_all! {
        serialize_bool(bool) -> (), serialize_char(char) -> (), serialize_str(&str) -> (), serialize_bytes(&[u8]) -> (),
        serialize_i8(i8) -> (), serialize_i16(i16) -> (), serialize_i32(i32) -> (), serialize_i64(i64) -> (),
        serialize_u8(u8) -> (), serialize_u16(u16) -> (), serialize_u32(u32) -> (), serialize_u64(u64) -> (),
        serialize_f32(f32) -> (), serialize_f64(f64) -> (),
        serialize_none() -> (), serialize_unit() -> (), serialize_unit_struct(&'static str) -> (),
        serialize_unit_variant(&'static str, u32, &'static str) -> (),
        serialize_seq(Option<usize>) -> Refused,
        serialize_tuple(usize) -> Refused,
        serialize_tuple_struct(&'static str, usize) -> Refused,
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Refused,
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Refused,
    }

    fn serialize_newtype_variant<T: ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: &T,
    ) -> Result<(), Error> {
        refuse()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Self, Error> {
        // serde_json passes its `RawValue` as a struct with such a name.
        if name.starts_with('$') { refuse() } else { Ok(self) }
    }
}

impl SerializeStruct for RecordSerializer<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, key: &'static str, value: &T) -> Result<(), Error> {
        let key = self.fields.add_key(key);
        self.fields.add_value(key, value)
    }

    fn end(self) -> Result<(), Error> {
        Ok(())
    }
}

impl SerializeMap for RecordSerializer<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.key = self.fields.add_map_key(key)?;
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.fields.add_value(self.key, value)
    }

    fn end(self) -> Result<(), Error> {
        Ok(())
    }
}
