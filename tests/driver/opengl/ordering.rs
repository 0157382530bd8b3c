//! Acquires and releases behind events, and on other threads.

use std::thread;

use super::*;

#[test]
fn acquire_behind_user_event_reads_contents_when_it_runs() {
    run_shared(|gl, fixture| {
        let buffer = gl.create_gl_buffer(&[0; COUNTER_COUNT]);
        let (counters, start) =
            (share_buffer(fixture, 0, buffer.0.get())?, fixture.create_user_event()?);
        fixture.queue.enqueue_after(&[&start]).acquire_gl(&counters)?;
        let kernel = fixture.create_delayed_advance_kernel(&counters, 2, 0)?;
        fixture.queue.launch(&kernel, COUNTER_COUNT)?;
        let release = fixture.queue.enqueue_after(&[]).release_gl(&counters)?;
        assert_blocked(&release);

        let changed = compute_advanced_counters([1]);
        gl!(gl.buffer_sub_data_u8_slice(glow::ARRAY_BUFFER, 0, bytemuck::cast_slice(&changed)));
        gl!(gl.finish());
        start.complete()?;
        assert_eq!(gl.read_gl_buffer(buffer, COUNTER_COUNT), compute_advanced_counters([1, 2]));
        assert_eq!(release.get_status()?, CL_COMPLETE);
        Ok(())
    });
}

#[test]
fn command_behind_user_event_may_precede_its_acquire_in_enqueue_order() {
    run_shared(|gl, fixture| {
        let buffer = gl.create_gl_buffer(&compute_advanced_counters([1]));
        let (counters, start) =
            (share_buffer(fixture, 0, buffer.0.get())?, fixture.create_user_event()?);
        let kernel = fixture.create_advance_kernel(&counters, 2)?;
        fixture.queue.enqueue_after(&[&start]).launch(&kernel, COUNTER_COUNT)?;
        let release = fixture.queue.enqueue_after(&[]).release_gl(&counters)?;
        fixture.create_in_order_queue()?.enqueue_after(&[]).acquire_gl(&counters)?.wait()?;
        start.complete()?;
        release.wait()?;
        assert_eq!(gl.read_gl_buffer(buffer, COUNTER_COUNT), compute_advanced_counters([1, 2]));
        Ok(())
    });
}

#[test]
fn cancelled_acquire_leaves_object_unacquired_and_unchanged() {
    run_shared(|gl, fixture| {
        let buffer = gl.create_gl_buffer(&[5; COUNTER_COUNT]);
        let (counters, start) =
            (share_buffer(fixture, 0, buffer.0.get())?, fixture.create_user_event()?);
        let queue = fixture.create_in_order_queue()?;
        let acquire = queue.enqueue_after(&[&start]).acquire_gl(&counters)?;
        let release = queue.enqueue_after(&[]).release_gl(&counters)?;
        start.set_status(-1)?;
        assert_fails(&acquire);
        assert_fails(&release);
        assert_eq!(release.get_status()?, CL_INVALID_GL_OBJECT);
        assert_eq!(gl.read_gl_buffer(buffer, COUNTER_COUNT), [5; COUNTER_COUNT]);
        Ok(())
    });
}

#[test]
fn second_acquire_keeps_written_contents() {
    run_shared(|gl, fixture| {
        let buffer = gl.create_gl_buffer(&[0; COUNTER_COUNT]);
        let counters = share_buffer(fixture, 0, buffer.0.get())?;
        fixture.queue.enqueue_after(&[]).acquire_gl(&counters)?;
        fixture.queue.write(&counters, &compute_advanced_counters([4]))?;
        advance_shared(fixture, &counters, 5)?;
        assert_eq!(gl.read_gl_buffer(buffer, COUNTER_COUNT), compute_advanced_counters([4, 5]));
        Ok(())
    });
}

