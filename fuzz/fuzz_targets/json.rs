#![no_main]

use cantab::fuzzing::json;

libfuzzer_sys::fuzz_target!(init: cantab_fuzz::seed("json", json::seeds), |input: &[u8]| json::run(input));
