//! `cl_intel_unified_shared_memory`.

mod commands;
mod errors;
mod lifetimes;
mod random;

use std::ffi::c_void;

use crate::harness::*;

const SIZE: usize = 4 * COUNTER_COUNT;

fn create_counters(fixture: &Fixture, kind: UsmKind) -> Result<*mut c_void> {
    fixture.create_usm(kind, &[0u32; COUNTER_COUNT])
}

/// A kernel of the `advance` family, whose first argument is `pointer`.
fn create_kernel(
    fixture: &Fixture,
    name: &str,
    pointer: *const c_void,
    values: &[u32],
) -> Result<Kernel> {
    let kernel = fixture.create_kernel(name, &[])?;
    fixture.set_usm_arg(&kernel, 0, pointer)?;
    (1..).zip(values).try_for_each(|(index, value)| kernel.set_arg(index, value))?;
    Ok(kernel)
}

#[track_caller]
fn assert_advanced(fixture: &Fixture, pointer: *const c_void, keys: impl IntoIterator<Item = u32>) {
    let actual = fixture.read_usm::<u32>(pointer, COUNTER_COUNT).unwrap();
    assert_eq!(actual, compute_advanced_counters(keys));
}

fn get_allocation_info(fixture: &Fixture, pointer: *const c_void, name: cl_uint) -> Result<usize> {
    let mut value = 0usize;
    ext!(fixture => clGetMemAllocInfoINTEL(
        fixture.context.raw(), pointer, name, size_of::<usize>(), as_mut_void_ptr(&mut value), null_mut()
    ))?;
    Ok(value)
}
