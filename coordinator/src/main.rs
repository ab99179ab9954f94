fn main() -> std::process::ExitCode {
    evalmill::main()
}
