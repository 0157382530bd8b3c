//! Null handles, handles of the wrong type or driver, and objects of another context.

use std::ffi::c_void;

use crate::harness::*;

/// An invalid handle for each object type.
struct InvalidHandles {
    device: *mut c_void,
    context: *mut c_void,
    queue: *mut c_void,
    memory: *mut c_void,
    program: *mut c_void,
    kernel: *mut c_void,
    event: *mut c_void,
}

impl InvalidHandles {
    fn from_handle(handle: *mut c_void) -> Self {
        Self {
            device: handle,
            context: handle,
            queue: handle,
            memory: handle,
            program: handle,
            kernel: handle,
            event: handle,
        }
    }

    /// The loader dispatches on the first argument.
    fn assert_rejected_as_first_argument(&self, fixture: &Fixture) -> TestResult {
        let (data, device, null_pointer) =
            (fixture.create_counters()?, fixture.device.raw(), null_mut());
        assert_rejected! {
            CL_INVALID_DEVICE: cl!(clGetDeviceInfo(self.device, CL_DEVICE_NAME, 0, null_pointer, &mut 0));
            CL_INVALID_DEVICE: cl!(clRetainDevice(self.device));
            CL_INVALID_DEVICE: cl_new!(clCreateContext(null(), 1, &self.device, None, null_pointer));
            CL_INVALID_CONTEXT: cl!(clRetainContext(self.context));
            CL_INVALID_CONTEXT: cl!(clReleaseContext(self.context));
            CL_INVALID_CONTEXT: cl_new!(clCreateBuffer(self.context, 0, 4, null_pointer));
            CL_INVALID_CONTEXT: cl_new!(clCreateCommandQueue(self.context, device, 0));
            CL_INVALID_CONTEXT: cl_new!(clCreateUserEvent(self.context));
            CL_INVALID_COMMAND_QUEUE: cl!(clFinish(self.queue));
            CL_INVALID_COMMAND_QUEUE: cl!(clFlush(self.queue));
            CL_INVALID_COMMAND_QUEUE: cl!(clReleaseCommandQueue(self.queue));
            CL_INVALID_COMMAND_QUEUE: cl!(clEnqueueFillBuffer(
                self.queue, data.raw(), as_void_ptr(&0u32), 4, 0, 4, 0, null(), null_mut()));
            CL_INVALID_MEM_OBJECT: cl!(clRetainMemObject(self.memory));
            CL_INVALID_MEM_OBJECT: cl!(clReleaseMemObject(self.memory));
            CL_INVALID_MEM_OBJECT: cl!(clGetMemObjectInfo(self.memory, CL_MEM_SIZE, 0, null_pointer, &mut 0));
            CL_INVALID_SAMPLER: cl!(clReleaseSampler(self.memory));
            CL_INVALID_PROGRAM: cl!(clBuildProgram(self.program, 0, null(), null(), None, null_pointer));
            CL_INVALID_PROGRAM: cl_new!(clCreateKernel(self.program, c"advance".as_ptr()));
            CL_INVALID_PROGRAM: cl!(clReleaseProgram(self.program));
            CL_INVALID_KERNEL: cl!(clSetKernelArg(self.kernel, 1, 4, as_void_ptr(&0u32)));
            CL_INVALID_KERNEL: cl!(clReleaseKernel(self.kernel));
            CL_INVALID_EVENT: cl!(clWaitForEvents(1, &self.event));
            CL_INVALID_EVENT: cl!(clSetUserEventStatus(self.event, CL_COMPLETE));
            CL_INVALID_EVENT: cl!(clReleaseEvent(self.event));
        }
        Ok(())
    }

