//! The vendor's own OpenGL sharing, mipmaps and priority hints, and a vendor with a clock of its own.

use super::*;
use crate::harness::timers::check_timer_brackets_launch;
use crate::opengl::gl::*;

const MIPMAP_IMAGE: &str = "cl_khr_mipmap_image";

fn add_extension(name: &str) -> Setup {
    Setup::plain().with_variable("MOCK_EXTENSIONS", name)
}

#[test]
fn gl_sharing_is_forwarded_only_on_request() {
    let test = isolate_test(|| {
        run_with_gl(&GlContext::new(), |gl, fixture| {
            let buffer = gl.create_gl_buffer(&compute_advanced_counters([1]));
            advance_shared(fixture, &share_buffer(fixture, 0, buffer.0.get())?, 2)?;
            assert_eq!(gl.read_gl_buffer(buffer, COUNTER_COUNT), compute_advanced_counters([1, 2]));
            Ok(())
        })
    });
    let default = add_extension("cl_khr_gl_sharing");
    let requested = default.clone().with_variable("CLUTCH_EXTENSIONS", "+cl_khr_gl_sharing");
    let rejected = requested.clone().with_variable("MOCK_REJECTS_GL_CONTEXT", "1");
    with_mock(|use_mock| {
        let outputs = test.run_each([default, requested, rejected].map(use_mock));
        let is_forwarded = |output: &String| output.contains("mock: shared an OpenGL buffer");
        assert_eq!(Vec::from_iter(outputs.iter().map(is_forwarded)), [false, true, false]);
    });
}

#[test]
fn priority_hint_reaches_vendor() {
    let body = |fixture: &Fixture| {
        let create_queue = |value: cl_uint| {
            let properties = [[CL_QUEUE_PRIORITY_KHR, value.into()]];
            Queue::with_properties(&fixture.context, fixture.device, &properties)
        };
        if !fixture.device.has_extension("cl_khr_priority_hints")? {
            assert_rejected! { CL_INVALID_VALUE: create_queue(CL_QUEUE_PRIORITY_LOW_KHR); }
            assert!(std::env::var("MOCK_EXTENSIONS").unwrap().is_empty());
            return Ok(());
        }
        assert_rejected! { CL_INVALID_VALUE: create_queue(3); }
        let (queue, counters) =
            (create_queue(CL_QUEUE_PRIORITY_LOW_KHR)?, fixture.create_counters()?);
        queue.launch(&fixture.create_advance_kernel(&counters, 1)?, COUNTER_COUNT)?;
        queue.finish()?;
        fixture.assert_advanced(&counters, [1]);
        assert!(log::read_log().contains("mock: queue properties 0x1093=0 0x1096=0x4"));
        Ok(())
    };
    run_mocked_with(["cl_khr_priority_hints", ""].map(add_extension), body);
}

#[test]
fn device_timer_follows_vendor_clock() {
    let offsets = ["0", "1000000000000"];
    let setups = offsets.map(|offset| Setup::plain().with_variable("MOCK_CLOCK_OFFSET", offset));
    run_mocked_with(setups, check_timer_brackets_launch);
}

/// An image with 8 pixels along each axis.
fn create_mipmapped(
    fixture: &Fixture,
    kind: cl_mem_object_type,
    level_count: u32,
) -> Result<Memory> {
    let description =
        cl_image_desc { num_mip_levels: level_count, ..create_image_descriptor(kind, [8; 3]) };
    cl_new!(Memory: clCreateImage(fixture.context.raw(), 0, &PIXEL_FORMAT, &description, null_mut()))
}

