//! Child processes that reply in JSON lines and are killed when their parent exits.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::protocol::{MeasurementError, Reply, require_feature};

/// A command that runs this program with its own arguments, followed by `extra_arguments`.
pub fn create_self_command(extra_arguments: &[&str]) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).args(extra_arguments);
    Ok(command)
}

/// Reports the case as unsupported if `program` is not installed.
pub fn require_installed<T>(program: &str, spawn_result: io::Result<T>) -> anyhow::Result<T> {
    require_feature(
        !spawn_result.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound),
        program,
    )?;
    Ok(spawn_result?)
}

/// A child that is killed when this is dropped, or when this process exits.
pub struct ChildGuard(pub Child);

impl ChildGuard {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let set_parent_death_signal = || {
            // SAFETY: this option takes a signal number and no pointer.
            match unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) } {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            }
        };
        // SAFETY: `prctl` is a plain system call, which is safe between fork and exec.
        unsafe { command.pre_exec(set_parent_death_signal) };
        command.spawn().map(Self)
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        // These calls fail only if the child has already been reaped.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A child whose standard input is a two-way socket, so a driver's output cannot corrupt replies.
pub struct Peer {
    child: ChildGuard,
    socket: BufReader<UnixStream>,
}

impl Peer {
    pub fn spawn(mut command: Command, timeout: Option<Duration>) -> io::Result<Self> {
        let (parent_socket, child_socket) = UnixStream::pair()?;
        parent_socket.set_read_timeout(timeout)?;
        command.stdin(OwnedFd::from(child_socket)).stdout(io::stderr());
        Ok(Self { child: ChildGuard::spawn(command)?, socket: BufReader::new(parent_socket) })
    }

    pub fn send(&mut self, request: &impl Serialize) {
        // If the child has exited, `receive` sees the end of the stream and reports its status.
        let _ = write_line(self.socket.get_mut(), request);
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Reply<T> {
        let mut line = String::new();
        match self.socket.read_line(&mut line) {
            Ok(1..) => serde_json::from_str(&line).map_err(anyhow::Error::from)?,
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(MeasurementError::TimedOut),
            _ => {
                let status = self.child.0.wait().map_err(anyhow::Error::from)?;
                Err(MeasurementError::Failed(format!("the process terminated ({status})")))
            }
        }
    }

    pub fn send_request<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> Reply<T> {
        self.send(request);
        self.receive()
    }
}

pub fn write_line(socket: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query_script(script: &str, timeout: Duration) -> Reply<u32> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        Peer::spawn(command, Some(timeout)).unwrap().send_request(&7)
    }

    #[test]
    fn reply_exit_and_timeout_are_distinguished() {
        let (long_timeout, short_timeout) = (Duration::from_secs(60), Duration::from_millis(10));
        assert_eq!(query_script(r#"read n; echo "{\"Ok\": $n}" >&0"#, long_timeout), Ok(7));
        let exit_error = MeasurementError::Failed("the process terminated (exit status: 3)".into());
        assert_eq!(query_script("exit 3", long_timeout), Err(exit_error));
        assert_eq!(query_script("exec sleep 60", short_timeout), Err(MeasurementError::TimedOut));
    }
}
