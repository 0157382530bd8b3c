//! Imported memory, and buffers with NVIDIA's flags.

use clutch_client::bytemuck::cast_slice;

use super::api::*;
use super::*;
use crate::devices::{create_platform_fixture, create_two_device_setup};

#[test]
fn frames_pass_between_two_processes() {
    run_mocked(|fixture| {
        let memory = SharedFile::new(&[0xFF; 4 * COUNTER_COUNT]);
        let data = import_buffer(
            fixture,
            &[MEMORY_FD, memory.duplicate_descriptor()],
            0,
            4 * COUNTER_COUNT,
        )?;
        let ((ready, producer), (done, consumer)) =
            (Semaphore::create_shared(fixture)?, Semaphore::create_shared(fixture)?);
        for key in 1..4 {
            let kernel = fixture.create_delayed_advance_kernel(&data, key, 5)?;
            fixture.queue.enqueue_after(&[]).wait(&[&ready])?;
            fixture.queue.enqueue_after(&[]).acquire(&[&data])?;
            fixture.queue.launch(&kernel, COUNTER_COUNT)?;
            fixture.queue.enqueue_after(&[]).release(&[&data])?;
            fixture.queue.enqueue_after(&[]).signal(&[&done])?;
            memory.write(cast_slice(&compute_advanced_counters([9])));
            producer.signal();
            wait_until("the frame is done", || consumer.is_signalled());
            consumer.write(&[0; 4]);
            assert_eq!(
                memory.read_contents(),
                cast_slice::<_, u8>(&compute_advanced_counters([9, key]))
            );
        }
        Ok(())
    });
}

#[test]
fn large_transfers_stay_between_acquire_and_release() {
    run_mocked(|fixture| {
        let bytes = generate_random_data::<u8>(1, 2 * MIB);
        let (old_bytes, new_bytes) = bytes.split_at(MIB);
        let (memory, mut read_bytes) = (SharedFile::new(old_bytes), vec![0u8; MIB]);
        let buffer = import_buffer(fixture, &[DMA_BUF, memory.duplicate_descriptor()], 0, MIB)?;
        let (raw, source, destination) =
            (buffer.raw(), as_void_ptr(new_bytes), as_mut_void_ptr(&mut read_bytes[..]));
        fixture.queue.enqueue_after(&[]).acquire(&[&buffer])?;
        cl_enqueue!(fixture.queue.enqueue() => clEnqueueReadBuffer(raw, CL_FALSE, 0, MIB, destination))?;
        cl_enqueue!(fixture.queue.enqueue() => clEnqueueWriteBuffer(raw, CL_FALSE, 0, MIB, source))?;
        let release = fixture.queue.enqueue_after(&[]).release(&[&buffer])?;
        release.wait()?;
        assert!(read_bytes == old_bytes && memory.read_contents() == new_bytes);
        let command_type = release.get_info::<cl_uint>(CL_EVENT_COMMAND_TYPE)?;
        assert_eq!(command_type, CL_COMMAND_RELEASE_EXTERNAL_MEM_OBJECTS_KHR);
        Ok(())
    });
}

#[test]
fn imported_image_preserves_row_pitch() {
    run_mocked(|fixture| {
        let (width, height, pitch) = (3, 2, 5 * PIXEL_SIZE);
        let bytes = generate_random_data::<u8>(1, height * pitch);
        let properties = [MEMORY_FD, SharedFile::new(&bytes).duplicate_descriptor(), 0];
        let descriptor = cl_image_desc {
            image_row_pitch: pitch,
            ..create_image_descriptor(CL_MEM_OBJECT_IMAGE2D, [width, height, 1])
        };
        let (context, properties) = (fixture.context.raw(), properties.as_ptr());
        let image = cl_new!(Memory: clCreateImageWithProperties(context, properties, 0, &PIXEL_FORMAT, &descriptor, null_mut()))?;
        let mut pixels = vec![0u8; width * height * PIXEL_SIZE];
        let (raw, origin, region, destination) =
            (image.raw(), [0; 3], [width, height, 1], as_mut_void_ptr(&mut pixels[..]));
        fixture.queue.enqueue_after(&[]).acquire(&[&image])?;
        cl_enqueue!(fixture.queue.enqueue() => clEnqueueReadImage(raw, CL_TRUE, origin.as_ptr(), region.as_ptr(), 0, 0, destination))?;
        let rows: Vec<_> = bytes.chunks(pitch).map(|row| &row[..width * PIXEL_SIZE]).collect();
        assert_eq!(pixels, rows.concat());
        Ok(())
    });
}

