//! Host-side behavior: queries, device queues, the parent's event, and each way to create a
//! program.

use clutch_client::call;

use super::{
    DEFAULT_QUEUE_FLAGS, DEVICE_QUEUE_FLAGS, KernelRunner, create_device_queue,
    run_with_device_enqueue, run_with_program,
};
use super::{expects_device_enqueue, require_device_enqueue};
use crate::harness::*;
use crate::tools::{build_from_spirv, compile_to_spirv, include_kernel, run_kernel};

const ENQUEUE_SOURCE: &str = "kernel void test(global int *out) {
    size_t size[] = {2, 3};
    enqueue_kernel(get_default_queue(), 0, ndrange_2D(size), ^{ atomic_inc(out); });
}";

#[test]
fn unsupported_vendor_reports_no_device_enqueue_and_rejects_its_use() {
    run_plain(|fixture| {
        skip_unless(!expects_device_enqueue(fixture)?, "the device has device-side enqueue");
        let capabilities =
            fixture.device.get_info::<cl_bitfield>(CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES);
        assert_eq!(capabilities.unwrap_or(0), 0);
        assert!(create_device_queue(fixture, DEFAULT_QUEUE_FLAGS, MIB).is_err());
        assert!(
            Program::build_from_source(&fixture.context, ENQUEUE_SOURCE, "-cl-std=CL3.0").is_err()
        );
        Ok(())
    });
}

#[test]
fn device_enqueue_is_reported_and_works_by_default() {
    run_plain_and_discrete(require_device_enqueue(|fixture| {
        let device = fixture.device;
        let capabilities = CL_DEVICE_QUEUE_SUPPORTED | CL_DEVICE_QUEUE_REPLACEABLE_DEFAULT;
        assert_eq!(
            device.get_info::<cl_bitfield>(CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES)?,
            capabilities
        );
        assert!(device.get_info::<cl_uint>(CL_DEVICE_MAX_ON_DEVICE_EVENTS)? >= 1024);
        let queue = Queue::with_properties(
            &fixture.context,
            device,
            &[[CL_QUEUE_PROPERTIES.into(), DEFAULT_QUEUE_FLAGS]],
        )?;
        assert_eq!(
            queue.get_info::<cl_uint>(CL_QUEUE_SIZE)?,
            device.get_info::<cl_uint>(CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE)?
        );
        assert_eq!(query_handle(&fixture.queue, CL_QUEUE_DEVICE_DEFAULT)?, queue.raw());
        let max_queue_size =
            device.get_info::<cl_uint>(CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE)? as usize;
        assert_rejected! {
            CL_INVALID_VALUE: create_device_queue(fixture, DEVICE_QUEUE_FLAGS, max_queue_size + 1);
            CL_INVALID_VALUE: create_device_queue(fixture, CL_QUEUE_ON_DEVICE, MIB);
            CL_INVALID_COMMAND_QUEUE: queue.finish();
        }

        let guarded_source = format!("#ifdef __opencl_c_device_enqueue\n{ENQUEUE_SOURCE}\n#endif");
        let program =
            Program::build_from_source(&fixture.context, &guarded_source, "-cl-std=CL3.0")?;
        let reloaded = Program::from_binary(&fixture.context, device, &program.get_binaries()?[0])?;
        reloaded.build("")?;
        let from_spirv =
            build_from_spirv(fixture, &compile_to_spirv(ENQUEUE_SOURCE, "-O0 -cl-std=CL3.0"))?;
        for program in [
            program,
            reloaded,
            from_spirv,
            Program::build_from_source(&fixture.context, ENQUEUE_SOURCE, "-cl-std=CL2.0")?,
        ] {
            assert_eq!(run_kernel(fixture, &program, "test", 1)?, [6]);
        }
        Ok(())
    }));
}

#[test]
fn device_enqueue_without_clang_is_unreported_but_works_from_spirv() {
    let test = isolate_test(|| {
        Fixture::run_with_fixture(require_device_enqueue(|fixture| {
            let query = CL_DEVICE_MAX_ON_DEVICE_QUEUES;
            assert_eq!(
                fixture.device.get_info::<cl_uint>(query)?,
                fixture.create_vendor_fixture()?.device.get_info::<cl_uint>(query)?
            );
            assert_eq!(
                log::read_log().contains("install clang"),
                fixture.device.get_info::<cl_uint>(query)? == 0
            );
            let _queue = create_device_queue(fixture, DEFAULT_QUEUE_FLAGS, MIB)?;
            // SAFETY: nothing else in this process is using the environment now.
            unsafe { std::env::set_var("PATH", std::env::var_os("ORIGINAL_PATH").unwrap()) };
            let program =
                build_from_spirv(fixture, &compile_to_spirv(ENQUEUE_SOURCE, "-O0 -cl-std=CL2.0"))?;
            assert_eq!(run_kernel(fixture, &program, "test", 1)?, [6]);
            Ok(())
        }))
    });
    let setup = Setup::with_vendor_platforms()
        .with_variable("CLUTCH_SPIRV", "translate")
        .with_variable("CLUTCH_LOG", "info");
    test.run(
        &setup
            .with_variable("PATH", "/nonexistent")
            .with_variable("ORIGINAL_PATH", std::env::var_os("PATH").unwrap()),
    );
}

