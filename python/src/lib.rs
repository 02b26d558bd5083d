//! `cantab._native`, which the Python modules beside it wrap. It uses only the public interface of `cantab`.

mod arrow;
mod engine;
mod errors;
mod frame;
mod objects;
mod rules;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::{engine::Engine, frame::Frame, objects::key_text, rules::Replay, rules::Rules};
}
