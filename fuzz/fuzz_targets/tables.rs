#![no_main]

use cantab::fuzzing::tables;

libfuzzer_sys::fuzz_target!(init: cantab_fuzz::seed("tables", tables::seeds), |input: &[u8]| tables::run(input));
