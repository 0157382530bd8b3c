//! A child process whose output arrives line by line, and which cannot outlive its owner.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// The interval between exit checks while the process prints nothing.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub enum Event {
    Line(String),
    Exit(ExitStatus),
    Deadline,
}

pub struct Process {
    child: Child,
    lines: Receiver<String>,
}

impl Process {
    /// Starts `command` with its standard output and error joined.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        // A separate process group allows killing a hung test with its children. It does not
        // receive Ctrl-C, so `PR_SET_PDEATHSIG` kills it when the runner exits.
        command.process_group(0);
        // SAFETY: `prctl` is a bare system call, so it may run between `fork` and `exec`.
        unsafe {
            command.pre_exec(|| match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            });
        }
        let child = command.spawn()?;
        let (sender, lines) = mpsc::sync_channel(1024);
        thread::spawn(move || {
            (BufReader::new(reader).split(b'\n').map_while(Result::ok))
                .try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Ok(Self { child, lines })
    }

    /// The next line or, after the last, the exit status; unless `deadline` comes first.
    pub fn wait_for_event(&mut self, deadline: Instant) -> io::Result<Event> {
        while Instant::now() < deadline {
            let receive_error = match self.lines.recv_timeout(POLL_INTERVAL) {
                Ok(line) => return Ok(Event::Line(line)),
                Err(receive_error) => receive_error,
            };
            match (receive_error, self.child.try_wait()?) {
                (RecvTimeoutError::Disconnected, Some(status)) => return Ok(Event::Exit(status)),
                (RecvTimeoutError::Disconnected, None) => thread::sleep(POLL_INTERVAL / 50),
                // An orphaned descendant holds the pipe open.
                (RecvTimeoutError::Timeout, Some(_)) => self.kill_group(),
                (RecvTimeoutError::Timeout, None) => {}
            }
        }
        Ok(Event::Deadline)
    }

    fn kill_group(&self) {
        // SAFETY: `killpg` takes no pointer, and `spawn` created the group.
        unsafe { libc::killpg(self.child.id().cast_signed(), libc::SIGKILL) };
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.kill_group();
            let _ = self.child.wait();
        }
    }
}
