fn main() -> std::process::ExitCode {
    jobwick::cli::main()
}
