//! OpenGL sharing through the mock's graphics interoperation, with Mesa's OpenGL.

use crate::gl::*;
use crate::harness::*;
use crate::mock::*;

fn run_shared(body: impl FnOnce(&GlContext, &Fixture) -> TestResult) -> String {
    let test = isolate_test(|| run_with_gl(&GlContext::new(), body));
    test.run(&create_mock_setup().with_variable("CLUTCH_LOG", "info"))
}

/// Shares a texture, and exchanges its pixels twice.
fn check_texture_round_trips(gl: &GlContext, fixture: &Fixture) -> TestResult {
    let create_pixels = |start: u8| Vec::from_iter((start..).take(60));
    let texture = gl.create_bound_texture(glow::TEXTURE_2D);
    gl.define_level(0, glow::RGBA8, [5, 3], &create_pixels(0));
    gl.attach_texture(texture, 0);
    let image = share_texture(fixture, glow::TEXTURE_2D, 0, texture.0.get())?;
    for start in 1..3 {
        assert_eq!(
            exchange_pixels(fixture, &image, &create_pixels(start))?,
            create_pixels(start - 1)
        );
        assert_eq!(gl.read_framebuffer([5, 3]), create_pixels(start));
    }
    Ok(())
}

#[test]
fn objects_are_mapped_for_each_transfer() {
    let output = run_shared(|gl, fixture| {
        check_texture_round_trips(gl, fixture)?;
        let buffer = gl.create_gl_buffer(&compute_advanced_counters([1]));
        advance_shared(fixture, &share_buffer(fixture, 0, buffer.0.get())?, 2)?;
        assert_eq!(gl.read_gl_buffer(buffer, COUNTER_COUNT), compute_advanced_counters([1, 2]));
        let names = [c"cuGraphicsMapResources", c"cuGraphicsUnmapResources"];
        assert_eq!(names.map(get_counter), [6, 6]);
        Ok(())
    });
    assert!(!output.contains("copied through the host"), "{output}");
}

#[test]
fn object_that_cuda_rejects_is_copied_through_host() {
    let output = run_shared(|gl, fixture| {
        inject_error(c"cuGraphicsGLRegisterImage", 0, UNKNOWN_CUDA_ERROR);
        check_texture_round_trips(gl, fixture)?;
        assert_eq!(get_counter(c"cuGraphicsMapResources"), 0);
        Ok(())
    });
    assert!(output.contains("is copied through the host"), "{output}");
}

#[test]
fn failed_copy_unmaps_and_fails_acquire() {
    run_shared(|gl, fixture| {
        let buffer = gl.create_gl_buffer(&[0; COUNTER_COUNT]);
        let counters = share_buffer(fixture, 0, buffer.0.get())?;
        inject_error(c"cuMemcpyAsync", 0, UNKNOWN_CUDA_ERROR);
        assert_fails(&fixture.queue.enqueue_after(&[]).acquire_gl(&counters)?);
        advance_shared(fixture, &counters, 3)?;
        assert_eq!(gl.read_gl_buffer(buffer, COUNTER_COUNT), compute_advanced_counters([3]));
        Ok(())
    });
}

#[test]
fn opencl_backend_reports_sharing_and_timers_only_on_request() {
    let test = isolate_test(|| {
        let (device, is_requested) =
            (list_devices(true)?[0], std::env::var_os("CLUTCH_EXTENSIONS").is_some());
        let platform_extensions = device.platform()?.get_info_string(CL_PLATFORM_EXTENSIONS)?;
        for name in ["cl_khr_gl_sharing", "cl_khr_gl_event"] {
            assert_eq!(device.has_extension(name)?, is_requested);
            assert_eq!(platform_extensions.contains(name), is_requested);
        }
        let resolution = device.platform()?.get_info::<u64>(CL_PLATFORM_HOST_TIMER_RESOLUTION)?;
        assert_eq!(resolution > 0, is_requested);
        Ok(())
    });
    let default = create_mock_setup().with_variable("CLUTCH_BACKEND", "auto");
    let requests = "+cl_khr_gl_sharing,+device_timer";
    test.run_each([default.clone().with_variable("CLUTCH_EXTENSIONS", requests), default]);
}
