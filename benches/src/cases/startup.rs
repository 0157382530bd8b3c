//! The time and the device memory that a new process takes to get its first result.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::cuda::require_nvidia;
use crate::case::{Case, MIB, PARITY_RATIO, Row, Target};
use crate::fixture::{Fixture, SOURCE, generate_unique_name, measure_seconds};
use crate::process::{ChildGuard, Peer, create_self_command, require_installed};
use crate::protocol::{Calibration, DeviceInfo, Request, WorkerConfig};
use crate::workload::Workload;

pub fn create_cases() -> Vec<Case> {
    let warm_row = Row::speedup("start a process, get a first result, exit", PARITY_RATIO);
    let cold_row =
        Row::new("start a process, build a new program, run, exit", Target::ExtraSeconds(0.12));
    vec![
        create_startup_case(warm_row, &[]),
        create_startup_case(cold_row, &["--cold-start"]),
        create_device_memory_case(),
    ]
}

fn create_startup_case(row: Row, extra_arguments: &'static [&str]) -> Case {
    Case::new([row], move |fixture| {
        Ok(move || {
            let mut command = create_self_command(&["--first-result", &fixture.config.device])?;
            command.args(extra_arguments);
            let seconds = measure_seconds(|| {
                let status = ChildGuard::spawn(command)?.0.wait()?;
                ensure!(status.success(), "the process terminated ({status})");
                Ok(())
            })?;
            Ok([seconds])
        })
    })
}

/// The body of the process that `create_startup_case` times. If `is_cold`, no cache has its program.
pub fn compute_first_result(device: &str, is_cold: bool) -> Result<()> {
    let config = WorkerConfig { device: device.into(), ..WorkerConfig::default() };
    let fixture = if is_cold {
        let source = format!("{SOURCE}\nkernel void {}() {{}}", generate_unique_name()?);
        Fixture::open_with_source(config, &source)?
    } else {
        Fixture::open(config)?
    };
    let mut workload = Workload::minimal(&fixture)?;
    workload.launch(fixture.queue.enqueue())?;
    workload.verify(&fixture.queue)
}

/// The memory that one more worker adds to the GPU's total. In a container, `nvidia-smi` cannot
/// attribute memory to a process.
fn create_device_memory_case() -> Case {
    let target = Target::ExtraBytes((64 * MIB) as f64);
    Case::new([Row::new("device memory of a process that has run a kernel", target)], |fixture| {
        require_nvidia(fixture)?;
        Ok(|| {
            let initial_bytes = query_used_device_bytes()?;
            let mut worker = Peer::spawn(create_self_command(&[])?, None)?;
            worker.send_request::<DeviceInfo>(&Request::Open(fixture.config.clone()))?;
            worker.send_request::<Calibration>(&Request::Calibrate)?;
            Ok([query_used_device_bytes()? - initial_bytes])
        })
    })
    .with_large_size(true)
}

/// The sum over all of NVIDIA's GPUs.
fn query_used_device_bytes() -> Result<f64> {
    let mut command = Command::new("nvidia-smi");
    command.args(["--query-gpu=memory.used", "--format=csv,noheader,nounits"]);
    let output = require_installed("nvidia-smi", command.output())?;
    let text = String::from_utf8_lossy(&output.stdout);
    ensure!(output.status.success(), "nvidia-smi terminated ({}): {text}", output.status);
    let mebibytes: Result<f64, _> = text.split_whitespace().map(str::parse::<f64>).sum();
    Ok(mebibytes.with_context(|| format!("invalid memory.used {text:?}"))? * MIB as f64)
}
