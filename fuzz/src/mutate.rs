//! Mutates stored records. Most of libFuzzer's own mutations leave one that does not decode, and so test little.

use fastrand::Rng;

/// As postcard writes them: the largest `u32`, `i64` and `u64`, of which the last is also the smallest `i64`.
const EXTREMES: [&[u8]; 3] =
    [b"\xff\xff\xff\xff\x0f", b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01", b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"];

/// Mostly changes a few numbers, and leaves the text and the structure. Gives the new size of the input in `buffer`.
pub fn mutate_numbers(buffer: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut random = Rng::with_seed(seed.into());
    let mut input = buffer[..size].to_vec();
    if random.u8(..4) == 0 || size == 0 {
        return libfuzzer_sys::fuzzer_mutate(buffer, size, max_size);
    }
    for _ in 0..random.u8(1..=3) {
        let is_no_text = |byte: u8| !byte.is_ascii_graphic() && !b" \n".contains(&byte);
        let Some(start) = (0..50).map(|_| random.usize(..input.len())).find(|at| is_no_text(input[*at])) else { break };
        // Each byte of a number but the last has its top bit set.
        let end = (start..input.len()).find(|at| input[*at] < 0x80).unwrap_or(start);
        let small = [random.u8(..8)];
        let number = if random.u8(..5) == 0 { EXTREMES[random.usize(..EXTREMES.len())] } else { &small };
        input.splice(start..=end, number.iter().copied());
    }
    input.truncate(max_size);
    buffer[..input.len()].copy_from_slice(&input);
    input.len()
}
