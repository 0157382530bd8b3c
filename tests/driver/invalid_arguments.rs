//! Invalid sizes, offsets, flags and property lists return the specified code, log a reason and
//! have no other effect.

use crate::harness::*;

const OVERFLOWING_SIZE: usize = usize::MAX - 3;

#[test]
fn context_queue_and_event_calls_reject_invalid_arguments() {
    run_plain(|fixture| {
        let (device, platform) = (fixture.device.raw(), fixture.device.platform()?.raw());
        let platform_property = [CL_CONTEXT_PLATFORM, platform as cl_context_properties];
        let create_context = |pairs: &[[cl_context_properties; 2]]| {
            let list = [pairs.as_flattened(), &[0]].concat();
            cl_new!(clCreateContext(list.as_ptr(), 1, &device, None, null_mut()))
        };
        let create_queue =
            |pairs: &[_]| Queue::with_properties(&fixture.context, fixture.device, pairs);
        let flags = CL_QUEUE_PROPERTIES as cl_queue_properties;
        let (queue, user_event) = (fixture.queue.raw(), fixture.create_user_event()?);
        let marker = fixture.queue.enqueue_after(&[]).marker()?;
        assert_rejected! {
            CL_INVALID_DEVICE_TYPE: cl!(clGetDeviceIDs(platform, 0, 0, null_mut(), &mut 0));
            CL_INVALID_VALUE: cl!(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, &mut null_mut(), null_mut()));
            CL_INVALID_VALUE: fixture.device.get_info::<u64>(0x7777);
            CL_INVALID_VALUE: fixture.device.get_info::<u8>(CL_DEVICE_NAME);
            CL_INVALID_PROPERTY: create_context(&[platform_property, [0x7777, 1]]);
            CL_INVALID_PROPERTY: create_context(&[platform_property, platform_property]);
            CL_INVALID_VALUE: cl_new!(clCreateContext(null(), 1, &device, None, as_mut_void_ptr(&mut 0)));
            CL_INVALID_VALUE: fixture.context.get_info::<u64>(0x7777);
            CL_INVALID_VALUE: fixture.create_queue(1 << 20);
            CL_INVALID_VALUE: create_queue(&[[0x7777, 1]]);
            CL_INVALID_VALUE: create_queue(&[[flags, 1 << 20]]);
            CL_INVALID_VALUE: create_queue(&[[flags, 0], [flags, 0]]);
            CL_INVALID_VALUE: fixture.queue.get_info::<u8>(CL_QUEUE_CONTEXT);
            CL_INVALID_EVENT_WAIT_LIST: cl!(clEnqueueBarrierWithWaitList(queue, 1, null(), null_mut()));
            CL_INVALID_EVENT_WAIT_LIST: cl!(clEnqueueBarrierWithWaitList(queue, 0, &user_event.raw(), null_mut()));
            CL_INVALID_EVENT: cl!(clSetUserEventStatus(marker.raw(), CL_COMPLETE));
            CL_INVALID_VALUE: user_event.set_status(CL_RUNNING);
            CL_INVALID_OPERATION: user_event.complete().and_then(|()| user_event.complete());
            CL_INVALID_VALUE: marker.set_callback(CL_QUEUED, drop);
            CL_INVALID_VALUE: cl!(clSetEventCallback(marker.raw(), CL_COMPLETE, None, null_mut()));
        }
        Ok(fixture.queue.finish()?)
    });
}

