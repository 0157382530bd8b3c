//! clpeak's transfer bandwidths, from a child process that inherits the worker's platform.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use crate::case::{Case, Row};
use crate::process::{ChildGuard, require_installed};

/// clpeak verifies no data; the transfer rows verify the same calls.
pub fn create_case() -> Case {
    const GIGABYTE: usize = 1_000_000_000;
    let rows = [("clpeak write", 3.0), ("clpeak read", 2.0)];
    let rows = rows.map(|(name, ratio)| Row::speedup(name, ratio).with_byte_count(GIGABYTE));
    Case::new(rows, |fixture| {
        Ok(|| {
            let mut command = Command::new("clpeak");
            let device = fixture.device_index.to_string();
            command.args(["--transfer-bandwidth", "-p", "0", "-d", &device]);
            command.stdin(Stdio::null()).stdout(Stdio::piped());
            let mut clpeak = require_installed("clpeak", ChildGuard::spawn(command))?;
            let mut output =
                BufReader::new(clpeak.0.stdout.take().context("clpeak has no stdout pipe")?);
            // These two are printed first. Dropping `clpeak` kills it before its slower tests.
            let write = parse_bandwidth(&mut output, "enqueueWriteBuffer")?;
            let read = parse_bandwidth(&mut output, "enqueueReadBuffer")?;
            Ok([1.0 / write, 1.0 / read])
        })
    })
    .with_single_run()
}

/// Reads up to the line `label : value`, and returns the value.
fn parse_bandwidth(output: &mut impl BufRead, label: &str) -> Result<f64> {
    for line in output.lines() {
        if let Some((name, value)) = line?.split_once(':')
            && name.trim() == label
        {
            return value
                .trim()
                .parse()
                .with_context(|| format!("invalid clpeak bandwidth {value:?}"));
        }
    }
    bail!("clpeak printed no {label} bandwidth")
}
