fn main() -> std::process::ExitCode {
    fleet_metrics::cli::main()
}
