//! Shared virtual memory.

use std::ffi::c_void;
use std::sync::mpsc;

use crate::harness::*;

const SIZE: usize = 4 * COUNTER_COUNT;

pub fn read_counters(fixture: &Fixture, memory: &Svm) -> Result<Vec<u32>> {
    let mut words = vec![0; COUNTER_COUNT];
    let destination = as_mut_void_ptr(&mut words[..]);
    cl_enqueue!(fixture.queue.enqueue() => clEnqueueSVMMemcpy(CL_TRUE, destination, memory.raw(), SIZE))?;
    Ok(words)
}

/// Creates the SVM equivalent of a counter buffer.
pub fn create_counters(fixture: &Fixture) -> Result<Svm> {
    let (memory, zero) = (fixture.allocate_svm(SIZE)?, as_void_ptr(&0u32));
    cl_enqueue!(fixture.queue.enqueue_after(&[]) => clEnqueueSVMMemFill(memory.raw(), zero, 4, SIZE))?
        .wait()?;
    Ok(memory)
}

#[test]
fn kernels_maps_copies_and_buffers_alias_svm_allocation() {
    run_plain_and_discrete(|fixture| {
        fixture.require_svm();
        let (memory, copy, enqueue) =
            (create_counters(fixture)?, create_counters(fixture)?, || fixture.queue.enqueue());
        let (start, kernel) = (memory.raw(), fixture.create_kernel("advance", &[])?);
        cl_enqueue!(enqueue() => clEnqueueSVMMap(CL_TRUE, CL_MAP_WRITE, start, SIZE))?;
        // SAFETY: the allocation is mapped.
        unsafe { start.cast::<[u32; COUNTER_COUNT]>().write([1; COUNTER_COUNT]) };
        cl_enqueue!(enqueue() => clEnqueueSVMUnmap(start))?;
        cl!(clSetKernelArgSVMPointer(kernel.raw(), 0, start.wrapping_byte_add(SIZE / 2)))?;
        kernel.set_arg(1, &2u32)?;
        fixture.queue.launch(&kernel, COUNTER_COUNT / 2)?;
        cl_enqueue!(enqueue() => clEnqueueSVMMemcpy(CL_FALSE, copy.raw(), start, SIZE))?;
        let mut migrated = copy.raw().cast_const();
        cl_enqueue!(enqueue() => clEnqueueSVMMigrateMem(1, &mut migrated, null(), 0))?;
        let expected = [[1; COUNTER_COUNT / 2], [5; COUNTER_COUNT / 2]].concat();
        assert_eq!(read_counters(fixture, &copy)?, expected);

        let context = fixture.context.raw();
        let svm_buffer =
            Buffer(cl_new!(Memory: clCreateBuffer(context, CL_MEM_USE_HOST_PTR, SIZE, start))?);
        assert_eq!(svm_buffer.get_info::<cl_bool>(CL_MEM_USES_SVM_POINTER)?, CL_TRUE);
        assert_eq!(fixture.read_buffer::<u32>(&svm_buffer)?, expected);
        assert_rejected! {
            CL_INVALID_VALUE: cl_enqueue!(enqueue() => clEnqueueSVMMemcpy(CL_TRUE, null_mut(), start, 4));
            CL_MEM_COPY_OVERLAP:
                cl_enqueue!(enqueue() => clEnqueueSVMMemcpy(CL_TRUE, start.wrapping_byte_add(4), start, 8));
            CL_INVALID_VALUE: cl_enqueue!(enqueue() => clEnqueueSVMMemFill(start, as_void_ptr(&0u32), 3, 6));
            CL_INVALID_VALUE: cl_enqueue!(enqueue() => clEnqueueSVMMap(CL_TRUE, CL_MAP_READ, start, 0));
        }
        assert!(fixture.allocate_svm(0).is_err());
        Ok(())
    });
}

#[test]
fn kernel_that_dereferences_stored_pointer_stays_ordered() {
    run_on_discrete_backend(|fixture| {
        fixture.require_svm();
        let (memory, rounds) = (create_counters(fixture)?, fixture.compute_iteration_count(20)?);
        let (pointers, address) = ([memory.raw()], fixture.create_buffer(&[memory.raw() as u64])?);
        let indirect = fixture.create_kernel("advance_indirect", &[&address, &1u32, &rounds])?;
        let name = CL_KERNEL_EXEC_INFO_SVM_PTRS;
        cl!(clSetKernelExecInfo(indirect.raw(), name, 8, as_void_ptr(&pointers)))?;
        let direct = fixture.create_kernel("advance", &[])?;
        direct.set_svm_arg(0, &memory)?;
        direct.set_arg(1, &2u32)?;
        for _ in 0..3 {
            fixture.queue.launch(&indirect, COUNTER_COUNT)?;
            fixture.queue.launch(&direct, COUNTER_COUNT)?;
        }
        assert_eq!(read_counters(fixture, &memory)?, compute_advanced_counters([1, 2].repeat(3)));
        Ok(())
    });
}

#[test]
fn svm_free_callback_receives_application_queue() {
    type Sender = mpsc::Sender<(usize, Vec<usize>)>;
    unsafe extern "C" fn record_free(
        queue: cl_command_queue,
        count: cl_uint,
        pointers: *mut *mut c_void,
        sender: *mut c_void,
    ) {
        // SAFETY: the driver passes `count` pointers, and the test a live `Sender`.
        let (pointers, sender) = unsafe {
            let pointers = std::slice::from_raw_parts(pointers.cast(), count as usize);
            (pointers.to_vec(), &*sender.cast::<Sender>())
        };
        sender.send((queue as usize, pointers)).unwrap();
    }
    run_plain(|fixture| {
        fixture.require_svm();
        let (memory, user_event) =
            ([create_counters(fixture)?, create_counters(fixture)?], fixture.create_user_event()?);
        let (mut sender, receiver): (Sender, _) = mpsc::channel();
        let mut pointers = memory.each_ref().map(|memory| memory.raw().cast_const());
        let expected = pointers.map(|pointer| pointer as usize).to_vec();
        let event = cl_enqueue!(fixture.queue.enqueue_after(&[&user_event]) => clEnqueueSVMFree(
            2, pointers.as_mut_ptr(), Some(record_free), as_mut_void_ptr(&mut sender)
        ))?;
        pointers.fill(null());
        std::hint::black_box(&pointers);
        assert_blocked(&event);
        assert!(receiver.try_recv().is_err());
        user_event.complete()?;
        event.wait()?;
        assert_eq!(receiver.try_recv(), Ok((fixture.queue.raw() as usize, expected)));
        // With a callback, freeing is left to the application.
        assert_eq!(read_counters(fixture, &memory[1])?, compute_advanced_counters([]));
        Ok(())
    });
}
