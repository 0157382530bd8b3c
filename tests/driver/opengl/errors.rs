//! Invalid contexts and objects.

use glow::{TEXTURE_2D, TEXTURE_3D};

use super::*;

#[test]
fn invalid_context_properties_are_rejected() {
    run_shared(|gl, fixture| {
        let properties @ [context_name, context, display_name, display] = gl.get_properties();
        let extend = |extra: [isize; 2]| [&properties[..], &extra].concat();
        let invalid_context = [context_name, context + 8, display_name, display];
        let current_device = CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR;
        assert_eq!(query_device(&properties, current_device)?, fixture.device.raw());
        assert_rejected! {
            CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR: create_context(&invalid_context);
            CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR: create_context(&properties[..2]);
            CL_INVALID_OPERATION: create_context(&extend([CL_GLX_DISPLAY_KHR, 8]));
            CL_INVALID_OPERATION: create_context(&extend([CL_WGL_HDC_KHR, 8]));
            CL_INVALID_PROPERTY: create_context(&extend([CL_CONTEXT_INTEROP_USER_SYNC, 1]));
            CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR: query_device(&invalid_context, current_device);
            CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR: query_device(&[], current_device);
            CL_INVALID_VALUE: query_device(&extend([0x7777, 1]), current_device);
            CL_INVALID_VALUE: query_device(&properties, CL_DEVICE_TYPE);
        }
        let (plain, name) = (Fixture::new()?, gl.create_gl_buffer(&[0]).0.get());
        let shared = share_buffer(fixture, 0, name)?;
        assert_rejected! {
            CL_INVALID_CONTEXT: share_buffer(&plain, 0, name);
            CL_INVALID_CONTEXT: create_sync_event(&plain, null_mut());
            CL_INVALID_CONTEXT: plain.queue.enqueue_after(&[]).acquire_gl(&shared);
        }
        Ok(())
    });
}

#[test]
fn invalid_objects_are_rejected_at_creation() {
    run_shared(|gl, fixture| {
        let create_texture = |format, filter: u32| {
            let texture = gl.create_bound_texture(TEXTURE_2D);
            gl.define_level(0, format, [4, 4], &[]);
            gl!(gl.tex_parameter_i32(TEXTURE_2D, glow::TEXTURE_MIN_FILTER, filter as i32));
            texture.0.get()
        };
        let valid = create_texture(glow::RGBA8, glow::NEAREST);
        let incomplete = create_texture(glow::RGBA8, glow::NEAREST_MIPMAP_LINEAR);
        let unmapped = create_texture(glow::RGB5_A1, glow::NEAREST);
        let undefined = gl.create_bound_texture(TEXTURE_2D).0.get();
        let [buffer, empty] = [&[0][..], &[]].map(|contents| gl.create_gl_buffer(contents).0.get());
        let multisampled = gl.create_gl_renderbuffer(4, [4, 4]).0.get();
        assert_rejected! {
            CL_INVALID_VALUE: share_buffer(fixture, CL_MEM_USE_HOST_PTR, buffer);
            CL_INVALID_GL_OBJECT: share_buffer(fixture, 0, 0);
            CL_INVALID_GL_OBJECT: share_buffer(fixture, 0, 999);
            CL_INVALID_GL_OBJECT: share_buffer(fixture, 0, empty);
            CL_INVALID_VALUE: share_texture(fixture, glow::TEXTURE_CUBE_MAP, 0, valid);
            CL_INVALID_GL_OBJECT: share_texture(fixture, TEXTURE_2D, 0, 999);
            CL_INVALID_GL_OBJECT: share_texture(fixture, TEXTURE_3D, 0, valid);
            CL_INVALID_GL_OBJECT: share_texture(fixture, TEXTURE_2D, 1, valid);
            CL_INVALID_GL_OBJECT: share_texture(fixture, TEXTURE_2D, 0, incomplete);
            CL_INVALID_GL_OBJECT: share_texture(fixture, TEXTURE_2D, 0, undefined);
            CL_INVALID_MIP_LEVEL: share_texture(fixture, TEXTURE_2D, -1, valid);
            CL_INVALID_MIP_LEVEL: share_texture(fixture, TEXTURE_2D, 3, valid);
            CL_INVALID_IMAGE_FORMAT_DESCRIPTOR: share_texture(fixture, TEXTURE_2D, 0, unmapped);
            CL_INVALID_GL_OBJECT: share_renderbuffer(fixture, 999);
            CL_INVALID_OPERATION: share_renderbuffer(fixture, multisampled);
            CL_INVALID_GL_OBJECT: create_sync_event(fixture, null_mut());
        }
        let unused_name = glow::NativeTexture(999.try_into().unwrap());
        assert!(!gl!(gl.is_texture(unused_name)));
        Ok(())
    });
}

