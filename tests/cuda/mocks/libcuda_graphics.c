/* The mock's graphics interoperation, over the process's real OpenGL.
 *
 * A map copies the object into new memory, so its address changes each time, and an unmap copies it
 * back. Only buffers and GL_RGBA8 2D textures can be registered. */

#include "libcuda.h"
#include <dlfcn.h>

enum {
    TEXTURE_2D = 0x0DE1, TEXTURE_WIDTH = 0x1000, TEXTURE_HEIGHT = 0x1001, UNSIGNED_BYTE = 0x1401,
    RGBA = 0x1908, BUFFER_SIZE = 0x8764, COPY_WRITE_BUFFER = 0x8F37,
};

typedef struct {
    Object object;
    unsigned name, target;
    int width, height;
    /* A device address or an array. */
    void *mapping;
} Resource;

static void *find_gl_function(const char *name) {
    void *library = dlopen("libEGL.so.1", RTLD_NOW | RTLD_NOLOAD);
    REQUIRE(library && ((void *(*)(void))dlsym(library, "eglGetCurrentContext"))());
    return ((void *(*)(const char *))dlsym(library, "eglGetProcAddress"))(name);
}

#define GL(name, types, ...) ((void(*) types)find_gl_function(#name))(__VA_ARGS__)

static int register_object(Resource **result, unsigned name, unsigned target, unsigned flags) {
    REQUIRE(flags == 0 && find_gl_function("glFinish"));
    *result = create_object(GRAPHICS_RESOURCE, sizeof **result);
    return (*result)->name = name, (*result)->target = target, 0;
}

int cuGraphicsGLRegisterBuffer(Resource **result, unsigned name, unsigned flags) {
    ENTER;
    return register_object(result, name, COPY_WRITE_BUFFER, flags);
}

int cuGraphicsGLRegisterImage(Resource **result, unsigned name, unsigned target, unsigned flags) {
    ENTER;
    return target == TEXTURE_2D ? register_object(result, name, target, flags) : INVALID_VALUE;
}

int cuGraphicsUnregisterResource(Resource *resource) {
    LOCK;
    REQUIRE(!resource->mapping);
    return destroy_object(resource, GRAPHICS_RESOURCE);
}

int cuGraphicsMapResources(unsigned count, Resource **resources, Stream *stream) {
    ENTER;
    Resource *resource = check_object(*resources, GRAPHICS_RESOURCE);
    REQUIRE(count == 1 && check_object(stream, STREAM) && !resource->mapping);
    unsigned target = resource->target;
    if (target == TEXTURE_2D) {
        GL(glBindTexture, (unsigned, unsigned), target, resource->name);
        GL(glGetTexLevelParameteriv, (unsigned, int, unsigned, int *), target, 0, TEXTURE_WIDTH, &resource->width);
        GL(glGetTexLevelParameteriv, (unsigned, int, unsigned, int *), target, 0, TEXTURE_HEIGHT, &resource->height);
        resource->mapping = create_rgba8_array(resource->width, resource->height);
        GL(glGetTexImage, (unsigned, int, unsigned, unsigned, void *), target, 0, RGBA, UNSIGNED_BYTE,
           get_array_data(resource->mapping));
    } else {
        GL(glBindBuffer, (unsigned, unsigned), target, resource->name);
        GL(glGetBufferParameteriv, (unsigned, unsigned, int *), target, BUFFER_SIZE, &resource->width);
        REQUIRE(allocate_memory((char **)&resource->mapping, resource->width, DEVICE_MEMORY) == 0);
        GL(glGetBufferSubData, (unsigned, long, long, void *), target, 0, resource->width, resource->mapping);
    }
    return 0;
}

int cuGraphicsUnmapResources(unsigned count, Resource **resources, Stream *stream) {
    ENTER;
    Resource *resource = check_object(*resources, GRAPHICS_RESOURCE);
    REQUIRE(count == 1 && resource->mapping);
    drain_stream(check_object(stream, STREAM));
    unsigned target = resource->target;
    if (target == TEXTURE_2D) {
        GL(glBindTexture, (unsigned, unsigned), target, resource->name);
        GL(glTexSubImage2D, (unsigned, int, int, int, int, int, unsigned, unsigned, void *), target, 0, 0, 0,
           resource->width, resource->height, RGBA, UNSIGNED_BYTE, get_array_data(resource->mapping));
        free(get_array_data(resource->mapping));
        destroy_object(resource->mapping, ARRAY);
    } else {
        GL(glBindBuffer, (unsigned, unsigned), target, resource->name);
        GL(glBufferSubData, (unsigned, long, long, void *), target, 0, resource->width, resource->mapping);
        free_memory(resource->mapping, false);
    }
    return resource->mapping = NULL, 0;
}

int cuGraphicsResourceGetMappedPointer_v2(void **address, size_t *size, Resource *resource) {
    ENTER;
    REQUIRE(check_object(resource, GRAPHICS_RESOURCE) && resource->mapping && resource->target != TEXTURE_2D);
    return *address = resource->mapping, *size = resource->width, 0;
}

int cuGraphicsSubResourceGetMappedArray(void **array, Resource *resource, unsigned index, unsigned level) {
    ENTER;
    REQUIRE(check_object(resource, GRAPHICS_RESOURCE) && index == 0 && level == 0);
    return *array = check_object(resource->mapping, ARRAY), 0;
}
