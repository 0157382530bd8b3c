/* Computes a 4K texture with OpenCL, draws it with OpenGL through EGL, and checks the picture. It
 * needs no window, and has no dependency on Clutch. */

#include "common.h"

#define GL_GLEXT_PROTOTYPES
#include <CL/cl_gl.h>
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glcorearb.h>
#include <time.h>

enum { WIDTH = 3840, HEIGHT = 2160, FRAME_COUNT = 9 };

static const char *KERNEL_SOURCE =
    "kernel void paint(write_only image2d_t image, int frame) {\n"
    "    int x = get_global_id(0), y = get_global_id(1);\n"
    "    int4 colour = (int4)(x + frame, y, x ^ y, 255) & 255;\n"
    "    write_imagef(image, (int2)(x, y), convert_float4(colour) / 255);\n"
    "}\n";

/* One triangle that covers the viewport. */
static const char *VERTEX_SHADER =
    "#version 150\n"
    "void main() { gl_Position = vec4(gl_VertexID % 2 * 4 - 1, gl_VertexID / 2 * 4 - 1, 0, 1); }\n";

static const char *FRAGMENT_SHADER =
    "#version 150\n"
    "uniform sampler2D image;\n"
    "out vec4 colour;\n"
    "void main() { colour = texelFetch(image, ivec2(gl_FragCoord.xy), 0); }\n";

#define REQUIRE(condition) check_status((condition) ? CL_SUCCESS : CL_INVALID_OPERATION, #condition)

/* Makes a context of the first EGL device that works current. */
static void create_gl_context(void) {
    enum { MAX_DEVICES = 16 };
    PFNEGLQUERYDEVICESEXTPROC query_devices = (PFNEGLQUERYDEVICESEXTPROC)eglGetProcAddress("eglQueryDevicesEXT");
    EGLDeviceEXT devices[MAX_DEVICES];
    EGLint count = 0;
    REQUIRE(query_devices && query_devices(MAX_DEVICES, devices, &count) && eglBindAPI(EGL_OPENGL_API));
    for (EGLint i = 0; i < count && !eglGetCurrentContext(); i++) {
        EGLDisplay display = eglGetPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, devices[i], NULL);
        const EGLint attributes[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 2, EGL_NONE};
        if (eglInitialize(display, NULL, NULL))
            eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE,
                           eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, attributes));
    }
    REQUIRE(eglGetCurrentContext());
    printf("renderer: %s\n", glGetString(GL_RENDERER));
}

static void attach_shader(GLuint program, GLenum type, const char *source) {
    GLuint shader = glCreateShader(type);
    glShaderSource(shader, 1, &source, NULL);
    glCompileShader(shader);
    glAttachShader(program, shader);
}

/* Draws the bound texture into a renderbuffer, and reads that back. */
static void draw_texture(unsigned char (*pixels)[WIDTH][4]) {
    GLuint program = glCreateProgram(), framebuffer, renderbuffer, vertex_array;
    attach_shader(program, GL_VERTEX_SHADER, VERTEX_SHADER);
    attach_shader(program, GL_FRAGMENT_SHADER, FRAGMENT_SHADER);
    glLinkProgram(program);
    glUseProgram(program);
    glGenRenderbuffers(1, &renderbuffer);
    glBindRenderbuffer(GL_RENDERBUFFER, renderbuffer);
    glRenderbufferStorage(GL_RENDERBUFFER, GL_RGBA8, WIDTH, HEIGHT);
    glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
    glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_RENDERBUFFER, renderbuffer);
    glGenVertexArrays(1, &vertex_array);
    glBindVertexArray(vertex_array);
    glViewport(0, 0, WIDTH, HEIGHT);
    glDrawArrays(GL_TRIANGLES, 0, 3);
    glReadPixels(0, 0, WIDTH, HEIGHT, GL_RGBA, GL_UNSIGNED_BYTE, pixels);
    REQUIRE(glGetError() == GL_NO_ERROR);
}

static double get_milliseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double find_median(double *times) {
    qsort(times, FRAME_COUNT, sizeof *times, compare_doubles);
    return times[FRAME_COUNT / 2];
}

/* Returns the time until the frame is painted, including an acquire and a release of `shared_image`
 * unless that is NULL. */
static double paint_frame(cl_command_queue queue, cl_kernel kernel, int frame, const cl_mem *shared_image) {
    const size_t global_size[] = {WIDTH, HEIGHT};
    double start = get_milliseconds();
    CHECK(clSetKernelArg(kernel, 1, sizeof frame, &frame));
    if (shared_image)
        CHECK(clEnqueueAcquireGLObjects(queue, 1, shared_image, 0, NULL, NULL));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, global_size, NULL, 0, NULL, NULL));
    if (shared_image)
        CHECK(clEnqueueReleaseGLObjects(queue, 1, shared_image, 0, NULL, NULL));
    CHECK(clFinish(queue));
    return get_milliseconds() - start;
}

int main(void) {
    create_gl_context();
    GLuint texture;
    glGenTextures(1, &texture);
    glBindTexture(GL_TEXTURE_2D, texture);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
    glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA8, WIDTH, HEIGHT, 0, GL_RGBA, GL_UNSIGNED_BYTE, NULL);
    glFinish();

    struct session s = select_device();
    const cl_context_properties properties[] = {
        CL_CONTEXT_PLATFORM, (cl_context_properties)s.platform,
        CL_GL_CONTEXT_KHR, (cl_context_properties)eglGetCurrentContext(),
        CL_EGL_DISPLAY_KHR, (cl_context_properties)eglGetCurrentDisplay(),
        0,
    };
    create_context(&s, properties);
    build_program(&s, KERNEL_SOURCE, "");
    cl_int code;
    cl_mem image = clCreateFromGLTexture(s.context, CL_MEM_WRITE_ONLY, GL_TEXTURE_2D, 0, texture, &code);
    check_status(code, "clCreateFromGLTexture");
    cl_kernel kernel = create_kernel(&s, "paint");
    CHECK(clSetKernelArg(kernel, 0, sizeof image, &image));

    double launch_times[FRAME_COUNT], frame_times[FRAME_COUNT];
    CHECK(clEnqueueAcquireGLObjects(s.queue, 1, &image, 0, NULL, NULL));
    for (int frame = 0; frame < FRAME_COUNT; frame++)
        launch_times[frame] = paint_frame(s.queue, kernel, 0, NULL);
    CHECK(clEnqueueReleaseGLObjects(s.queue, 1, &image, 0, NULL, NULL));
    for (int frame = 0; frame < FRAME_COUNT; frame++)
        frame_times[frame] = paint_frame(s.queue, kernel, frame, &image);
    printf("time:     %.3f ms for acquire + launch + release, %.3f ms for the launch alone\n",
           find_median(frame_times), find_median(launch_times));

    static unsigned char pixels[HEIGHT][WIDTH][4];
    draw_texture(pixels);
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(image));
    close_session(&s);

    int correct_count = 0;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) {
            const unsigned char *pixel = pixels[y][x];
            correct_count += pixel[0] == (x + FRAME_COUNT - 1) % 256 && pixel[1] == y % 256 &&
                             pixel[2] == (x ^ y) % 256 && pixel[3] == 255;
        }
    printf("result:   %d of %d pixels are correct\n", correct_count, WIDTH * HEIGHT);
    return correct_count == WIDTH * HEIGHT ? EXIT_SUCCESS : EXIT_FAILURE;
}
