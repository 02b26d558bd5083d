fn main() -> std::process::ExitCode {
    cantab::cli_main()
}