#[test]
fn buffer_creation_rejects_invalid_arguments() {
    run_plain(|fixture| {
        let (context, alignment) = (fixture.context.raw(), fixture.get_sub_buffer_alignment()?);
        let max_size = fixture.device.get_info::<u64>(CL_DEVICE_MAX_MEM_ALLOC_SIZE)? as usize;
        let mut host = [0u8; 64];
        let (host, create_buffer) =
            (as_mut_void_ptr(&mut host), |flags| Buffer::new(&fixture.context, flags, 64));
        let parent = Buffer::new(&fixture.context, CL_MEM_READ_ONLY, 2 * alignment)?;
        let sub_buffer = parent.create_sub_buffer(0, 0, alignment)?;
        assert_rejected! {
            CL_INVALID_BUFFER_SIZE: fixture.create_uninitialized_buffer(0);
            CL_INVALID_BUFFER_SIZE: fixture.create_uninitialized_buffer(max_size + 1);
            CL_INVALID_BUFFER_SIZE: fixture.create_uninitialized_buffer(OVERFLOWING_SIZE);
            CL_INVALID_VALUE: create_buffer(CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY);
            CL_INVALID_VALUE: create_buffer(CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS);
            CL_INVALID_VALUE: create_buffer(1 << 50);
            CL_INVALID_HOST_PTR: create_buffer(CL_MEM_COPY_HOST_PTR);
            CL_INVALID_HOST_PTR: create_buffer(CL_MEM_USE_HOST_PTR);
            CL_INVALID_HOST_PTR: cl_new!(clCreateBuffer(context, 0, 64, host));
            CL_INVALID_VALUE: cl_new!(clCreateBuffer(context, CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR, 64, host));
            CL_INVALID_PROPERTY: cl_new!(clCreateBufferWithProperties(context, [0x7777, 1, 0].as_ptr(), 0, 64, null_mut()));
            CL_INVALID_BUFFER_SIZE: parent.create_sub_buffer(0, 0, 0);
            CL_INVALID_VALUE: parent.create_sub_buffer(0, alignment, alignment + 1);
            CL_INVALID_VALUE: parent.create_sub_buffer(0, alignment, OVERFLOWING_SIZE);
            CL_INVALID_VALUE: parent.create_sub_buffer(CL_MEM_WRITE_ONLY, 0, alignment);
            CL_INVALID_VALUE: parent.create_sub_buffer(CL_MEM_ALLOC_HOST_PTR, 0, alignment);
            CL_MISALIGNED_SUB_BUFFER_OFFSET: parent.create_sub_buffer(0, 1, alignment);
            CL_INVALID_MEM_OBJECT: sub_buffer.create_sub_buffer(0, 0, 4);
            CL_INVALID_VALUE: cl_new!(clCreateSubBuffer(parent.raw(), 0, CL_BUFFER_CREATE_TYPE_REGION, null()));
        }
        Ok(())
    });
}

#[test]
fn buffer_transfers_reject_invalid_arguments() {
    run_plain(|fixture| {
        let (data, other, enqueue) =
            (fixture.create_counters()?, fixture.create_counters()?, || fixture.queue.enqueue());
        let alias = data.create_sub_buffer(0, 0, 32)?;
        let no_access = Buffer::new(&fixture.context, CL_MEM_HOST_NO_ACCESS, 64)?;
        let no_access_sub_buffer = no_access.create_sub_buffer(0, 0, 32)?;
        let write_rect = |buffer_origin, region, buffer_pitch| {
            let rect = Rect { buffer_origin, region, buffer_pitch, ..Rect::default() };
            // SAFETY: each rectangle is rejected, and none is larger than this array.
            unsafe { enqueue().write_rect(&data, &rect, &[1u8; KIB]) }
        };
        let map = |flags, offset, size| fixture.queue.map::<u8>(&data, flags, offset, size);
        assert_rejected! {
            CL_INVALID_VALUE: enqueue().read(&data, 61, &mut [0u32]);
            CL_INVALID_VALUE: enqueue().read(&data, OVERFLOWING_SIZE, &mut [0u64]);
            CL_INVALID_VALUE: enqueue().write(&data, OVERFLOWING_SIZE, &[1u64]);
            CL_INVALID_VALUE: enqueue().write(&alias, 32, &[1u8]);
            CL_INVALID_VALUE: cl_enqueue!(enqueue() => clEnqueueWriteBuffer(data.raw(), CL_TRUE, 0, 4, null()));
            CL_INVALID_VALUE: cl_enqueue!(enqueue() => clEnqueueWriteBuffer(data.raw(), CL_TRUE, 8, OVERFLOWING_SIZE, as_void_ptr(&1)));
            CL_INVALID_OPERATION: enqueue().read(&no_access, 0, &mut [0u8]);
            CL_INVALID_OPERATION: enqueue().write(&no_access_sub_buffer, 0, &[0u8]);
            CL_INVALID_VALUE: enqueue().copy((&other, 4), (&data, 0), 64);
            CL_INVALID_VALUE: enqueue().copy((&other, 0), (&data, OVERFLOWING_SIZE), 8);
            CL_MEM_COPY_OVERLAP: enqueue().copy((&data, 0), (&data, 4), 8);
            CL_INVALID_VALUE: enqueue().fill(&data, [1u8; 3], 0, 6);
            CL_INVALID_VALUE: enqueue().fill(&data, 1u32, 2, 4);
            CL_INVALID_VALUE: enqueue().fill(&data, 1u32, 0, 6);
            CL_INVALID_VALUE: enqueue().fill(&data, 1u32, OVERFLOWING_SIZE, 8);
            CL_INVALID_VALUE: write_rect([0; 3], [4, 0, 1], [0, 0]);
            CL_INVALID_VALUE: write_rect([0; 3], [8, 2, 1], [4, 0]);
            CL_INVALID_VALUE: write_rect([0; 3], [4, 2, 2], [8, 8]);
            CL_INVALID_VALUE: write_rect([0, 7, 0], [8, 2, 1], [8, 0]);
            CL_INVALID_VALUE: write_rect([0, 1 << 61, 0], [8, 1, 1], [8, 0]);
            CL_INVALID_VALUE: write_rect([0; 3], [8, 3, 1], [1 << 63, 0]);
            CL_INVALID_VALUE: map(CL_MAP_READ, 0, 0);
            CL_INVALID_VALUE: map(CL_MAP_READ, OVERFLOWING_SIZE, 8);
            CL_INVALID_VALUE: map(CL_MAP_READ | CL_MAP_WRITE_INVALIDATE_REGION, 0, 8);
            CL_INVALID_OPERATION: fixture.queue.map::<u8>(&no_access, CL_MAP_READ, 0, 4);
            CL_INVALID_VALUE: cl_enqueue!(enqueue() => clEnqueueUnmapMemObject(data.raw(), as_mut_void_ptr(&mut 0)));
            CL_INVALID_VALUE: cl_enqueue!(enqueue() => clEnqueueMigrateMemObjects(1, &data.raw(), 1 << 20));
        }
        fixture.assert_advanced(&data, []);
        Ok(())
    });
}

