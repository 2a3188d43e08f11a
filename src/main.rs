fn main() -> std::process::ExitCode {
    topicdrift::main()
}