#[test]
fn block_kernels_are_hidden_and_diagnostics_keep_line_numbers() {
    run_with_device_enqueue(|fixture| {
        let runner = KernelRunner::new(fixture, ENQUEUE_SOURCE, "", MIB)?;
        assert_eq!(runner.program.get_info::<usize>(CL_PROGRAM_NUM_KERNELS)?, 1);
        let out = fixture.create_counters()?;
        let kernel = runner.create_kernel("test", &[&out])?;
        assert_eq!(kernel.get_info::<cl_uint>(CL_KERNEL_NUM_ARGS)?, 1);
        assert_rejected! {
            CL_INVALID_ARG_INDEX: kernel.set_arg(1, &out);
            CL_INVALID_OPERATION: CommandBuffer::new(&[&fixture.queue], 0)?.launch(&kernel, 1, &[]);
        }
        let invalid_program =
            Program::from_source(&fixture.context, &ENQUEUE_SOURCE.replace("(out)", "(missing)"))?;
        assert!(invalid_program.build("-cl-std=CL3.0").is_err());
        let log = invalid_program.get_build_log()?;
        assert!(log.contains(":3:") && log.contains("missing"), "{log}");
        Ok(())
    });
}

#[test]
fn queue_arguments_and_default_queue_replacement_work() {
    run_with_device_enqueue(|fixture| {
        let program = Program::build_from_source(
            &fixture.context,
            include_kernel!(events),
            "-cl-std=CL3.0 -g",
        )?;
        let fill_queue = |queue: Option<&Queue>| -> Result<Vec<i32>> {
            let out = fixture.create_buffer(&[0; 8])?;
            let kernel = program.create_kernel(if queue.is_some() {
                "fill_argument_queue"
            } else {
                "fill_default_queue"
            })?;
            kernel.set_arg(0, &out)?;
            match queue {
                Some(queue) => kernel.set_arg(1, &[queue.raw().addr()])?,
                None => kernel.set_arg(1, &0)?,
            }
            fixture.queue.launch(&kernel, 100)?;
            fixture.read_buffer(&out)
        };
        let (small_queue, large_queue) = (
            create_device_queue(fixture, DEVICE_QUEUE_FLAGS, KIB)?,
            create_device_queue(fixture, DEVICE_QUEUE_FLAGS, MIB)?,
        );
        assert_eq!(fill_queue(None)?, [0, 0, 0, 0, 0, 100, 0, 0]);
        assert_eq!(fill_queue(Some(&small_queue))?, [8, 8, 0, 92, 0, 0, 0, 0]);
        for (queue, accepted_count) in [(&small_queue, 8), (&large_queue, 100)] {
            // SAFETY: the handles are live.
            unsafe {
                call!(clSetDefaultDeviceCommandQueue(
                    fixture.context.raw(),
                    fixture.device.raw(),
                    queue.raw()
                ))
            }?;
            assert_eq!(fill_queue(None)?[..2], [accepted_count; 2]);
            assert_eq!(fill_queue(Some(queue))?[7], 1);
        }
        assert_rejected! {
            CL_INVALID_DEVICE_QUEUE: fill_queue(Some(&fixture.queue));
        }
        Ok(())
    });
}

#[test]
fn parent_completes_after_last_descendant() {
    run_with_program(include_kernel!(children), |runner @ KernelRunner { fixture, .. }| {
        let (user_event, out, destination) = (
            fixture.create_user_event()?,
            fixture.create_buffer(&[0])?,
            fixture.create_buffer(&[0])?,
        );
        let profiling_queue =
            Queue::new(&fixture.context, fixture.device, CL_QUEUE_PROFILING_ENABLE)?;
        let parent = profiling_queue
            .enqueue_after(&[&user_event])
            .launch(&runner.create_kernel("enqueue_chain", &[&out, &50])?, 1)?;
        let copy_completion = subscribe_to_completion(
            &fixture.queue.enqueue_after(&[&parent]).copy((&out, 0), (&destination, 0), 4)?,
        )?;
        assert_blocked(&parent);
        user_event.complete()?;
        // The commands must complete without further API calls.
        assert_eq!(copy_completion.recv(), Ok(CL_COMPLETE));
        assert_eq!(fixture.read_buffer::<i32>(&destination)?, [51]);
        let times = CL_PROFILING_COMMAND_QUEUED..=CL_PROFILING_COMMAND_COMPLETE;
        let times =
            times.map(|name| parent.get_profiling_time(name)).collect::<Result<Vec<_>>>()?;
        assert!(times.is_sorted() && times[3] < times[4], "{times:?}");
        Ok(())
    });
}

#[test]
fn host_queues_share_device_queue() {
    run_with_program(include_kernel!(recursion), |runner @ KernelRunner { fixture, .. }| {
        let mut launches = Vec::new();
        for (size, solution_count) in [(8, 92), (7, 40), (6, 4), (8, 92)] {
            let (queue, out) =
                (Queue::new(&fixture.context, fixture.device, 0)?, fixture.create_buffer(&[0])?);
            let kernel = runner.create_kernel("count_queens_solutions", &[&out, &size])?;
            (0..3).try_for_each(|_| queue.launch(&kernel, 1))?;
            launches.push((queue, out, 3 * solution_count));
        }
        for (queue, out, expected) in launches {
            assert_eq!(queue.read_vec::<i32>(&out, 1)?, [expected]);
        }
        Ok(())
    });
}