#[test]
fn imported_and_nv_buffers_are_not_pooled() {
    run_mocked_with([Setup::with_test_backend("discrete")], |fixture| {
        let memory = SharedFile::new(&[0; MIB]);
        let imported = import_buffer(fixture, &[MEMORY_FD, memory.duplicate_descriptor()], 0, MIB)?;
        fixture.queue.enqueue_after(&[]).acquire(&[&imported])?;
        for buffer in [
            imported,
            create_nv_buffer(fixture, 1, MIB)?,
            fixture.create_uninitialized_buffer(MIB)?,
        ] {
            fixture.queue.write(&buffer, &[0xA5u8; MIB])?;
        }
        // Pooled memory keeps its contents, so only the ordinary buffer's contents may reappear.
        let new_buffers = [(); 3].map(|()| fixture.create_uninitialized_buffer(MIB).unwrap());
        let is_reused =
            |buffer: &&Buffer| fixture.read_buffer::<u8>(buffer).unwrap() == [0xA5; MIB];
        assert_eq!(new_buffers.iter().filter(is_reused).count(), 1);
        Ok(())
    });
}

#[test]
fn nv_flags_are_forwarded_to_vendor() {
    run_mocked(|fixture| {
        // A pooled allocation of the same size must not be used instead.
        fixture.queue.write(
            &fixture.create_uninitialized_buffer(4 * COUNTER_COUNT)?,
            &[0u32; COUNTER_COUNT],
        )?;
        for nv_flags in [1, 2] {
            let data = create_nv_buffer(fixture, nv_flags, 4 * COUNTER_COUNT)?;
            assert!(
                log::read_log().contains(&format!("created a buffer with flags_NV {nv_flags}"))
            );
            fixture.queue.write(&data, &[0u32; COUNTER_COUNT])?;
            fixture.queue.launch(&fixture.create_advance_kernel(&data, 1)?, COUNTER_COUNT)?;
            fixture.assert_advanced(&data, [1]);
        }
        assert_rejected! {
            CL_INVALID_VALUE: create_nv_buffer(fixture, 4, 64);
            CL_INVALID_BUFFER_SIZE: create_nv_buffer(fixture, 1, 0);
        }
        Ok(())
    });
}

#[test]
fn import_applies_to_listed_devices_and_owns_descriptor_only_on_success() {
    run_mocked_with([create_two_device_setup()], |fixture| {
        let ((platform_fixture, last_queue), memory) =
            (create_platform_fixture(fixture)?, SharedFile::new(&[0; 64]));
        let (last, descriptor) =
            (platform_fixture.context.devices()?[1].raw() as _, memory.duplicate_descriptor());
        let properties = [MEMORY_FD, descriptor, MEMORY_DEVICES, last, 0];
        assert_rejected! {
            CL_INVALID_DEVICE: import_buffer(fixture, &properties, 0, 64);
            CL_INVALID_PROPERTY: import_buffer(&platform_fixture, &properties[2..], 0, 64);
            CL_INVALID_PROPERTY: import_buffer(&platform_fixture, &[MEMORY_FD, descriptor, DMA_BUF, descriptor], 0, 64);
            CL_INVALID_PROPERTY: import_buffer(&platform_fixture, &[MEMORY_FD, 1 << 20], 0, 64);
            CL_INVALID_VALUE: import_buffer(&platform_fixture, &properties, CL_MEM_ALLOC_HOST_PTR, 64);
            CL_INVALID_BUFFER_SIZE: import_buffer(&platform_fixture, &properties, 0, 0);
        }
        assert_eq!(memory.count_descriptors(), 2);
        let buffer = import_buffer(&platform_fixture, &properties, 0, 64)?;
        assert_eq!(memory.count_descriptors(), 1);
        assert_eq!(
            buffer.get_info_vec::<cl_properties>(CL_MEM_PROPERTIES)?,
            [&properties[..], &[0]].concat()
        );

        let (ordinary, failed) =
            (platform_fixture.create_counters()?, platform_fixture.create_user_event()?);
        failed.set_status(-1)?;
        assert_rejected! {
            CL_INVALID_COMMAND_QUEUE: platform_fixture.queue.enqueue_after(&[]).acquire(&[&buffer]);
            CL_INVALID_MEM_OBJECT: last_queue.enqueue_after(&[]).acquire(&[&buffer, &ordinary]);
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: last_queue.enqueue_after(&[&failed]).release(&[&buffer]);
        }
        last_queue.enqueue_after(&[]).acquire(&[&buffer])?.wait()?;
        Ok(last_queue.enqueue_after(&[]).release(&[])?.wait()?)
    });
}