#[test]
fn ordinary_and_unacquired_objects_are_rejected() {
    run_shared(|gl, fixture| {
        let ordinary = fixture.create_counters()?;
        let shared = share_buffer(fixture, 0, gl.create_gl_buffer(&[0; COUNTER_COUNT]).0.get())?;
        let kernel = fixture.create_advance_kernel(&shared, 1)?;
        for _ in 0..2 {
            assert_rejected! {
                CL_INVALID_GL_OBJECT: fixture.queue.launch(&kernel, COUNTER_COUNT);
                CL_INVALID_GL_OBJECT: fixture.read_buffer::<u32>(&shared);
                CL_INVALID_GL_OBJECT: fixture.queue.enqueue_after(&[]).release_gl(&shared);
            }
            advance_shared(fixture, &shared, 1)?;
        }
        assert_rejected! {
            CL_INVALID_GL_OBJECT: fixture.queue.enqueue_after(&[]).acquire_gl(&ordinary);
            CL_INVALID_GL_OBJECT: query_object(&ordinary);
            CL_INVALID_GL_OBJECT: query_texture(&shared, CL_GL_MIPMAP_LEVEL);
        }
        Ok(())
    });
}

#[test]
fn deleted_or_redefined_objects_are_rejected() {
    run_shared(|gl, fixture| {
        let (buffer, texture) = (gl.create_gl_buffer(&[0]), gl.create_bound_texture(TEXTURE_2D));
        gl.define_level(0, glow::RGBA8, [4, 4], &[]);
        let deleted = share_buffer(fixture, 0, buffer.0.get())?;
        let redefined = share_texture(fixture, TEXTURE_2D, 0, texture.0.get())?;
        let (queue, start) = (fixture.create_in_order_queue()?, fixture.create_user_event()?);
        let acquire = queue.enqueue_after(&[&start]).acquire_gl(&redefined)?;
        gl!(gl.delete_buffer(buffer));
        gl.define_level(0, glow::RGBA8, [512, 512], &[]);
        assert_rejected! {
            CL_INVALID_GL_OBJECT: fixture.queue.enqueue_after(&[]).acquire_gl(&deleted);
            CL_INVALID_GL_OBJECT: fixture.queue.enqueue_after(&[]).acquire_gl(&redefined);
        }
        start.complete()?;
        assert_fails(&acquire);
        assert_eq!(acquire.get_status()?, CL_INVALID_GL_OBJECT);
        Ok(())
    });
}

#[test]
fn suggested_local_size_needs_no_acquire() {
    run_shared(|gl, fixture| {
        let shared = share_buffer(fixture, 0, gl.create_gl_buffer(&[0; COUNTER_COUNT]).0.get())?;
        let (kernel, mut local_size) = (fixture.create_advance_kernel(&shared, 1)?, 0);
        let (queue, kernel) = (fixture.queue.raw(), kernel.raw());
        let code = {
            let platform = fixture.device.platform()?;
            let address =
                platform.get_extension_function("clGetKernelSuggestedLocalWorkSizeKHR")?;
            // SAFETY: the address is that function's, and both sizes have one element.
            unsafe {
                let function: clGetKernelSuggestedLocalWorkSizeKHR_t = std::mem::transmute(address);
                function.unwrap()(queue, kernel, 1, null(), &COUNTER_COUNT, &mut local_size)
            }
        };
        assert_eq!(code, CL_SUCCESS);
        assert!(COUNTER_COUNT.is_multiple_of(local_size));
        Ok(())
    });
}
