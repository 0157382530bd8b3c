//! Rows whose baseline is a CUDA program, which `nvcc` builds at run time.

use std::cell::RefCell;
use std::fs;
use std::process::Command;
use std::rc::Rc;

use anyhow::{Result, ensure};
use clutch_client::Info;
use clutch_client::sys::*;

use crate::case::Case;
use crate::fixture::Fixture;
use crate::process::{Peer, require_installed};
use crate::protocol::require_feature;

const NVIDIA_VENDOR_ID: cl_uint = 0x10DE;

pub type Trial = Box<dyn FnMut() -> Result<f64>>;

/// A program built on `cuda.cuh`. One process serves all its rows, since building takes seconds.
pub struct CudaProgram {
    source: &'static str,
    options: Vec<String>,
    peer: RefCell<Option<Peer>>,
}

impl CudaProgram {
    pub fn new(source: &'static str, options: impl IntoIterator<Item: Into<String>>) -> Rc<Self> {
        let options = options.into_iter().map(Into::into).collect();
        Rc::new(Self { source, options, peer: None.into() })
    }

    /// A case that compares this program's time for `request` with the trial on Clutch.
    pub fn create_comparison_case(
        self: &Rc<Self>,
        name: impl Into<String>,
        ratio: f64,
        request: impl Fn(&Fixture) -> Result<Vec<u32>> + 'static,
        prepare_clutch_trial: impl Fn(&'static Fixture) -> Result<Trial> + 'static,
    ) -> Case {
        let cuda = Rc::clone(self);
        Case::timed(name, ratio, move |fixture| {
            require_nvidia(fixture)?;
            if fixture.device.platform()?.is_clutch()? {
                return prepare_clutch_trial(fixture);
            }
            let (cuda, request) = (Rc::clone(&cuda), request(fixture)?);
            let trial = move || cuda.send_request(fixture, &request);
            trial()?;
            Ok(Box::new(trial))
        })
    }

    fn send_request(&self, fixture: &Fixture, request: &[u32]) -> Result<f64> {
        let mut peer = self.peer.borrow_mut();
        let peer = match &mut *peer {
            Some(peer) => peer,
            none => none.insert(self.build_and_spawn(fixture)?),
        };
        Ok(peer.send_request(&request)?)
    }

    fn build_and_spawn(&self, fixture: &Fixture) -> Result<Peer> {
        let directory = tempfile::tempdir()?;
        let [header, source, program] =
            ["cuda.cuh", "peer.cu", "peer"].map(|name| directory.path().join(name));
        fs::write(header, include_str!("cuda.cuh"))?;
        fs::write(&source, self.source)?;
        let mut nvcc = Command::new("nvcc");
        nvcc.args(["-O2", "-arch=native"]).args(&self.options).arg("-o").args([&program, &source]);
        let build_output = require_installed("nvcc", nvcc.output())?;
        ensure!(
            build_output.status.success(),
            "nvcc failed: {}",
            String::from_utf8_lossy(&build_output.stderr)
        );
        let mut command = Command::new(program);
        command.arg(&fixture.config.device);
        Ok(Peer::spawn(command, None)?)
    }
}

pub fn require_nvidia(fixture: &Fixture) -> Result<()> {
    Ok(require_feature(
        fixture.device.get_info::<cl_uint>(CL_DEVICE_VENDOR_ID)? == NVIDIA_VENDOR_ID,
        "an NVIDIA GPU",
    )?)
}
