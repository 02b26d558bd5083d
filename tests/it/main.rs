//! Tests of the `cantab` binary, a module a topic.

mod check;
mod corpus;
mod manual;
