fn main() -> std::process::ExitCode {
    smolith_cli::main(std::env::args_os().collect()).into()
}
