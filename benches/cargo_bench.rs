//! `cargo bench`. Cargo puts no `libclutch.so` beside a bench target, so this builds the driver
//! and `clutch-bench` as ordinary release targets, and runs the latter.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

fn main() -> std::io::Result<()> {
    let create_cargo_command = |subcommand| {
        let mut command = Command::new(env!("CARGO"));
        command.args([subcommand, "--release", "--package", "clutch-bench"]);
        command
    };
    if !create_cargo_command("build").args(["--package", "clutch-cl"]).status()?.success() {
        return Err(std::io::Error::other("cannot build the driver and the benchmark"));
    }
    let arguments = env::args_os().skip(1).filter(|argument| argument != "--bench");
    Err(create_cargo_command("run").arg("--").args(arguments).exec())
}
