//! Runs a program as a child, for commands that must continue after it exits.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int};

static CHILD_PID: AtomicI32 = AtomicI32::new(0);

/// Returns the program's exit status, or 128 plus its signal as a shell does.
pub fn supervise_child(command: &mut Command) -> io::Result<ExitCode> {
    let mut child = command.spawn()?;
    CHILD_PID.store(child.id() as i32, Relaxed);
    let (terminal_signals, forwarded_signals) =
        ([SIGINT, SIGQUIT], [SIGHUP, SIGTERM, SIGUSR1, SIGUSR2]);
    // A terminal sends its signals to the child as well.
    set_signal_handler(&terminal_signals, libc::SIG_IGN);
    set_signal_handler(&forwarded_signals, forward_signal as *const () as libc::sighandler_t);
    let status = child.wait();
    set_signal_handler(&terminal_signals, libc::SIG_DFL);
    set_signal_handler(&forwarded_signals, libc::SIG_DFL);

    let status = status?;
    let code = status.code().unwrap_or_else(|| {
        eprintln!("clutch: the program terminated with {status}");
        128 + status.signal().unwrap_or(0)
    });
    Ok(ExitCode::from(code as u8))
}

fn set_signal_handler(signals: &[c_int], handler: libc::sighandler_t) {
    for &signal in signals {
        // SAFETY: the only handler function passed here is `forward_signal`, which is
        // async-signal-safe.
        unsafe { libc::signal(signal, handler) };
    }
}

extern "C" fn forward_signal(signal: c_int) {
    // SAFETY: takes no pointer.
    unsafe { libc::kill(CHILD_PID.load(Relaxed), signal) };
}
