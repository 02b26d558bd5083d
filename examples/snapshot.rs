//! Prints what a snapshot test would keep: `cargo run --example snapshot`.
//!
//! In a test, the last line is `insta::assert_snapshot!(snapshot)` instead.

fn main() -> Result<(), cantab::Error> {
    let rules = cantab::Rules::compile(include_str!("orders/orders.cep"))?;
    let snapshot = rules.snapshot(include_str!("orders/orders.jsonl"))?;
    print!("{snapshot}");
    Ok(())
}
