//! Tests of the `cantab` binary, a module a topic.

mod check;
mod manual;
