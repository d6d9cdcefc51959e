fn main() -> std::process::ExitCode {
    bumper::main()
}
