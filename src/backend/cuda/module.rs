//! Loads converted PTX.

use std::ffi::{CStr, CString, c_void};
use std::ptr::without_provenance_mut;
use std::sync::Arc;

use cudarc::driver::sys::CUjit_option::*;
use cudarc::driver::sys::CUmodule;

use super::device::{DeviceContext, Owned};
use crate::cl::*;
use crate::error::Result;

const MAX_LOG_SIZE: usize = 16 << 10;

/// Options of the driver's PTX assembler.
#[derive(Clone, Copy, Default)]
pub struct JitOptions {
    pub max_register_count: Option<u32>,
    pub optimization_level: Option<u32>,
}

/// The code and the variables of one program.
pub struct Module {
    pub owned: Owned<CUmodule>,
    pub printf_formats: Arc<[Vec<u8>]>,
}

impl Module {
    /// The reason of an error includes the assembler's log.
    pub fn load(
        context: &Arc<DeviceContext>,
        ptx: &str,
        options: JitOptions,
        printf_formats: Vec<Vec<u8>>,
    ) -> Result<Arc<Self>> {
        let ptx = CString::new(ptx)
            .map_err(|error| error!(CL_BUILD_PROGRAM_FAILURE, "the PTX is invalid: {error}"))?;
        let mut log = vec![0u8; MAX_LOG_SIZE];
        let mut names = vec![CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        // An integer option is passed as the value of the pointer.
        let mut values: Vec<*mut c_void> =
            vec![log.as_mut_ptr().cast(), without_provenance_mut(MAX_LOG_SIZE - 1)];
        for (name, value) in [
            (CU_JIT_MAX_REGISTERS, options.max_register_count),
            (CU_JIT_OPTIMIZATION_LEVEL, options.optimization_level),
        ] {
            names.extend(value.map(|_| name));
            values.extend(value.map(|value| without_provenance_mut(value as usize)));
        }
        let (count, names, values) = (names.len() as u32, names.as_mut_ptr(), values.as_mut_ptr());
        let current = context.make_current()?;
        // SAFETY: the text is terminated, both lists have `count` entries, and the log has its size.
        let owned = unsafe {
            create_owned!(current, cuModuleLoadDataEx(ptx.as_ptr().cast(), count, names, values) => cuModuleUnload)
        };
        let owned = owned.map_err(|error| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            error!(CL_BUILD_PROGRAM_FAILURE, "{}\n{log}", error.reason)
        })?;
        Ok(Arc::new(Self { owned, printf_formats: printf_formats.into() }))
    }
}