    fn assert_rejected_as_later_argument(&self, fixture: &Fixture) -> TestResult {
        let (data, user_event, enqueue) =
            (fixture.create_counters()?, fixture.create_user_event()?, || fixture.queue.enqueue());
        let (context, queue, buffer) = (fixture.context.raw(), fixture.queue.raw(), data.raw());
        let program = Program::from_source(&fixture.context, KERNEL_SOURCE)?;
        let (devices, events) =
            ([fixture.device.raw(), self.device], [user_event.raw(), self.event]);
        user_event.complete()?;
        assert_rejected! {
            CL_INVALID_DEVICE: cl_new!(clCreateCommandQueue(context, self.device, 0));
            CL_INVALID_DEVICE: cl_new!(clCreateContext(null(), 2, devices.as_ptr(), None, null_mut()));
            CL_INVALID_DEVICE: cl!(clBuildProgram(program.raw(), 1, &self.device, null(), None, null_mut()));
            CL_INVALID_MEM_OBJECT:
                cl_enqueue!(enqueue() => clEnqueueReadBuffer(self.memory, CL_TRUE, 0, 4, as_mut_void_ptr(&mut 0u32)));
            CL_INVALID_MEM_OBJECT: cl_enqueue!(enqueue() => clEnqueueCopyBuffer(buffer, self.memory, 0, 0, 4));
            CL_INVALID_MEM_OBJECT: cl_enqueue!(enqueue() => clEnqueueMigrateMemObjects(1, &self.memory, 0));
            CL_INVALID_KERNEL: cl_enqueue!(enqueue() => clEnqueueNDRangeKernel(self.kernel, 1, null(), &1, null()));
            CL_INVALID_EVENT: cl!(clWaitForEvents(2, events.as_ptr()));
            CL_INVALID_EVENT_WAIT_LIST: cl!(clEnqueueMarkerWithWaitList(queue, 2, events.as_ptr(), null_mut()));
        }
        if !self.memory.is_null() {
            let kernel = fixture.create_kernel("advance", &[])?;
            assert_rejected! {
                CL_INVALID_MEM_OBJECT: cl!(clSetKernelArg(kernel.raw(), 0, size_of::<cl_mem>(), as_void_ptr(&self.memory)));
            }
        }
        fixture.assert_advanced(&data, []);
        Ok(())
    }
}

/// The loader would reject most of these before they reach the driver.
#[test]
fn null_and_fake_handles_are_rejected() {
    run_with_setups([Setup::without_loader()], |fixture| {
        let mut fake_object = [0x5a5a_5a5a_5a5a_5a5a_u64; 64];
        for handle in [null_mut(), as_mut_void_ptr(&mut fake_object)] {
            InvalidHandles::from_handle(handle).assert_rejected_as_first_argument(fixture)?;
            InvalidHandles::from_handle(handle).assert_rejected_as_later_argument(fixture)?;
        }
        Ok(())
    });
}

#[test]
fn handles_of_wrong_type_are_rejected() {
    run_plain(|fixture| {
        let (data, user_event, kernel) = (
            fixture.create_counters()?,
            fixture.create_user_event()?,
            fixture.create_kernel("advance", &[])?,
        );
        let handles = InvalidHandles {
            device: fixture.context.raw(),
            context: fixture.queue.raw(),
            queue: data.raw(),
            memory: user_event.raw(),
            program: kernel.raw(),
            kernel: fixture.get_program()?.raw(),
            event: fixture.device.raw(),
        };
        handles.assert_rejected_as_first_argument(fixture)?;
        handles.assert_rejected_as_later_argument(fixture)
    });
}

#[test]
fn handles_of_another_driver_are_rejected() {
    run_with_setups([Setup::with_vendor_platforms()], |fixture| {
        let vendor = fixture.create_vendor_fixture()?;
        let (data, kernel) = (vendor.create_counters()?, vendor.create_kernel("advance", &[])?);
        let event = vendor.queue.enqueue_after(&[]).marker()?;
        event.wait()?;
        let handles = InvalidHandles {
            device: vendor.device.raw(),
            context: vendor.context.raw(),
            queue: vendor.queue.raw(),
            memory: data.raw(),
            program: vendor.get_program()?.raw(),
            kernel: kernel.raw(),
            event: event.raw(),
        };
        handles.assert_rejected_as_later_argument(fixture)
    });
}

#[test]
fn objects_of_another_context_are_rejected() {
    run_plain(|fixture| {
        let other = Fixture::with_devices(&[fixture.device])?;
        let (own_buffer, data) = (fixture.create_counters()?, other.create_counters()?);
        let (kernel, user_events) = (
            other.create_advance_kernel(&data, 1)?,
            [fixture.create_user_event()?, other.create_user_event()?],
        );
        user_events.iter().try_for_each(UserEvent::complete)?;
        assert_rejected! {
            CL_INVALID_CONTEXT: fixture.queue.write(&data, &[1u32]);
            CL_INVALID_CONTEXT: fixture.queue.enqueue().copy((&own_buffer, 0), (&data, 0), 4);
            CL_INVALID_CONTEXT: fixture.queue.map::<u32>(&data, CL_MAP_READ, 0, 1);
            CL_INVALID_CONTEXT: fixture.queue.launch(&kernel, COUNTER_COUNT);
            CL_INVALID_CONTEXT: fixture.queue.enqueue_after(&[&user_events[1]]).marker();
            CL_INVALID_CONTEXT: Event::wait_all(&user_events.each_ref().map(|user_event| Event::clone(user_event)));
        }
        other.assert_advanced(&data, []);
        Ok(())
    });
}
