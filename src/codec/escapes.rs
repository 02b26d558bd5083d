//! The backslash escapes of the formats that are not JSON. One that a format does not have stays as it is written,
//! since writers often leave the backslashes of Windows paths alone.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Escapes {
    Logfmt,
    Cef,
    Zeek,
}

impl Escapes {
    /// Appends what `text` stands for.
    pub fn unescape(self, text: &str, out: &mut String) {
        // `\xc3\xa9` is one letter, so this works in bytes.
        let mut bytes = Vec::with_capacity(text.len());
        let mut rest = text;
        while let Some((before, escape)) = rest.split_once('\\') {
            bytes.extend_from_slice(before.as_bytes());
            rest = &escape[self.unescape_one(escape, &mut bytes)..];
        }
        bytes.extend_from_slice(rest.as_bytes());
        *out += &String::from_utf8_lossy(&bytes);
    }

    /// `escape` follows a backslash. Says how much of it was taken.
    fn unescape_one(self, escape: &str, out: &mut Vec<u8>) -> usize {
        use Escapes::{Cef, Logfmt, Zeek};
        let hexadecimal = |digits: usize| u32::from_str_radix(escape.get(1..=digits)?, 16).ok();
        let (byte, length) = match (self, escape.bytes().next()) {
            (_, Some(same @ b'\\')) | (Logfmt, Some(same @ b'"')) | (Cef, Some(same @ (b'=' | b'|'))) => (same, 1),
            (Logfmt | Cef, Some(b'n')) => (b'\n', 1),
            (Logfmt | Cef, Some(b'r')) => (b'\r', 1),
            (Logfmt, Some(b't')) => (b'\t', 1),
            (Logfmt | Zeek, Some(b'x')) if let Some(byte) = hexadecimal(2) => (byte as u8, 3),
            (Logfmt, Some(mark @ (b'u' | b'U')))
                if let digits = (if mark == b'u' { 4 } else { 8 })
                    && let Some(letter) = hexadecimal(digits).and_then(char::from_u32) =>
            {
                out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
                return 1 + digits;
            }
            _ => (b'\\', 0),
        };
        out.push(byte);
        length
    }
}
