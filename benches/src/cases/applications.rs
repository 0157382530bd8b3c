//! The application suite. `benches/applications` runs each workload, in a child process that
//! inherits the worker's platform.

use std::fs;
use std::process::Command;

use anyhow::Result;
use clutch_client::Info;
use clutch_client::sys::CL_DRIVER_VERSION;
use serde_json::json;
use tempfile::TempDir;

use super::cuda::require_nvidia;
use crate::case::Case;
use crate::fixture::Fixture;
use crate::process::{Peer, require_installed};

macro_rules! embed_scripts {
    ($($path:literal),+ $(,)?) => {
        &[$(($path, include_str!(concat!("../../applications/", $path)))),+]
    };
}

/// The path and the text of each file, so that the executable needs no checkout.
const SCRIPTS: &[(&str, &str)] = embed_scripts![
    "external.py",
    "harness.py",
    "images.py",
    "main.py",
    "opencl.py",
    "side.py",
    "programs/__init__.py",
    "programs/clblast.py",
    "programs/clfft.py",
    "programs/darktable.py",
    "programs/ffmpeg.py",
    "programs/gromacs.py",
    "programs/hashcat.py",
    "programs/lightgbm.py",
    "programs/opencv.py",
    "programs/openmm.py",
    "programs/pyopencl.py",
    "programs/tinygrad.py",
];

/// The target ratios of a workload's small and large size.
type TargetRatios = [f64; 2];

const NO_LOSS: TargetRatios = [1.0, 1.0];
/// At the large size, long kernels take the whole time.
const KERNEL_BOUND: TargetRatios = [1.0, 0.98];

/// The program, the description of the workload, its name in the program's module, and its targets.
type SuiteEntry = (&'static str, &'static str, &'static str, TargetRatios);

/// Removing an entry would change the geometric mean, so entries are only ever added.
const SUITE: [SuiteEntry; 20] = [
    ("OpenMM", "step in implicit solvent", "implicit_solvent", NO_LOSS),
    ("OpenMM", "step with PME", "pme", NO_LOSS),
    ("GROMACS", "step with PME", "pme", NO_LOSS),
    ("GROMACS", "step with reaction field", "reaction_field", NO_LOSS),
    ("LightGBM", "training", "training", NO_LOSS),
    ("tinygrad", "CNN training step", "training", NO_LOSS),
    ("tinygrad", "transformer inference", "inference", NO_LOSS),
    ("hashcat", "MD5 with a mask", "mask", KERNEL_BOUND),
    ("hashcat", "PBKDF2 with a word list", "word_list", KERNEL_BOUND),
    ("darktable", "export of a raw photo", "export", NO_LOSS),
    ("FFmpeg", "5 video filters", "filters", NO_LOSS),
    ("CLBlast", "matrix products", "matrix_product", KERNEL_BOUND),
    ("CLBlast", "conjugate gradient", "conjugate_gradient", NO_LOSS),
    ("clFFT", "2D transforms", "transforms", NO_LOSS),
    ("PyOpenCL", "steps with temporaries", "array_loop", [1.5, 3.0]),
    ("PyOpenCL", "upload + 2 steps + download", "round_trip", [1.0, 2.0]),
    ("PyOpenCL", "sort + unique", "sort", NO_LOSS),
    ("OpenCV", "upload + 4 filters + download", "filters", [2.0, 2.0]),
    ("OpenCV", "dense optical flow", "optical_flow", NO_LOSS),
    ("OpenCV", "ORB features + matching", "feature_matching", NO_LOSS),
];

const PROGRAMS_WITH_CUDA: [&str; 5] = ["OpenMM", "GROMACS", "LightGBM", "tinygrad", "hashcat"];

/// What the vendor's side runs. Clutch's side always runs the program's OpenCL backend.
#[derive(Clone, Copy, PartialEq)]
enum Baseline {
    OpenCl,
    Cuda,
}

pub fn create_vendor_cases() -> Vec<Case> {
    SUITE.into_iter().flat_map(|entry| create_case_pair(entry, Baseline::OpenCl)).collect()
}

pub fn create_cuda_cases() -> Vec<Case> {
    let entries = SUITE.into_iter().filter(|(program, ..)| PROGRAMS_WITH_CUDA.contains(program));
    entries.flat_map(|entry| create_case_pair(entry, Baseline::Cuda)).collect()
}

fn create_case_pair(entry: SuiteEntry, baseline: Baseline) -> [Case; 2] {
    let (program, description, workload, [small_ratio, large_ratio]) = entry;
    let suffix = if baseline == Baseline::Cuda { ", against CUDA" } else { "" };
    [("small", false, small_ratio), ("large", true, large_ratio)].map(|(size, is_large, ratio)| {
        Case::timed(format!("{program}, {description}, {size}{suffix}"), ratio, move |fixture| {
            let mut script = Script::start(fixture, program, workload, is_large, baseline)?;
            Ok(move || script.run_trial())
        })
        .with_large_size(is_large)
    })
}

/// A Python process for one row, so that no row inherits another's contexts and threads.
struct Script {
    peer: Peer,
    _directory: TempDir,
}

impl Script {
    fn start(
        fixture: &Fixture,
        program: &str,
        workload: &str,
        is_large: bool,
        baseline: Baseline,
    ) -> Result<Self> {
        if baseline == Baseline::Cuda {
            require_nvidia(fixture)?;
        }
        let directory = tempfile::tempdir()?;
        fs::create_dir(directory.path().join("programs"))?;
        for (path, text) in SCRIPTS {
            fs::write(directory.path().join(path), text)?;
        }
        let is_clutch = fixture.device.is_clutch()?;
        let config = json!({
            "program": program.to_lowercase(),
            "workload": workload,
            "is_large": is_large,
            "uses_cuda": baseline == Baseline::Cuda && !is_clutch,
            "is_clutch": is_clutch,
            "is_gpu": fixture.device.is_gpu()?,
            "device_index": fixture.device_index,
            "device_name": fixture.config.device,
            "driver_version": fixture.device.get_info_string(CL_DRIVER_VERSION)?,
            "directory": directory.path(),
        });
        let mut command = Command::new("python3");
        command.arg(directory.path().join("main.py")).arg(config.to_string());
        // The threads that verify one side's result would spin during the other side's trial.
        command.env("OPENBLAS_NUM_THREADS", "1");
        let peer = require_installed("python3", Peer::spawn(command, None))?;
        Ok(Self { peer, _directory: directory })
    }

    fn run_trial(&mut self) -> Result<f64> {
        Ok(self.peer.send_request(&())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_workload_has_embedded_function() {
        for (program, _, workload, _) in SUITE {
            let path = format!("programs/{}.py", program.to_lowercase());
            let (_, text) = SCRIPTS.iter().find(|script| script.0 == path).expect(&path);
            assert!(text.contains(&format!("def prepare_{workload}(")), "{path}: {workload}");
        }
    }
}
