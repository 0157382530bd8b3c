fn main() -> std::process::ExitCode {
    clutch_bench::main()
}
