//! Assembles converted programs with `ptxas`, which is `$PTXAS` or is on `PATH`.

use std::path::Path;
use std::process::{Command, ExitCode};

use clutch_ptx::passes::{ConversionOptions, convert_program_to_cuda};
use libtest_mimic::{Arguments, Completion, Failed, Trial};

const SAMPLES: [&str; 5] = ["handles", "images", "indirect", "ordinary", "program"];
/// The oldest that CUDA 13 supports, the first with dependent launch, and a recent one.
const ARCHITECTURES: [&str; 3] = ["sm_75", "sm_90", "sm_120"];

fn main() -> ExitCode {
    let trials = SAMPLES.into_iter().flat_map(|sample| {
        ARCHITECTURES.map(|architecture| {
            let name = format!("{sample}_assembles_for_{architecture}");
            Trial::ignorable_test(name, move || assemble_sample(sample, architecture))
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn assemble_sample(sample: &str, architecture: &str) -> Result<Completion, Failed> {
    let configured_path = std::env::var_os("PTXAS");
    let mut command = Command::new(configured_path.as_deref().unwrap_or("ptxas".as_ref()));
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/samples/{sample}.ptx"));
    // PTX 8.7 is the first that has every architecture above.
    let source = std::fs::read_to_string(path)?
        .replace(".version 8.2", ".version 8.7")
        .replace(".target sm_90", &format!(".target {architecture}"));
    let options = ConversionOptions { wait_for_prior_grids: true };
    let program = convert_program_to_cuda(clutch_ptx::parse(&source)?, options)?;

    let directory = tempfile::tempdir()?;
    std::fs::write(directory.path().join("input.ptx"), program.module.to_string())?;
    let [input_path, output_path] =
        ["input.ptx", "output.cubin"].map(|name| directory.path().join(name));
    command
        .args(["--warning-as-error", "-arch", architecture, "-o"])
        .args([&output_path, &input_path]);
    let output = match command.output() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound && configured_path.is_none() => {
            return Ok(Completion::ignored_with("ptxas is not on PATH, and PTXAS is not set"));
        }
        result => result?,
    };
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let slots = program.kernels.iter().flat_map(|kernel| kernel.slots.iter().enumerate());
    let mut expected: Vec<_> = slots.map(|(index, slot)| [index, slot.offset, slot.size]).collect();
    let mut actual = find_parameters(&std::fs::read(output_path)?);
    // For sm_120, the file has each record twice.
    for parameters in [&mut expected, &mut actual] {
        parameters.sort_unstable();
        parameters.dedup();
    }
    assert_eq!(actual, expected, "index, offset and size of each parameter");
    Ok(Completion::Completed)
}

/// The index, offset and size in each `EIATTR_KPARAM_INFO` record of `cubin`.
fn find_parameters(cubin: &[u8]) -> Vec<[usize; 3]> {
    let records = cubin.windows(16).filter(|record| record.starts_with(&[4, 0x17, 12, 0]));
    let parse_record = |record: &[u8]| {
        let read_field = |offset: usize| u16::from_le_bytes([record[offset], record[offset + 1]]);
        [read_field(8), read_field(10), read_field(14) >> 2].map(usize::from)
    };
    records.map(parse_record).collect()
}