fn check_mip_levels(fixture: &Fixture, kind: cl_mem_object_type) -> TestResult {
    let (image, queue) = (create_mipmapped(fixture, kind, 3)?, &fixture.queue);
    let (raw, is_3d) = (image.raw(), kind == CL_MEM_OBJECT_IMAGE3D);
    assert_eq!(query_image::<cl_uint>(&image, CL_IMAGE_NUM_MIP_LEVELS)?, 3);
    // Pixel `x` of the first row of `level`.
    let locate = |x: usize, level: usize| if is_3d { [x, 0, 0, level] } else { [x, 0, level, 9] };
    let region = [1usize; 3].as_ptr();
    let read_pixel = |x, level| {
        let mut pixel = 0u32;
        let host = as_mut_void_ptr(&mut pixel);
        cl_enqueue!(queue.enqueue() => clEnqueueReadImage(raw, CL_TRUE, locate(x, level).as_ptr(), region, 0, 0, host))
            .map(|()| pixel)
    };
    for level in 0..3 {
        let pixel = 100 + level as u32;
        cl_enqueue!(queue.enqueue() => clEnqueueWriteImage(raw, CL_TRUE, locate(1, level).as_ptr(), region, 0, 0, as_void_ptr(&pixel)))?;
    }
    assert_eq!([read_pixel(1, 0)?, read_pixel(1, 1)?, read_pixel(1, 2)?], [100, 101, 102]);
    let copy_pixel = |source: [usize; 4], destination: [usize; 4]| cl_enqueue!(queue.enqueue() => clEnqueueCopyImage(raw, raw, source.as_ptr(), destination.as_ptr(), region));
    copy_pixel(locate(1, 2), locate(1, 1))?;
    assert_eq!(read_pixel(1, 1)?, 102);

    let [mut row_pitch, mut slice_pitch] = [0; 2];
    let ((), mapping) = cl_map!(queue.enqueue() => clEnqueueMapImage(raw, CL_TRUE, CL_MAP_WRITE, locate(1, 2).as_ptr(), region, &mut row_pitch, &mut slice_pitch))?;
    assert_eq!(image.get_info::<cl_uint>(CL_MEM_MAP_COUNT)?, 1);
    // SAFETY: the mapping has one pixel, and is not used after the unmap.
    unsafe {
        mapping.cast::<u32>().write(7);
        queue.enqueue().unmap(&image, mapping)?;
    }
    assert_eq!(read_pixel(1, 2)?, 7);
    assert_rejected! {
        CL_INVALID_MIP_LEVEL: read_pixel(0, 3);
        CL_INVALID_VALUE: read_pixel(2, 2);
        CL_MEM_COPY_OVERLAP: copy_pixel(locate(1, 1), locate(1, 1));
        CL_INVALID_IMAGE_DESCRIPTOR: create_mipmapped(fixture, kind, 5);
    }
    Ok(())
}

#[test]
fn origin_selects_mip_level() {
    let discrete = add_extension(MIPMAP_IMAGE).with_variable("CLUTCH_TEST_BACKEND", "discrete");
    run_mocked_with([add_extension(MIPMAP_IMAGE), discrete], |fixture| {
        check_mip_levels(fixture, CL_MEM_OBJECT_IMAGE2D)?;
        check_mip_levels(fixture, CL_MEM_OBJECT_IMAGE3D)
    });
}

#[test]
fn mip_sampler_and_image_require_extension() {
    run_mocked_with([MIPMAP_IMAGE, ""].map(add_extension), |fixture| {
        let properties = [CL_SAMPLER_LOD_MAX_KHR, 2f32.to_bits().into(), 0];
        let create_sampler =
            || cl_new!(clCreateSamplerWithProperties(fixture.context.raw(), properties.as_ptr()));
        if std::env::var("MOCK_EXTENSIONS").unwrap().is_empty() {
            assert_rejected! {
                CL_INVALID_VALUE: create_sampler();
                CL_INVALID_IMAGE_DESCRIPTOR: create_mipmapped(fixture, CL_MEM_OBJECT_IMAGE2D, 2);
            }
            return Ok(());
        }
        let (sampler, mut max_level) = (create_sampler()?, 0f32);
        let value = as_mut_void_ptr(&mut max_level);
        cl!(clGetSamplerInfo(sampler, CL_SAMPLER_LOD_MAX, 4, value, null_mut()))?;
        assert_eq!(max_level, 2.0);
        assert!(log::read_log().contains("0x1157=0x40000000"));
        Ok(cl!(clReleaseSampler(sampler))?)
    });
}
