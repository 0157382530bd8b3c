//! `clEnqueueReadGlobalVariableINTEL` and `clEnqueueWriteGlobalVariableINTEL`.

use std::ffi::{CStr, c_char, c_void};

use crate::harness::*;
use crate::tools::*;

#[expect(non_camel_case_types)]
type clEnqueueReadGlobalVariableINTEL_t = Option<
    unsafe extern "C" fn(
        cl_command_queue,
        cl_program,
        *const c_char,
        cl_bool,
        usize,
        usize,
        *mut c_void,
        cl_uint,
        *const cl_event,
        *mut cl_event,
    ) -> cl_int,
>;
#[expect(non_camel_case_types)]
type clEnqueueWriteGlobalVariableINTEL_t = clEnqueueReadGlobalVariableINTEL_t;

/// The kernel returns both variables, and adds `first` to `second`.
const MODULE: &str = r#"
    OpDecorate %first LinkageAttributes "first" Export
    OpDecorate %second LinkageAttributes "second" Export
    %first = OpVariable %global CrossWorkgroup %3
    %second = OpVariable %global CrossWorkgroup %5
    KERNEL
    %a = OpLoad %uint %first
    %b = OpLoad %uint %second
    %sum = OpIAdd %uint %a %b
    OpStore %second %sum
    RESULTS %a %b
"#;

#[test]
fn host_reads_and_writes_variables_in_queue_order() {
    run_translated(|fixture| {
        fixture.require_usm()?;
        let program = build_from_spirv(fixture, &assemble_module(MODULE))?;
        let output = fixture.create_buffer(&[0u32; 2])?;
        let kernel = program.create_kernel("test")?;
        kernel.set_arg(0, &output)?;
        let read = |name: &CStr, offset, size| {
            let mut value = 0u32;
            let pointer = as_mut_void_ptr(&mut value);
            ext_enqueue!(fixture, fixture.queue.enqueue() => clEnqueueReadGlobalVariableINTEL(
                program.raw(), name.as_ptr(), CL_TRUE, size, offset, pointer
            ))
            .map(|()| value)
        };
        assert_eq!(read(c"second", 0, 4)?, 5);

        let (user_event, mut byte) = (fixture.create_user_event()?, 2u8);
        let pointer = as_mut_void_ptr(&mut byte);
        let write = ext_enqueue!(fixture, fixture.queue.enqueue_after(&[&user_event]) => clEnqueueWriteGlobalVariableINTEL(
            program.raw(), c"first".as_ptr(), CL_FALSE, 1, 1, pointer
        ))?;
        fixture.queue.launch(&kernel, 1)?;
        assert_blocked(&write);
        user_event.complete()?;
        assert_eq!(read(c"second", 0, 4)?, 0x208);
        assert_eq!(fixture.read_buffer::<u32>(&output)?, [0x203, 5]);
        assert_rejected! {
            CL_INVALID_ARG_VALUE: read(c"third", 0, 4);
            CL_INVALID_VALUE: read(c"first", 1, 4);
            CL_INVALID_VALUE: read(c"first", usize::MAX, 4);
        }
        Ok(())
    });
}
