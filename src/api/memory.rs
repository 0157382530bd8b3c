//! Buffers and pipes, and the calls that take any memory object.

use super::prelude::*;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateBuffer(
    context: Handle<Context>,
    flags: cl_mem_flags,
    size: usize,
    host_ptr: HostPointer,
    errcode_ret: OutPointer<cl_int>,
) -> cl_mem {
    // SAFETY: the application keeps `host_ptr` valid for the range given by `size`.
    let host_data = unsafe { host_ptr.to_host_data() };
    run_create_entry_point("clCreateBuffer", errcode_ret, || {
        Memory::new_buffer(context.get()?, Vec::new(), flags, 0, size, host_data)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateBufferWithProperties(
    context: Handle<Context>,
    properties: PropertiesPointer,
    flags: cl_mem_flags,
    size: usize,
    host_ptr: HostPointer,
    errcode_ret: OutPointer<cl_int>,
) -> cl_mem {
    // SAFETY: the application keeps `host_ptr` valid for the range given by `size`.
    let host_data = unsafe { host_ptr.to_host_data() };
    run_create_entry_point("clCreateBufferWithProperties", errcode_ret, || {
        Memory::new_buffer(
            context.get()?,
            // SAFETY: the specification defines the nested lists of `properties`.
            unsafe { properties.read_with_nested_lists() }?,
            flags,
            0,
            size,
            host_data,
        )
    })
}

pub unsafe extern "C" fn clCreateBufferNV(
    context: Handle<Context>,
    flags: cl_mem_flags,
    flags_nv: cl_bitfield,
    size: usize,
    host_ptr: HostPointer,
    errcode_ret: OutPointer<cl_int>,
) -> cl_mem {
    // SAFETY: the application keeps `host_ptr` valid for the range given by `size`.
    let host_data = unsafe { host_ptr.to_host_data() };
    run_create_entry_point("clCreateBufferNV", errcode_ret, || {
        Memory::new_buffer(context.get()?, Vec::new(), flags, flags_nv, size, host_data)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateSubBuffer(
    buffer: Handle<Memory>,
    flags: cl_mem_flags,
    buffer_create_type: cl_buffer_create_type,
    buffer_create_info: InPointer<[usize; 2]>,
    errcode_ret: OutPointer<cl_int>,
) -> cl_mem {
    run_create_entry_point("clCreateSubBuffer", errcode_ret, || {
        let buffer = buffer.get()?;
        ensure!(
            buffer_create_type == CL_BUFFER_CREATE_TYPE_REGION,
            CL_INVALID_VALUE,
            "invalid buffer_create_type {buffer_create_type:#x}"
        );
        let [origin, size] = buffer_create_info.get("buffer_create_info")?;
        buffer.create_sub_buffer(flags, origin, size)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreatePipe(
    context: Handle<Context>,
    flags: cl_mem_flags,
    pipe_packet_size: cl_uint,
    pipe_max_packets: cl_uint,
    properties: PropertiesPointer,
    errcode_ret: OutPointer<cl_int>,
) -> cl_mem {
    run_create_entry_point("clCreatePipe", errcode_ret, || {
        Memory::create_pipe(
            context.get()?,
            flags,
            pipe_packet_size,
            pipe_max_packets,
            properties.read_pairs(CL_INVALID_VALUE)?,
        )
    })
}

define_retain_release!(Memory, clRetainMemObject, clReleaseMemObject);

define_info_query!(clGetMemObjectInfo(memobj: Handle<Memory>, param_name: cl_mem_info) => memobj.get()?.get_info(param_name));

define_info_query!(clGetPipeInfo(pipe: Handle<Memory>, param_name: cl_pipe_info) => pipe.get()?.get_pipe_info(param_name));

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetMemObjectDestructorCallback(
    memobj: Handle<Memory>,
    pfn_notify: Option<ObjectCallback>,
    user_data: Address,
) -> cl_int {
    run_entry_point("clSetMemObjectDestructorCallback", || {
        let memobj = memobj.get()?;
        let callback = require_callback(pfn_notify)?;
        // SAFETY: this call registers `callback` for `memobj` and `user_data`.
        memobj.add_destructor(unsafe { bind_callback(callback, memobj, user_data) });
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueMapBuffer(
    command_queue: Handle<Queue>,
    buffer: Handle<Memory>,
    blocking_map: cl_bool,
    map_flags: cl_map_flags,
    offset: usize,
    size: usize,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
    errcode_ret: OutPointer<cl_int>,
) -> *mut c_void {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    run_pointer_entry_point("clEnqueueMapBuffer", errcode_ret, || {
        let mut address = Address::default();
        event_args.enqueue_command(command_queue.get()?, CL_COMMAND_MAP_BUFFER, |builder| {
            let (mapped, enqueued) = builder.map_buffer(
                buffer.get()?,
                blocking_map != CL_FALSE,
                map_flags,
                offset,
                size,
            )?;
            address = mapped.address;
            Ok(enqueued)
        })?;
        Ok(address.as_pointer())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueUnmapMemObject(
    command_queue: Handle<Queue>,
    memobj: Handle<Memory>,
    mapped_ptr: Address,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    run_enqueue_entry_point(
        "clEnqueueUnmapMemObject",
        command_queue,
        event_args,
        CL_COMMAND_UNMAP_MEM_OBJECT,
        |builder| builder.unmap_memory(memobj.get()?, mapped_ptr),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueMigrateMemObjects(
    command_queue: Handle<Queue>,
    num_mem_objects: cl_uint,
    mem_objects: *const Handle<Memory>,
    flags: cl_mem_migration_flags,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: each array is null or has as many elements as its count parameter specifies.
    let (event_args, mem_objects) = unsafe {
        (
            EventArgs::new(num_events_in_wait_list, event_wait_list, event),
            resolve_nonempty_handles("mem_objects", mem_objects, num_mem_objects),
        )
    };
    build_and_enqueue_command(
        "clEnqueueMigrateMemObjects",
        command_queue,
        event_args,
        CL_COMMAND_MIGRATE_MEM_OBJECTS,
        CL_FALSE,
        |builder| builder.migrate_memory(&mem_objects?, flags),
    )
}
