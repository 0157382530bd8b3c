//! Reads NVIDIA's OpenCL PTX from standard input, and prints the CUDA module and its launch ABI.

use std::error::Error;

use clutch_ptx::passes::{ConversionOptions, convert_program_to_cuda};

fn main() -> Result<(), Box<dyn Error>> {
    let module = clutch_ptx::parse(&std::io::read_to_string(std::io::stdin())?)?;
    let wait_for_prior_grids = std::env::args().any(|argument| argument == "--wait");
    let program = convert_program_to_cuda(module, ConversionOptions { wait_for_prior_grids })?;
    print!("{}", program.module);
    program.kernels.iter().for_each(|kernel| println!("// {kernel:?}"));
    Ok(())
}
