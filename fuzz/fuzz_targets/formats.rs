#![no_main]

use cantab::fuzzing::formats;

libfuzzer_sys::fuzz_target!(init: cantab_fuzz::write("formats", "sample", formats::seeds()), |input: &[u8]| formats::run(input));
