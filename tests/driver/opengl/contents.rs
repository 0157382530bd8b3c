//! The contents of shared objects, and the application's OpenGL state.

use khronos_egl as egl;

use super::*;

const SIZE: [i32; 2] = [5, 3];
const BYTE_COUNT: usize = 60;

fn create_pixels(start: u8) -> Vec<u8> {
    (start..).take(BYTE_COUNT).collect()
}

fn list_image_formats(fixture: &Fixture) -> Result<Vec<[cl_uint; 2]>> {
    let (context, mut formats) = (fixture.context.raw(), vec![[0; 2]; 512]);
    let (kind, pointer) = (CL_MEM_OBJECT_IMAGE2D, formats.as_mut_ptr().cast());
    cl!(clGetSupportedImageFormats(context, CL_MEM_READ_WRITE, kind, 512, pointer, null_mut()))?;
    Ok(formats)
}

fn check_buffer_round_trip(gl: &GlContext, fixture: &Fixture) -> TestResult {
    let buffer = gl.create_gl_buffer(&compute_advanced_counters([1]));
    let counters = share_buffer(fixture, CL_MEM_READ_WRITE, buffer.0.get())?;
    assert_eq!(query_object(&counters)?, [CL_GL_OBJECT_BUFFER, buffer.0.get()]);
    advance_shared(fixture, &counters, 2)?;
    assert_eq!(gl.read_gl_buffer(buffer, COUNTER_COUNT), compute_advanced_counters([1, 2]));

    let changed = compute_advanced_counters([7]);
    gl!(gl.buffer_sub_data_u8_slice(glow::ARRAY_BUFFER, 0, bytemuck::cast_slice(&changed)));
    advance_shared(fixture, &counters, 3)?;
    assert_eq!(gl.read_gl_buffer(buffer, COUNTER_COUNT), compute_advanced_counters([7, 3]));
    Ok(())
}

fn check_texture_round_trip(gl: &GlContext, fixture: &Fixture) -> TestResult {
    let texture = gl.create_bound_texture(glow::TEXTURE_2D);
    gl.define_level(0, glow::RGBA8, [11, 7], &[]);
    gl.define_level(1, glow::RGBA8, SIZE, &create_pixels(1));
    gl!(gl.tex_parameter_i32(glow::TEXTURE_2D, glow::TEXTURE_MAX_LEVEL, 1));
    let image = share_texture(fixture, glow::TEXTURE_2D, 1, texture.0.get())?;
    assert_eq!(query_object(&image)?, [CL_GL_OBJECT_TEXTURE2D, texture.0.get()]);
    assert_eq!(query_texture(&image, CL_GL_TEXTURE_TARGET)?, glow::TEXTURE_2D);
    assert_eq!(query_texture(&image, CL_GL_MIPMAP_LEVEL)?, 1);
    assert_eq!(exchange_pixels(fixture, &image, &create_pixels(100))?, create_pixels(1));
    gl.attach_texture(texture, 1);
    assert_eq!(gl.read_framebuffer(SIZE), create_pixels(100));
    Ok(())
}

fn check_renderbuffer_round_trip(gl: &GlContext, fixture: &Fixture) -> TestResult {
    let renderbuffer = gl.create_gl_renderbuffer(0, SIZE);
    let image = share_renderbuffer(fixture, renderbuffer.0.get())?;
    gl.bind_new_framebuffer();
    gl! {
        let (slot, target) = (glow::COLOR_ATTACHMENT0, glow::RENDERBUFFER);
        gl.framebuffer_renderbuffer(glow::FRAMEBUFFER, slot, target, Some(renderbuffer));
        gl.clear_color(1.0, 0.0, 0.0, 1.0);
        gl.clear(glow::COLOR_BUFFER_BIT);
    }
    assert_eq!(exchange_pixels(fixture, &image, &create_pixels(9))?, [255, 0, 0, 255].repeat(15));
    assert_eq!(gl.read_framebuffer(SIZE), create_pixels(9));
    Ok(())
}

fn check_round_trips(gl: &GlContext, fixture: &Fixture) -> TestResult {
    check_buffer_round_trip(gl, fixture)?;
    check_texture_round_trip(gl, fixture)?;
    check_renderbuffer_round_trip(gl, fixture)
}

#[test]
fn contents_pass_both_ways_with_implicit_synchronization() {
    run_shared(check_round_trips);
}

#[test]
fn opengl_es_context_shares() {
    let create_context = || GlContext::with_attributes(egl::OPENGL_ES_API, &[]);
    isolate_test(|| run_with_gl(&create_context(), check_round_trips))
        .run(&request_sharing(Setup::plain()));
}

#[test]
fn context_with_reset_notification_shares() {
    let strategy = [egl::CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY, egl::LOSE_CONTEXT_ON_RESET];
    let create_context = || GlContext::with_attributes(egl::OPENGL_API, &strategy);
    isolate_test(|| run_with_gl(&create_context(), check_buffer_round_trip))
        .run(&request_sharing(Setup::plain()));
}

#[test]
fn large_immutable_buffer_is_copied_whole() {
    run_shared(|gl, fixture| {
        let contents: Vec<u32> = (0..(17 * MIB / 4) as u32).collect();
        let buffer = gl.create_gl_buffer(&[]);
        let (size, bytes) = (17 * MIB as i32, bytemuck::cast_slice(&contents));
        gl!(gl.buffer_storage(glow::ARRAY_BUFFER, size, Some(bytes), glow::MAP_READ_BIT));
        let shared = share_buffer(fixture, CL_MEM_READ_ONLY, buffer.0.get())?;
        fixture.queue.enqueue_after(&[]).acquire_gl(&shared)?;
        assert_slices_equal(&fixture.read_buffer::<u32>(&shared)?, &contents, "contents");
        // `CL_MEM_READ_ONLY` restricts only kernels.
        let reversed: Vec<u32> = contents.into_iter().rev().collect();
        fixture.queue.write(&shared, &reversed)?;
        fixture.queue.enqueue_after(&[]).release_gl(&shared)?;
        assert_slices_equal(&gl.read_gl_buffer(buffer, reversed.len()), &reversed, "contents");
        Ok(())
    });
}

