fn main() -> Result<(), Box<dyn std::error::Error>> {
    // `connectors` is short for either feature. As a feature of its own it would be public, and of no use alone.
    println!("cargo::rustc-check-cfg=cfg(connectors)");
    if cfg!(any(feature = "nats", feature = "mqtt")) {
        println!("cargo::rustc-cfg=connectors");
    }
    lalrpop::Configuration::new()
        .set_in_dir("grammar")
        .set_out_dir(std::env::var("OUT_DIR")?)
        .emit_rerun_directives(true)
        .process()
}