#[test]
fn threads_without_gl_context_share_concurrently() {
    run_shared(|gl, fixture| {
        let buffers = [(); 3].map(|()| gl.create_gl_buffer(&[0; COUNTER_COUNT]));
        gl!(gl.finish());
        let advance = |name: u32| -> Result<()> {
            let (queue, counters) =
                (fixture.create_in_order_queue()?, share_buffer(fixture, 0, name)?);
            for key in 0..10 {
                queue.enqueue_after(&[]).acquire_gl(&counters)?;
                queue.launch(&fixture.create_advance_kernel(&counters, key)?, COUNTER_COUNT)?;
                queue.enqueue_after(&[]).release_gl(&counters)?;
            }
            queue.finish()
        };
        fixture.get_program()?;
        thread::scope(|scope| {
            for buffer in buffers {
                scope.spawn(move || advance(buffer.0.get()).unwrap());
            }
        });
        for buffer in buffers {
            assert_eq!(gl.read_gl_buffer(buffer, COUNTER_COUNT), compute_advanced_counters(0..10));
        }
        Ok(())
    });
}

#[test]
fn sync_event_orders_acquire_on_another_thread() {
    run_shared(|gl, fixture| {
        const SIZE: [i32; 2] = [1024, 1024];
        let texture = gl.create_bound_texture(glow::TEXTURE_2D);
        gl.define_level(0, glow::RGBA8, SIZE, &[]);
        let image = share_texture(fixture, glow::TEXTURE_2D, 0, texture.0.get())?;
        gl.attach_texture(texture, 0);
        let sync = gl! {
            gl.clear_color(0.0, 1.0, 0.0, 1.0);
            gl.clear(glow::COLOR_BUFFER_BIT);
            gl.fence_sync(glow::SYNC_GPU_COMMANDS_COMPLETE, 0).unwrap()
        };
        let event = create_sync_event(fixture, sync.0.cast())?;
        gl!(gl.delete_sync(sync));
        let command_type = event.get_info::<cl_uint>(CL_EVENT_COMMAND_TYPE)?;
        assert_eq!(command_type, CL_COMMAND_GL_FENCE_SYNC_OBJECT_KHR);
        assert!(query_handle(&event, CL_EVENT_COMMAND_QUEUE)?.is_null());
        assert_rejected! {
            CL_INVALID_EVENT: fixture.queue.enqueue_after(&[&event]).marker();
            CL_INVALID_EVENT: fixture.queue.enqueue_after(&[&event]).release_gl(&image);
            CL_INVALID_EVENT: cl!(clSetUserEventStatus(event.raw(), CL_COMPLETE));
        }
        let read_pixels = || -> Result<Vec<u8>> {
            fixture.queue.enqueue_after(&[&event]).acquire_gl(&image)?;
            exchange_pixels(fixture, &image, &vec![0; 4 * MIB])
        };
        let pixels = thread::scope(|scope| scope.spawn(read_pixels).join().unwrap())?;
        assert_slices_equal(&pixels, &[0, 255, 0, 255].repeat(MIB), "contents");
        event.wait()?;
        Ok(fixture.queue.finish()?)
    });
}

#[test]
fn profiled_transfers_have_ordered_timestamps() {
    run_shared(|gl, fixture| {
        let buffer = share_buffer(fixture, 0, gl.create_gl_buffer(&[0; 4]).0.get())?;
        let queue = fixture.create_queue(CL_QUEUE_PROFILING_ENABLE)?;
        let acquire = queue.enqueue_after(&[]).acquire_gl(&buffer)?;
        let release = queue.enqueue_after(&[]).release_gl(&buffer)?;
        assert_eq!(
            acquire.get_info::<cl_uint>(CL_EVENT_COMMAND_TYPE)?,
            CL_COMMAND_ACQUIRE_GL_OBJECTS
        );
        assert_eq!(
            release.get_info::<cl_uint>(CL_EVENT_COMMAND_TYPE)?,
            CL_COMMAND_RELEASE_GL_OBJECTS
        );
        let times = [&acquire, &release].map(|event| {
            [CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END]
                .map(|name| event.get_profiling_time(name).unwrap())
        });
        assert!(times.as_flattened().is_sorted(), "{times:?}");
        Ok(())
    });
}