#[test]
fn image_and_sampler_calls_reject_invalid_arguments() {
    run_plain(|fixture| {
        fixture.require_images()?;
        let (context, enqueue) = (fixture.context.raw(), || fixture.queue.enqueue());
        let (image, data) =
            (fixture.create_image_2d([4, 4, 1], &[3; 16])?, fixture.create_counters()?);
        let max_width = fixture.device.get_info::<usize>(CL_DEVICE_IMAGE2D_MAX_WIDTH)?;
        let create_image = |format, extent| Image::new_2d(&fixture.context, 0, format, extent);
        let (float_format, descriptor) =
            ((CL_RGBA, CL_FLOAT), create_image_descriptor(CL_MEM_OBJECT_IMAGE2D, [4, 4, 1]));
        let float_image = create_image(float_format, [4, 4])?;
        // SAFETY: each region is rejected, and none is larger than this array.
        let write =
            |origin, region| unsafe { enqueue().write_image(&image, origin, region, &[0u32; 64]) };
        let (origin, region) = ([0usize; 3], [2usize, 2, 1]);
        let (origin, region) = (origin.as_ptr(), region.as_ptr());
        let create_sampler = |list: &[u32]| {
            let list: Vec<_> = list.iter().map(|&item| item.into()).collect();
            cl_new!(clCreateSamplerWithProperties(context, list.as_ptr()))
        };
        let filter = [CL_SAMPLER_FILTER_MODE, CL_FILTER_NEAREST];
        assert_rejected! {
            CL_INVALID_IMAGE_FORMAT_DESCRIPTOR: create_image((0x7777, CL_FLOAT), [4, 4]);
            CL_INVALID_IMAGE_FORMAT_DESCRIPTOR: cl_new!(clCreateImage(context, 0, null(), &descriptor, null_mut()));
            CL_INVALID_IMAGE_DESCRIPTOR: cl_new!(clCreateImage(context, 0, &PIXEL_FORMAT, null(), null_mut()));
            CL_INVALID_IMAGE_DESCRIPTOR: fixture.create_image(&create_image_descriptor(0x7777, [4, 4, 1]), None);
            CL_INVALID_IMAGE_SIZE: create_image(float_format, [max_width + 1, 1]);
            CL_INVALID_VALUE: write([1, 0, 0], [4, 1, 1]);
            CL_INVALID_VALUE: write([OVERFLOWING_SIZE, 0, 0], [4, 1, 1]);
            CL_INVALID_VALUE: write([0, 0, 1], [1, 1, 1]);
            CL_INVALID_VALUE: write([0; 3], [1, 0, 1]);
            CL_INVALID_MEM_OBJECT: fixture.read_pixels(&Image(data.0.clone()), [1, 1, 1]);
            CL_INVALID_MEM_OBJECT: fixture.queue.write(&Buffer(image.0.clone()), &[0u32]);
            CL_IMAGE_FORMAT_MISMATCH:
                cl_enqueue!(enqueue() => clEnqueueCopyImage(float_image.raw(), image.raw(), origin, origin, region));
            CL_MEM_COPY_OVERLAP:
                cl_enqueue!(enqueue() => clEnqueueCopyImage(image.raw(), image.raw(), origin, [1, 1, 0].as_ptr(), region));
            CL_INVALID_VALUE:
                cl_enqueue!(enqueue() => clEnqueueCopyBufferToImage(data.raw(), image.raw(), 52, origin, region));
            CL_INVALID_VALUE: cl_new!(clCreateSampler(context, CL_FALSE, 0x7777, CL_FILTER_NEAREST));
            CL_INVALID_VALUE: create_sampler(&[0x7777, 1, 0]);
            CL_INVALID_VALUE: create_sampler(&[filter, filter, [0, 0]].concat());
        }
        assert_eq!(fixture.read_pixels(&image, [4, 4, 1])?, [3; 16]);
        Ok(())
    });
}

