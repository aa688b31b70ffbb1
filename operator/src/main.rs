//! The operator binary.

fn main() -> std::process::ExitCode {
    platform_mesh_operator::run(std::env::args_os())
}
