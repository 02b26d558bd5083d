fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Each is short for any of some features. As a feature of its own it would be public, and of no use alone.
    println!("cargo::rustc-check-cfg=cfg(connectors, nats_or_mqtt)");
    if cfg!(any(feature = "nats", feature = "mqtt", feature = "kafka")) {
        println!("cargo::rustc-cfg=connectors");
    }
    if cfg!(any(feature = "nats", feature = "mqtt")) {
        println!("cargo::rustc-cfg=nats_or_mqtt");
    }
    lalrpop::Configuration::new()
        .set_in_dir("grammar")
        .set_out_dir(std::env::var("OUT_DIR")?)
        .emit_rerun_directives(true)
        .process()
}
