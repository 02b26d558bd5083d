//! Searches sixteen bytes at a time. A result is a mask with one bit for each byte, the first byte lowest.

use wide::u8x16;

pub const LANES: usize = 16;

#[derive(Clone, Copy)]
pub struct Block(u8x16);

impl Block {
    /// Past the end of `bytes` it holds line feeds, at which every scan stops.
    #[inline(always)]
    pub fn at(bytes: &[u8], at: usize) -> Block {
        match bytes.get(at..at + LANES).and_then(|block| block.try_into().ok()) {
            Some(block) => Block(u8x16::from_array(block)),
            None => Block::near_end(bytes, at),
        }
    }

    /// A record that is scanned by itself comes here once, so its last block is shifted into place and not copied.
    #[cold]
    fn near_end(bytes: &[u8], at: usize) -> Block {
        const FEEDS: u128 = u128::from_le_bytes([b'\n'; LANES]);
        let block = match (bytes.last_chunk::<LANES>(), bytes.len().saturating_sub(at)) {
            (Some(last), left @ 1..LANES) => {
                (u128::from_le_bytes(*last) >> (8 * (LANES - left)) | FEEDS << (8 * left)).to_le_bytes()
            }
            (_, 0) => [b'\n'; LANES],
            _ => std::array::from_fn(|lane| byte_at(bytes, at + lane)),
        };
        Block(u8x16::from_array(block))
    }

    #[inline(always)]
    pub fn same_as(self, other: Block) -> u32 {
        self.0.simd_eq(other.0).to_bitmask()
    }

    #[inline(always)]
    pub fn any_of<const N: usize>(self, wanted: [u8; N]) -> u32 {
        wanted.iter().fold(u8x16::splat(0), |found, byte| found | self.0.simd_eq(u8x16::splat(*byte))).to_bitmask()
    }

    /// Quotes, backslashes and control characters.
    #[inline(always)]
    pub fn string_stops(self) -> u32 {
        let control = self.0.min(u8x16::splat(0x1f)).simd_eq(self.0);
        (control | self.0.simd_eq(u8x16::splat(b'"')) | self.0.simd_eq(u8x16::splat(b'\\'))).to_bitmask()
    }

    /// The number that its first `length` bytes spell. They are digits, and there is at least one.
    #[inline(always)]
    pub fn integer(self, length: usize) -> i64 {
        let digits =
            (u128::from_le_bytes(self.0.to_array()) & u128::from_le_bytes([0x0f; LANES])) << (8 * (LANES - length));
        eight_digits(digits as u64) * 100_000_000 + eight_digits((digits >> 64) as u64)
    }

    #[inline(always)]
    pub fn non_digits(self) -> u32 {
        let value = self.0 - u8x16::splat(b'0');
        value.min(u8x16::splat(9)).simd_eq(value).to_bitmask() ^ 0xffff
    }
}

/// Four blocks in a row.
#[derive(Clone, Copy)]
pub struct Blocks([Block; 4]);

impl Blocks {
    pub const WIDTH: usize = 4 * LANES;

    #[inline(always)]
    pub fn at(bytes: &[u8], at: usize) -> Blocks {
        match bytes.get(at..).and_then(<[u8]>::first_chunk::<{ Blocks::WIDTH }>) {
            Some(window) => Blocks(std::array::from_fn(|block| Block::at(window, block * LANES))),
            None => Blocks(std::array::from_fn(|block| match at + block * LANES {
                start if start < bytes.len() => Block::at(bytes, start),
                _ => Block(u8x16::splat(b'\n')),
            })),
        }
    }

    #[inline(always)]
    pub fn equal_to(self, byte: u8) -> u64 {
        self.any_of([byte])
    }

    #[inline(always)]
    pub fn any_of<const N: usize>(self, wanted: [u8; N]) -> u64 {
        let mask = |block: usize| u64::from(self.0[block].any_of(wanted)) << (block * LANES);
        mask(0) | mask(1) | mask(2) | mask(3)
    }
}

/// A line feed past the end, as in a [`Block`].
#[inline(always)]
pub fn byte_at(bytes: &[u8], at: usize) -> u8 {
    bytes.get(at).copied().unwrap_or(b'\n')
}

/// The first position from `at` on that `stops` marks. It must mark line feeds.
#[inline(always)]
pub fn find(bytes: &[u8], mut at: usize, stops: impl Fn(Block) -> u32) -> usize {
    loop {
        match stops(Block::at(bytes, at)) {
            0 => at += LANES,
            mask => return at + mask.trailing_zeros() as usize,
        }
    }
}

/// The position of each of the `wanted` bytes. Where they are close together this is faster than [`find`], whose next
/// block depends on its last result. Line feeds are also found past the end.
#[inline(always)]
pub fn positions<const N: usize>(bytes: &[u8], wanted: [u8; N]) -> impl Iterator<Item = usize> {
    let mut base = 0;
    let mut mask = Blocks::at(bytes, 0).any_of(wanted);
    std::iter::from_fn(
        #[inline(always)]
        move || {
            while mask == 0 {
                base += Blocks::WIDTH;
                if base >= bytes.len() {
                    return None;
                }
                mask = Blocks::at(bytes, base).any_of(wanted);
            }
            let at = base + mask.trailing_zeros() as usize;
            mask &= mask - 1;
            Some(at)
        },
    )
}

/// The number that eight digits spell. Each byte is from 0 to 9, and the lowest is the first digit.
#[inline(always)]
fn eight_digits(word: u64) -> i64 {
    let pairs = (word * 10 + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    ((fours & 0xffff) * 10_000 + (fours >> 32)) as i64
}

/// A whole number of up to 18 digits with no leading zero, eight digits at a time.
#[inline(always)]
pub fn small_integer(text: &[u8]) -> Option<i64> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if digits.is_empty() || digits.len() > 18 || (digits[0] == b'0' && text.len() > 1) {
        return None;
    }
    let (words, rest) = digits.as_chunks::<8>();
    let mut value = 0;
    for word in words {
        let word = u64::from_le_bytes(*word) ^ 0x3030_3030_3030_3030;
        if (word | word.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 != 0 {
            return None;
        }
        value = value * 100_000_000 + eight_digits(word);
    }
    for byte in rest {
        if !byte.is_ascii_digit() {
            return None;
        }
        value = value * 10 + i64::from(byte - b'0');
    }
    Some(if digits.len() < text.len() { -value } else { value })
}
