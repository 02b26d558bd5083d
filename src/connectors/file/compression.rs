//! Unpacks a file or a pipe that is compressed, whatever its name.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::bufread::GzDecoder;
use liblzma::stream::{CONCATENATED, Stream};

use crate::pipeline::Content;

/// The most that a decoder may ask for. It covers `xz -9` and `zstd --ultra -22`.
const MAX_MEMORY_BITS: u32 = 28;

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

/// How each starts. `?` is any byte. `pzstd` starts with a frame that decoders skip, and an empty bzip2 has no block.
const SIGNATURES: [(&[u8], Compression); 6] = [
    (b"\x1f\x8b", Compression::Gzip),
    (b"\x28\xb5\x2f\xfd", Compression::Zstd),
    (b"\x50\x2a\x4d\x18", Compression::Zstd),
    (b"\xfd7zXZ\0", Compression::Xz),
    (b"BZh?1AY&SY", Compression::Bzip2),
    (b"BZh?\x17\x72\x45\x38", Compression::Bzip2),
];

/// The content of `source`, whether or not it is compressed.
pub fn decompressed(mut source: impl Read + Send + 'static) -> io::Result<Content<'static>> {
    let mut start = Vec::new();
    let compression = read_signature(&mut source, &mut start)?;
    let whole = Cursor::new(start).chain(source);
    let bytes: Box<dyn Read + Send> = match compression {
        None => Box::new(whole),
        Some(Compression::Gzip) => Box::new(gunzip(BufReader::new(whole))),
        Some(Compression::Zstd) => {
            let mut decoder = zstd::Decoder::new(whole)?;
            decoder.window_log_max(MAX_MEMORY_BITS)?;
            Box::new(decoder)
        }
        Some(Compression::Xz) => {
            let stream = Stream::new_stream_decoder(1 << MAX_MEMORY_BITS, CONCATENATED)?;
            Box::new(liblzma::read::XzDecoder::new_stream(whole, stream))
        }
        Some(Compression::Bzip2) => Box::new(bzip2::read::MultiBzDecoder::new(whole)),
    };
    Ok(Content { bytes, is_compressed: compression.is_some() })
}

/// Reads into `start` no more than it has to, since a pipe's writer may pause at any point.
fn read_signature(source: &mut impl Read, start: &mut Vec<u8>) -> io::Result<Option<Compression>> {
    while source.take(1).read_to_end(start)? > 0 {
        let agrees =
            |signature: &[u8]| signature.iter().zip(&*start).all(|(known, byte)| known == byte || *known == b'?');
        match SIGNATURES.iter().find(|(signature, _)| agrees(signature)) {
            Some((signature, compression)) if signature.len() == start.len() => return Ok(Some(*compression)),
            Some(_) => {}
            None => break,
        }
    }
    Ok(None)
}

/// Reads one gzip member after another. Unlike flate2's own reader, it allows zeros after them, as `gzip` does.
pub fn gunzip<R: BufRead>(source: R) -> impl Read + use<R> {
    GzipMembers(Some(GzDecoder::new(source)))
}

struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let length = member.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let has_more = skip_padding(member.get_mut())?;
            self.0 = self.0.take().filter(|_| has_more).map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}

/// Says whether anything follows it.
fn skip_padding(source: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let bytes = source.fill_buf()?;
        let padding = bytes.iter().take_while(|byte| **byte == 0 || byte.is_ascii_whitespace()).count();
        if padding == 0 {
            return Ok(!bytes.is_empty());
        }
        source.consume(padding);
    }
}