#[test]
fn program_and_kernel_calls_reject_invalid_arguments() {
    run_plain(|fixture| {
        let (data, context) = (fixture.create_counters()?, fixture.context.raw());
        let unbuilt = Program::from_source(&fixture.context, KERNEL_SOURCE)?;
        let (complete_kernel, incomplete_kernel) =
            (fixture.create_advance_kernel(&data, 1)?, fixture.create_kernel("advance", &[&data])?);
        let (required_size_kernel, with_local) = (
            fixture.create_kernel("store_required_local_size", &[&data])?,
            fixture.create_kernel("blend_local", &[])?,
        );
        let launch = |range: NdRange| fixture.queue.launch(&complete_kernel, range);
        let launch_with_dimensions = |dimensions| {
            let (enqueue, sizes) = (fixture.queue.enqueue(), [1usize; 4]);
            cl_enqueue!(enqueue => clEnqueueNDRangeKernel(complete_kernel.raw(), dimensions, null(), sizes.as_ptr(), null()))
        };
        let limits = fixture.device.get_info_vec::<usize>(CL_DEVICE_MAX_WORK_ITEM_SIZES)?;
        let oversized_group = [limits[0], limits[1]];
        assert_rejected! {
            CL_INVALID_VALUE: cl_new!(clCreateProgramWithSource(context, 0, null_mut(), null()));
            CL_INVALID_VALUE: cl_new!(clCreateProgramWithSource(context, 1, &mut null(), null()));
            CL_INVALID_VALUE: Program::from_binary(&fixture.context, fixture.device, &[]);
            CL_INVALID_VALUE: cl!(clBuildProgram(unbuilt.raw(), 1, null(), null(), None, null_mut()));
            CL_INVALID_PROGRAM_EXECUTABLE: unbuilt.create_kernel("advance");
            CL_INVALID_OPERATION: fixture.get_program()?.build("");
            CL_INVALID_KERNEL_NAME: fixture.create_kernel("absent", &[]);
            CL_INVALID_ARG_INDEX: complete_kernel.set_arg(2, &0u32);
            CL_INVALID_ARG_SIZE: complete_kernel.set_arg(0, &0u32);
            CL_INVALID_ARG_SIZE: complete_kernel.set_arg(1, &[0u32; 4]);
            CL_INVALID_ARG_VALUE: complete_kernel.set_arg(1, &LocalMemory(4));
            CL_INVALID_ARG_VALUE: with_local.set_arg(4, &0u64);
            CL_INVALID_KERNEL_ARGS: fixture.queue.launch(&incomplete_kernel, COUNTER_COUNT);
            CL_INVALID_WORK_DIMENSION: launch_with_dimensions(0);
            CL_INVALID_WORK_DIMENSION: launch_with_dimensions(4);
            CL_INVALID_GLOBAL_OFFSET: launch(NdRange::new([COUNTER_COUNT]).with_offset([OVERFLOWING_SIZE]));
            CL_INVALID_WORK_GROUP_SIZE: launch(NdRange::new([COUNTER_COUNT]).with_local_size([3]));
            CL_INVALID_WORK_GROUP_SIZE: launch(NdRange::new(oversized_group).with_local_size(oversized_group));
            CL_INVALID_WORK_GROUP_SIZE: fixture.queue.launch(&required_size_kernel, NdRange::new([COUNTER_COUNT]).with_local_size([8]));
        }
        fixture.queue.launch(&complete_kernel, COUNTER_COUNT)?;
        fixture.assert_advanced(&data, [1]);
        Ok(())
    });
}

/// Auto-tuners rely on the enqueue to reject configurations that exceed a limit.
#[test]
fn enqueue_rejects_excess_local_memory() {
    run_plain_and_discrete(|fixture| {
        let (data, range) = (
            fixture.create_counters()?,
            NdRange::new([COUNTER_COUNT]).with_local_size([COUNTER_COUNT]),
        );
        let local_memory_size = fixture.device.get_info::<u64>(CL_DEVICE_LOCAL_MEM_SIZE)? as usize;
        let launch = |bytes| {
            let locals = [LocalMemory(bytes), LocalMemory(64)];
            let kernel = fixture.create_kernel("blend_local", &[&data, &data, &0u32, &0u32])?;
            kernel.set_arg(4, &locals[0])?;
            kernel.set_arg(5, &locals[1])?;
            fixture.queue.launch(&kernel, range)
        };
        for _ in 0..2 {
            launch(64)?;
            assert_rejected! { CL_OUT_OF_RESOURCES: launch(local_memory_size); }
        }
        Ok(fixture.queue.finish()?)
    });
}
