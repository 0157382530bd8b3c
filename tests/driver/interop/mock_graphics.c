/* The mock's OpenGL buffers, mipmaps, priority hints and device clock; part of mock_vendor.c.
 *
 * A shared buffer is a copy, which an acquire and a release synchronize through the OpenGL context
 * that the vendor's context was created with. Each level of a mipmapped image is an image of its
 * own, which only reads, writes, copies and maps select. MOCK_CLOCK_OFFSET is added to profiling times. */

static void *gl_context;

static void *find_gl_function(const char *name) {
    void *library = dlopen("libEGL.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (((void *(*)(void))dlsym(library, "eglGetCurrentContext"))() != gl_context) abort();
    return ((void *(*)(const char *))dlsym(library, "eglGetProcAddress"))(name);
}

#define GL(name, types, ...) ((void(*) types)find_gl_function(#name))(__VA_ARGS__)
enum { COPY_WRITE_BUFFER = 0x8F37, BUFFER_SIZE = 0x8764 };

static cl_context create_shared_context(const cl_context_properties *properties, cl_uint count,
                                        const cl_device_id *devices,
                                        void (*notify)(const char *, const void *, size_t, void *),
                                        void *data, cl_int *code) {
    for (const cl_context_properties *pair = properties; *pair; pair += 2) {
        if (pair[0] != CL_GL_CONTEXT_KHR) continue;
        if (getenv("MOCK_REJECTS_GL_CONTEXT")) return set_error(code, CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR);
        gl_context = (void *)pair[1];
    }
    return create_context(properties, count, devices, notify, data, code);
}

/* Only the latest buffer is shared. */
static struct { unsigned name; int size; } gl_buffer;

static cl_mem create_from_gl_buffer(cl_context context, cl_mem_flags flags, cl_GLuint name, cl_int *code) {
    GL(glBindBuffer, (unsigned, unsigned), COPY_WRITE_BUFFER, gl_buffer.name = name);
    GL(glGetBufferParameteriv, (unsigned, unsigned, int *), COPY_WRITE_BUFFER, BUFFER_SIZE, &gl_buffer.size);
    fputs("mock: shared an OpenGL buffer\n", stderr);
    return vendor->clCreateBuffer(context, flags, gl_buffer.size, NULL, code);
}

static cl_int acquire_gl_buffer(cl_command_queue queue, cl_uint, const cl_mem *memories, WAIT_LIST) {
    char bytes[gl_buffer.size];
    GL(glGetBufferSubData, (unsigned, long, long, void *), COPY_WRITE_BUFFER, 0, sizeof bytes, bytes);
    return vendor->clEnqueueWriteBuffer(queue, *memories, CL_TRUE, 0, sizeof bytes, bytes, count, wait_list, event);
}

static cl_int release_gl_buffer(cl_command_queue queue, cl_uint, const cl_mem *memories, WAIT_LIST) {
    char bytes[gl_buffer.size];
    cl_int code = vendor->clEnqueueReadBuffer(queue, *memories, CL_TRUE, 0, sizeof bytes, bytes, count, wait_list, event);
    GL(glBufferSubData, (unsigned, long, long, void *), COPY_WRITE_BUFFER, 0, sizeof bytes, bytes);
    return code;
}

/* Only the latest mipmapped image has levels. It is 2D or 3D. */
static struct { cl_mem levels[8], mapped_level; int level_axis; } mipmaps;

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *description, void *host, cl_int *code) {
    cl_image_desc level = *description;
    level.num_mip_levels = 0;
    if (description->num_mip_levels == 0) return vendor->clCreateImage(context, flags, format, &level, host, code);
    for (cl_uint index = 0; index < description->num_mip_levels; index++) {
        mipmaps.levels[index] = vendor->clCreateImage(context, flags, format, &level, host, code);
        level.image_width /= 2, level.image_height /= 2, level.image_depth /= 2;
    }
    mipmaps.level_axis = description->image_type == CL_MEM_OBJECT_IMAGE3D ? 3 : 2;
    return mipmaps.levels[0];
}

typedef struct { cl_mem image; size_t origin[3]; } ImageLocation;