#[test]
fn application_state_and_current_context_are_unchanged() {
    run_shared(|gl, fixture| {
        let texture = gl.create_bound_texture(glow::TEXTURE_2D);
        gl.define_level(0, glow::RGBA8, SIZE, &create_pixels(1));
        // Each of these would corrupt a transfer in the application's context.
        let (other_texture, buffer) =
            (gl.create_bound_texture(glow::TEXTURE_2D), gl.create_gl_buffer(&[0; 64]));
        gl! {
            gl.bind_buffer(glow::PIXEL_UNPACK_BUFFER, Some(buffer));
            gl.pixel_store_i32(glow::UNPACK_ROW_LENGTH, 9);
            // Leaves `GL_INVALID_ENUM` set.
            gl.enable(0);
        }
        let image = share_texture(fixture, glow::TEXTURE_2D, 0, texture.0.get())?;
        assert_eq!(exchange_pixels(fixture, &image, &create_pixels(2))?, create_pixels(1));
        assert!(share_texture(fixture, glow::TEXTURE_3D, 0, texture.0.get()).is_err());

        assert_eq!(gl.egl.get_current_context(), Some(gl.context));
        assert_eq!(
            [gl!(gl.get_error()), gl!(gl.get_error())],
            [glow::INVALID_ENUM, glow::NO_ERROR]
        );
        let names =
            [glow::TEXTURE_BINDING_2D, glow::PIXEL_UNPACK_BUFFER_BINDING, glow::UNPACK_ROW_LENGTH];
        let state = names.map(|name| gl!(gl.get_parameter_i32(name)) as u32);
        assert_eq!(state, [other_texture.0.get(), buffer.0.get(), 9]);
        gl.attach_texture(texture, 0);
        assert_eq!(gl.read_framebuffer(SIZE), create_pixels(2));
        Ok(())
    });
}

#[test]
fn objects_are_released_after_display_is_terminated() {
    let test = isolate_test(|| {
        run_with_gl(&GlContext::new(), |gl, fixture| {
            let buffer = share_buffer(fixture, 0, gl.create_gl_buffer(&[1]).0.get())?;
            gl.egl.make_current(gl.display, None, None, None).unwrap();
            gl.egl.terminate(gl.display).unwrap();
            assert_rejected! {
                CL_INVALID_GL_OBJECT: fixture.queue.enqueue_after(&[]).acquire_gl(&buffer);
            }
            Ok(())
        })
    });
    test.run(&request_sharing(Setup::plain()));
}

#[test]
fn opengl_is_not_loaded_without_gl_context() {
    run_with_setups([request_sharing(Setup::plain())], |fixture| {
        assert!(fixture.device.has_extension("cl_khr_gl_sharing")?);
        let mappings = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert!(!mappings.contains("/libEGL.so") && !mappings.contains("/libGL.so"));
        Ok(())
    });
}

#[test]
fn one_and_two_channel_signed_and_srgb_formats_keep_their_bytes() {
    run_shared(|gl, fixture| {
        use glow::*;
        let formats = [
            (R8, RED, UNSIGNED_BYTE, 1, [CL_R, CL_UNORM_INT8]),
            (R16_SNORM, RED, SHORT, 2, [CL_R, CL_SNORM_INT16]),
            (R32I, RED_INTEGER, INT, 4, [CL_R, CL_SIGNED_INT32]),
            (RG16F, RG, HALF_FLOAT, 4, [CL_RG, CL_HALF_FLOAT]),
            (RGBA8_SNORM, RGBA, BYTE, 4, [CL_RGBA, CL_SNORM_INT8]),
            (SRGB8_ALPHA8, RGBA, UNSIGNED_BYTE, 4, [CL_sRGBA, CL_UNORM_INT8]),
        ];
        gl!(gl.pixel_store_i32(UNPACK_ALIGNMENT, 1));
        gl!(gl.pixel_store_i32(PACK_ALIGNMENT, 1));
        for (internal, format, kind, pixel_size, image_format @ [order, channel_type]) in formats {
            let [initial, written] =
                [1, 130].map(|start| create_pixels(start)[..15 * pixel_size].to_vec());
            let texture = gl.create_bound_texture(TEXTURE_2D);
            let pixels = PixelUnpackData::Slice(Some(&initial));
            gl!(gl.tex_image_2d(TEXTURE_2D, 0, internal as i32, 5, 3, 0, format, kind, pixels));
            let share = || share_texture(fixture, TEXTURE_2D, 0, texture.0.get());
            if !list_image_formats(fixture)?.contains(&[order, channel_type]) {
                assert_rejected! { CL_INVALID_IMAGE_FORMAT_DESCRIPTOR: share(); }
                continue;
            }
            let image = share()?;
            assert_eq!(query_image::<[cl_uint; 2]>(&image, CL_IMAGE_FORMAT)?, image_format);
            assert_eq!(exchange_pixels(fixture, &image, &written)?, initial);
            let mut actual = vec![0; written.len()];
            gl!(gl.get_tex_image(
                TEXTURE_2D,
                0,
                format,
                kind,
                PixelPackData::Slice(Some(&mut actual))
            ));
            assert_eq!(actual, written, "internal format {internal:#x}");
        }
        Ok(())
    });
}
