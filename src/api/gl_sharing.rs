//! `cl_khr_gl_sharing` and `cl_khr_gl_event`.

use super::platform::initialize_platforms;
use super::prelude::*;
use crate::command::OwnershipDirection;
use crate::opengl::GlName;

define_info_query!(clGetGLContextInfoKHR(properties: PropertiesPointer, param_name: cl_gl_context_info) => {
    initialize_platforms();
    Context::get_gl_context_info(&properties.read_pairs(CL_INVALID_VALUE)?, param_name)
});

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateFromGLBuffer(
    context: Handle<Context>,
    flags: cl_mem_flags,
    bufobj: cl_GLuint,
    errcode_ret: OutPointer<cl_int>,
) -> cl_mem {
    run_create_entry_point("clCreateFromGLBuffer", errcode_ret, || {
        Memory::from_gl_object(context.get()?, flags, GlName::Buffer(bufobj))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateFromGLRenderbuffer(
    context: Handle<Context>,
    flags: cl_mem_flags,
    renderbuffer: cl_GLuint,
    errcode_ret: OutPointer<cl_int>,
) -> cl_mem {
    run_create_entry_point("clCreateFromGLRenderbuffer", errcode_ret, || {
        Memory::from_gl_object(context.get()?, flags, GlName::Renderbuffer(renderbuffer))
    })
}

/// Defines an entry point that shares a texture whose object type matches `$object_types`.
macro_rules! define_texture_creation {
    ($name:ident, $object_types:pat) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            context: Handle<Context>,
            flags: cl_mem_flags,
            target: cl_GLenum,
            miplevel: cl_GLint,
            texture: cl_GLuint,
            errcode_ret: OutPointer<cl_int>,
        ) -> cl_mem {
            run_create_entry_point(stringify!($name), errcode_ret, || {
                let context = context.get()?;
                let name = GlName::Texture { name: texture, target, level: miplevel };
                ensure!(
                    matches!(name.get_object_type(), Some($object_types)),
                    CL_INVALID_VALUE,
                    "invalid texture_target {target:#x}"
                );
                Memory::from_gl_object(context, flags, name)
            })
        }
    };
}

define_texture_creation!(clCreateFromGLTexture, 1..);
define_texture_creation!(clCreateFromGLTexture2D, CL_GL_OBJECT_TEXTURE2D);
define_texture_creation!(clCreateFromGLTexture3D, CL_GL_OBJECT_TEXTURE3D);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetGLObjectInfo(
    memobj: Handle<Memory>,
    gl_object_type: OutPointer<cl_gl_object_type>,
    gl_object_name: OutPointer<cl_GLuint>,
) -> cl_int {
    run_entry_point("clGetGLObjectInfo", || {
        let name = memobj.get()?.get_gl_name()?;
        gl_object_type.set(name.get_object_type().unwrap_or_default());
        gl_object_name.set(name.get_number());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetGLTextureInfo(
    memobj: Handle<Memory>,
    param_name: cl_gl_texture_info,
    param_value_size: usize,
    param_value: *mut c_void,
    param_value_size_ret: OutPointer<usize>,
) -> cl_int {
    // SAFETY: `param_value` is null or writable for `param_value_size` bytes.
    let writer = unsafe { InfoWriter::new(param_value_size, param_value, param_value_size_ret) };
    run_info_query("clGetGLTextureInfo", writer, || {
        let info = memobj.get()?.get_gl_texture_info(param_name)?;
        ensure!(
            !param_value.is_null() || param_value_size_ret.is_requested(),
            CL_INVALID_VALUE,
            "param_value and param_value_size_ret are NULL"
        );
        Ok(info)
    })
}

/// Defines the acquire or the release entry point.
macro_rules! define_gl_transfer {
    ($name:ident, $command_type:ident, $direction:ident) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            command_queue: Handle<Queue>,
            num_objects: cl_uint,
            mem_objects: *const Handle<Memory>,
            num_events_in_wait_list: cl_uint,
            event_wait_list: *const Handle<Event>,
            event: OutPointer<cl_event>,
        ) -> cl_int {
            run_entry_point(stringify!($name), || {
                let (queue, direction) = (command_queue.get()?, OwnershipDirection::$direction);
                // SAFETY: each list is null or has the given number of elements.
                let (mem_objects, wait_list) = unsafe {
                    let (count, code) = (num_events_in_wait_list, CL_INVALID_EVENT_WAIT_LIST);
                    (
                        resolve_handles("mem_objects", mem_objects, num_objects)?,
                        to_checked_slice("event_wait_list", event_wait_list, count, code)?,
                    )
                };
                // Only an acquire accepts an event that is linked to a sync object.
                let (mut gl_events, mut other_events) = (Vec::new(), Vec::new());
                for &handle in wait_list {
                    match handle.get().ok().filter(|event| event.get_gl_fence().is_some()) {
                        Some(event) if direction == OwnershipDirection::Acquire => {
                            gl_events.push(event)
                        }
                        _ => other_events.push(handle),
                    }
                }
                EventArgs::from_slice(&other_events, event).enqueue_command(
                    queue,
                    $command_type,
                    |builder| builder.enqueue_gl_transfer(direction, &mem_objects, &gl_events),
                )
            })
        }
    };
}

define_gl_transfer!(clEnqueueAcquireGLObjects, CL_COMMAND_ACQUIRE_GL_OBJECTS, Acquire);
define_gl_transfer!(clEnqueueReleaseGLObjects, CL_COMMAND_RELEASE_GL_OBJECTS, Release);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateEventFromGLsyncKHR(
    context: Handle<Context>,
    sync: Address,
    errcode_ret: OutPointer<cl_int>,
) -> cl_event {
    run_create_entry_point("clCreateEventFromGLsyncKHR", errcode_ret, || {
        Event::from_gl_sync(context.get()?, sync)
    })
}
