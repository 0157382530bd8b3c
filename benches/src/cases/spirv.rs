//! Kernels from SPIR-V on Clutch against their source on the vendor, and the translator's own time.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, ensure};
use clutch_client::sys::*;
use clutch_client::{Buffer, NdRange, Program};
use clutch_compiler::clang::{Source, Toolchain};
use clutch_compiler::{self as compiler, Options, Spirv, Target};

use crate::case::{Case, MIB, PARITY_RATIO, Row};
use crate::fixture::{Fixture, measure_seconds, measure_until_finished};
use crate::protocol::MeasurementError;

const SOURCE: &str = include_str!("spirv.cl");
const KERNELS: [(&str, &str); 4] = [
    ("tiled matrix product", "matrix_product"),
    ("reduction", "reduction"),
    ("5 × 5 stencil", "stencil"),
    ("branchy integer kernel", "branches"),
];
/// This many copies of the kernels make a module of just over 1 MiB.
const COPY_COUNT: usize = 104;

pub fn create_cases() -> Vec<Case> {
    let kernels = KERNELS.map(|(title, name)| create_kernel_case(title, name));
    kernels.into_iter().chain([create_translation_case()]).collect()
}

fn create_kernel_case(title: &str, name: &'static str) -> Case {
    Case::timed(format!("{title} from SPIR-V"), PARITY_RATIO, move |fixture| {
        let (context, queue) = (&fixture.context, &fixture.queue);
        let is_gpu = fixture.device.is_gpu()? && !fixture.config.quick;
        // With fewer launches, submission and wait latency would dominate a short kernel.
        let (width, launch_count) = if is_gpu { (2048, 32) } else { (256, 1) };
        let range = NdRange::new([width, width]).with_local_size([16, 16]);
        let numbers: Vec<_> = (0..width * width).map(|index| (index * 7 % 13) as f32).collect();
        let input = Buffer::from_slice(context, &numbers)?;
        let output = Buffer::new(context, CL_MEM_READ_WRITE, size_of_val(&numbers[..]))?;
        let run = move |program: &Program| -> Result<(f64, Vec<u32>)> {
            let kernel = program.create_kernel(name)?;
            kernel.set_args(&[&output, &input])?;
            queue.enqueue().fill(&output, 0u32, 0, output.size()?)?;
            queue.launch(&kernel, range)?;
            queue.finish()?;
            let seconds =
                measure_until_finished(queue, launch_count, || Ok(queue.launch(&kernel, range)?))?;
            Ok((seconds, queue.read_vec(&output, width * width)?))
        };

        let mut program = Program::build_from_source(context, SOURCE, "")?;
        let (_, expected) = run(&program)?;
        if fixture.device.platform()?.is_clutch()? {
            program = Program::from_il(context, &load_module(fixture, SOURCE)?)?;
            program.build("")?;
        }
        Ok(move || {
            let (seconds, result) = run(&program)?;
            ensure!(result == expected, "the result differs from that of the source build");
            Ok(seconds)
        })
    })
}

/// No OpenCL call translates without also building, so this calls the translator itself.
fn create_translation_case() -> Case {
    let row = Row::time_limit("translate a 1 MiB module", 0.1);
    Case::new([row], |fixture| {
        let names = KERNELS.map(|kernel| kernel.1).into_iter().chain(["sample"]);
        let copy = |index| {
            let rename = |name| format!("#undef {name}\n#define {name} {name}_{index}\n");
            names.clone().map(rename).collect::<String>() + SOURCE
        };
        let module = load_module(fixture, &(0..COPY_COUNT).map(copy).collect::<String>())?;
        ensure!(module.len() >= MIB, "the module has only {} bytes", module.len());
        Ok(move || {
            let seconds = measure_seconds(|| {
                let units = [Spirv::parse(&module)?.into()];
                let kernels = compiler::translate_units(&units, &Target::default())?.kernels;
                ensure!(
                    kernels.len() == COPY_COUNT * KERNELS.len(),
                    "the translated module has only {} kernels",
                    kernels.len()
                );
                Ok(())
            })?;
            Ok([seconds])
        })
    })
    .with_data_size(MIB + 1)
}

/// The SPIR-V of `source`: from the `--modules` directory if cached, and otherwise from clang.
fn load_module(fixture: &Fixture, source: &str) -> Result<Vec<u8>> {
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    let directory = fixture.config.modules.as_ref();
    let cache_path =
        directory.map(|directory| directory.join(format!("{:016x}.spv", hasher.finish())));
    if let Some(file) = cache_path.as_ref().filter(|file| file.exists()) {
        return Ok(fs::read(file)?);
    }
    let toolchain = Toolchain::from_search_path(&std::env::var_os("PATH").unwrap_or_default());
    let create_missing_tools_error =
        || MeasurementError::Unsupported("needs clang and llvm-spirv, or --modules".into());
    let compiled = toolchain.ok_or_else(create_missing_tools_error)?.compile_source(&Source {
        text: source.as_bytes(),
        headers: &[],
        options: &Options::default(),
        features: &[],
        macros: &[],
    })?;
    let module = compiled.spirv.to_bytes();
    if let Some((directory, file)) = directory.zip(cache_path) {
        // Both workers may write at once, so the file is renamed into place atomically.
        let temporary_path = file.with_extension(std::process::id().to_string());
        fs::create_dir_all(directory)
            .and_then(|()| fs::write(&temporary_path, &module))
            .and_then(|()| fs::rename(&temporary_path, &file))
            .with_context(|| format!("cannot save {}", file.display()))?;
    }
    Ok(module)
}
