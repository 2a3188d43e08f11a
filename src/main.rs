//! The `topicdrift` command.

// Each window builds and drops thousands of small tables, which the system allocator does slowly.
#[global_allocator]
static ALLOCATOR: topicdrift::Metered<mimalloc::MiMalloc> = topicdrift::Metered(mimalloc::MiMalloc);

fn main() -> std::process::ExitCode {
    topicdrift::main()
}