static ImageLocation select_level(cl_mem image, const size_t *origin) {
    if (image != mipmaps.levels[0]) return (ImageLocation){image, {origin[0], origin[1], origin[2]}};
    size_t depth = mipmaps.level_axis == 3 ? origin[2] : 0;
    return (ImageLocation){mipmaps.levels[origin[mipmaps.level_axis]], {origin[0], origin[1], depth}};
}

static cl_int read_image(cl_command_queue queue, cl_mem image, cl_bool blocking, const size_t *origin,
                         const size_t *region, size_t row_pitch, size_t slice_pitch, void *host, WAIT_LIST) {
    ImageLocation level = select_level(image, origin);
    return vendor->clEnqueueReadImage(queue, level.image, blocking, level.origin, region, row_pitch, slice_pitch,
                                      host, count, wait_list, event);
}

static cl_int write_image(cl_command_queue queue, cl_mem image, cl_bool blocking, const size_t *origin,
                          const size_t *region, size_t row_pitch, size_t slice_pitch, const void *host, WAIT_LIST) {
    ImageLocation level = select_level(image, origin);
    return vendor->clEnqueueWriteImage(queue, level.image, blocking, level.origin, region, row_pitch, slice_pitch,
                                       host, count, wait_list, event);
}

static cl_int copy_image(cl_command_queue queue, cl_mem source, cl_mem destination, const size_t *source_origin,
                         const size_t *destination_origin, const size_t *region, WAIT_LIST) {
    ImageLocation from = select_level(source, source_origin), to = select_level(destination, destination_origin);
    return vendor->clEnqueueCopyImage(queue, from.image, to.image, from.origin, to.origin, region, count,
                                      wait_list, event);
}

static void *map_image(cl_command_queue queue, cl_mem image, cl_bool blocking, cl_map_flags flags,
                       const size_t *origin, const size_t *region, size_t *row_pitch, size_t *slice_pitch,
                       WAIT_LIST, cl_int *code) {
    ImageLocation level = select_level(image, origin);
    if (image == mipmaps.levels[0]) mipmaps.mapped_level = level.image;
    return vendor->clEnqueueMapImage(queue, level.image, blocking, flags, level.origin, region, row_pitch,
                                     slice_pitch, count, wait_list, event, code);
}

static cl_int unmap_memory(cl_command_queue queue, cl_mem memory, void *address, WAIT_LIST) {
    if (memory == mipmaps.levels[0]) memory = mipmaps.mapped_level;
    return vendor->clEnqueueUnmapMemObject(queue, memory, address, count, wait_list, event);
}

static void print_properties(const char *object_name, const cl_properties *properties) {
    fprintf(stderr, "mock: %s properties", object_name);
    for (; *properties; properties += 2) fprintf(stderr, " %#lx=%#lx", properties[0], properties[1]);
    fputs("\n", stderr);
}

static cl_sampler create_sampler(cl_context context, const cl_sampler_properties *properties, cl_int *code) {
    print_properties("sampler", properties);
    return vendor->clCreateSampler(context, CL_TRUE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST, code);
}

static cl_command_queue create_queue(cl_context context, cl_device_id device, const cl_queue_properties *properties,
                                     cl_int *code) {
    print_properties("queue", properties);
    return vendor->clCreateCommandQueue(context, device, properties[1], code);
}

static cl_int get_profiling_info(cl_event event, cl_profiling_info name, INFO_PARAMETERS) {
    cl_int code = vendor->clGetEventProfilingInfo(event, name, capacity, value, size_ret);
    return *(cl_ulong *)value += atoll(getenv("MOCK_CLOCK_OFFSET")), code;
}

static void install_graphics_functions(void) {
    table.clCreateContext = create_shared_context;
    table.clCreateFromGLBuffer = create_from_gl_buffer;
    table.clEnqueueAcquireGLObjects = acquire_gl_buffer;
    table.clEnqueueReleaseGLObjects = release_gl_buffer;
    table.clCreateImage = create_image;
    table.clEnqueueReadImage = read_image;
    table.clEnqueueWriteImage = write_image;
    table.clEnqueueCopyImage = copy_image;
    table.clEnqueueMapImage = map_image;
    table.clEnqueueUnmapMemObject = unmap_memory;
    table.clCreateSamplerWithProperties = create_sampler;
    table.clCreateCommandQueueWithProperties = create_queue;
    if (getenv("MOCK_CLOCK_OFFSET")) table.clGetEventProfilingInfo = get_profiling_info;
}
