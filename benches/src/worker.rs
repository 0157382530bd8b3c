//! A worker process, which runs cases on the only platform that is visible to it.

use std::io::{self, BufRead};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clutch_client::sys::CL_DRIVER_VERSION;
use clutch_client::{Device, Info};
use serde_json::{Value, json};

use crate::case::{Case, Trial};
use crate::fixture::Fixture;
use crate::process::write_line;
use crate::protocol::{DeviceInfo, MeasurementError, Request, TimeSlice};
use crate::{cases, workload};

/// A trial this long is kept even during warm-up, because a GPU context switch is negligible in it.
const MIN_DURATION_WITHOUT_WARM_UP: Duration = Duration::from_millis(50);

pub fn serve_requests() -> Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut worker = Worker {
        cases: cases::create_groups().into_iter().flat_map(|group| group.cases).collect(),
        fixture: None,
        trial: None,
    };
    for line in io::stdin().lock().lines() {
        let reply = worker.handle_request(serde_json::from_str(&line?)?);
        write_line(&mut socket, &reply.map_err(MeasurementError::from))?;
    }
    Ok(())
}

struct Worker {
    cases: Vec<Case>,
    fixture: Option<&'static Fixture>,
    trial: Option<Trial>,
}

impl Worker {
    fn handle_request(&mut self, request: Request) -> Result<Value> {
        let fixture = self.fixture.context("no device is open");
        Ok(match request {
            Request::ListDevices => {
                json!(
                    Device::list_all()?
                        .into_iter()
                        .map(query_device_info)
                        .collect::<Result<Vec<_>>>()?
                )
            }
            Request::Open(config) => {
                // The fixture is used until the process exits.
                let fixture = self.fixture.insert(Box::leak(Box::new(Fixture::open(config)?)));
                json!(query_device_info(fixture.device)?)
            }
            Request::Calibrate => json!(workload::calibrate(fixture?)?),
            Request::Prepare(name) => {
                // Frees the previous case's memory before the next case allocates.
                self.trial = None;
                let case = self.cases.iter().find(|case| case.name() == name);
                let case = case.with_context(|| format!("no case is named {name:?}"))?;
                self.trial = Some(case.prepare(fixture?)?);
                Value::Null
            }
            Request::Measure(time_slice) => {
                json!(collect_samples(
                    self.trial.as_mut().context("no case is prepared")?,
                    time_slice
                )?)
            }
        })
    }
}

fn query_device_info(device: Device) -> Result<DeviceInfo> {
    let platform = device.platform()?;
    Ok(DeviceInfo {
        platform: platform.name()?,
        name: device.name()?,
        driver: device.get_info_string(CL_DRIVER_VERSION)?,
        is_gpu: device.is_gpu()?,
        is_clutch: platform.is_clutch()?,
    })
}

fn collect_samples(trial: &mut Trial, time_slice: TimeSlice) -> Result<Vec<Vec<f64>>> {
    let start = Instant::now();
    let mut samples = Vec::new();
    while samples.is_empty() || start.elapsed() < time_slice.warm_up_duration + time_slice.duration
    {
        let trial_start = start.elapsed();
        let sample = trial()?;
        if trial_start >= time_slice.warm_up_duration
            || start.elapsed() - trial_start >= MIN_DURATION_WITHOUT_WARM_UP
        {
            samples.push(sample);
        }
    }
    Ok(samples)
}
