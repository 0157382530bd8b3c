/* A time-stepping solver that records its steps once and replays them.
 *
 * It solves the heat equation on a square plate whose edges are held at zero, by explicit Euler
 * steps, and reads the temperature of one point after every batch of steps. It does so with
 * plain enqueues and then with a command buffer, checks both, and prints the gain. */

#include <math.h>
#include <time.h>

#include "command_buffer.h"

enum {
    INTERIOR = 128,
    SIDE = INTERIOR + 2,
    CENTRE = SIDE / 2 * SIDE + SIDE / 2,
    STEPS_PER_BATCH = 200, /* even, so that a batch ends in the grid where it began */
    BATCH_COUNT = 50,
    STEP_COUNT = STEPS_PER_BATCH * BATCH_COUNT,
    RUN_COUNT = 5,
};

/* Diffusivity * time step / spacing^2. The scheme is stable up to 1/4. */
static const float RATE = 0.125f;
static const size_t RANGE[2] = {INTERIOR, INTERIOR};

static const char *SOURCE =
    "kernel void diffuse(global const float *current, global float *next, float rate) {\n"
    "    int side = get_global_size(0) + 2;\n"
    "    int i = (get_global_id(1) + 1) * side + get_global_id(0) + 1;\n"
    "    float neighbors = current[i - 1] + current[i + 1] + current[i - side] + current[i + side];\n"
    "    next[i] = current[i] + rate * (neighbors - 4 * current[i]);\n"
    "}\n";

typedef float grid[SIDE * SIDE];
static grid initial;

struct solver {
    cl_command_queue queue;
    cl_mem grids[2];
    cl_kernel kernels[2]; /* kernels[n] reads grids[n] and writes the other */
    struct command_buffer_api api;
    command_buffer batch;
};

static void enqueue_batch(const struct solver *s) {
    for (int step = 0; step < STEPS_PER_BATCH; step++)
        CHECK(clEnqueueNDRangeKernel(s->queue, s->kernels[step % 2], 2, NULL, RANGE, NULL, 0, NULL,
                                     NULL));
}

/* The same loop, recorded. The queue is in order, so the steps need no sync points. */
static void record_batch(struct solver *s) {
    cl_int code;
    s->batch = s->api.create(1, &s->queue, NULL, &code);
    check_status(code, "clCreateCommandBufferKHR");
    for (int step = 0; step < STEPS_PER_BATCH; step++)
        CHECK(s->api.record_launch(s->batch, NULL, NULL, s->kernels[step % 2], 2, NULL, RANGE, NULL,
                                   0, NULL, NULL, NULL));
    CHECK(s->api.finalize(s->batch));
}

static void replay_batch(const struct solver *s) {
    CHECK(s->api.enqueue(0, NULL, s->batch, 0, NULL, NULL));
}

static void require_result(int condition, const char *message) {
    if (!condition) {
        fprintf(stderr, "wrong result: %s\n", message);
        exit(EXIT_FAILURE);
    }
}

static double get_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Solves the problem RUN_COUNT times, and returns the shortest time in seconds. */
static double time_solver(const struct solver *s, void (*run_batch)(const struct solver *), grid result) {
    double best_seconds = INFINITY;
    for (int run = 0; run < RUN_COUNT; run++) {
        CHECK(clEnqueueWriteBuffer(s->queue, s->grids[0], CL_TRUE, 0, sizeof initial, initial, 0,
                                   NULL, NULL));
        float centre = initial[CENTRE];
        double start = get_seconds();
        for (int batch = 0; batch < BATCH_COUNT; batch++) {
            float before = centre;
            run_batch(s);
            CHECK(clEnqueueReadBuffer(s->queue, s->grids[0], CL_TRUE, CENTRE * sizeof centre,
                                      sizeof centre, &centre, 0, NULL, NULL));
            require_result(centre < before, "the plate does not cool");
        }
        best_seconds = fmin(best_seconds, get_seconds() - start);
    }
    CHECK(clEnqueueReadBuffer(s->queue, s->grids[0], CL_TRUE, 0, sizeof(grid), result, 0, NULL, NULL));
    return best_seconds;
}

/* The plate's slowest mode: a step keeps its shape and scales it by a known factor. */
static void initialize_grid(void) {
    for (int y = 1; y <= INTERIOR; y++)
        for (int x = 1; x <= INTERIOR; x++)
            initial[y * SIDE + x] = sin(M_PI * x / (SIDE - 1)) * sin(M_PI * y / (SIDE - 1));
}

static void require_exact_solution(const grid result) {
    double decay = pow(1 - 8 * RATE * pow(sin(M_PI / (2 * (SIDE - 1))), 2), STEP_COUNT);
    for (int i = 0; i < SIDE * SIDE; i++)
        require_result(fabs(result[i] - decay * initial[i]) < 1e-4, "it differs from the exact solution");
}

int main(void) {
    initialize_grid();
    struct session session = open_device();
    build_program(&session, SOURCE, "");
    struct solver s = {.queue = session.queue};
    for (int n = 0; n < 2; n++)
        s.grids[n] = create_buffer(&session, sizeof initial, initial);
    for (int n = 0; n < 2; n++) {
        s.kernels[n] = create_kernel(&session, "diffuse");
        CHECK(clSetKernelArg(s.kernels[n], 0, sizeof(cl_mem), &s.grids[n]));
        CHECK(clSetKernelArg(s.kernels[n], 1, sizeof(cl_mem), &s.grids[1 - n]));
        CHECK(clSetKernelArg(s.kernels[n], 2, sizeof RATE, &RATE));
    }

    static grid enqueued, replayed;
    double enqueue_seconds = time_solver(&s, enqueue_batch, enqueued);
    require_exact_solution(enqueued);
    printf("enqueued: %d steps in %.1f ms, matching the exact solution\n", STEP_COUNT, enqueue_seconds * 1e3);

    if (has_command_buffers(session.device)) {
        s.api = load_command_buffer_api(session.platform);
        record_batch(&s);
        double replay_seconds = time_solver(&s, replay_batch, replayed);
        require_result(memcmp(enqueued, replayed, sizeof(grid)) == 0, "the replay differs");
        printf("replayed: %d steps in %.1f ms, with the same bytes\n", STEP_COUNT, replay_seconds * 1e3);
        printf("gain:     %.2fx\n", enqueue_seconds / replay_seconds);
        CHECK(s.api.release(s.batch));
    } else {
        puts("This device lacks cl_khr_command_buffer 0.9.5 or later; try it under `clutch run`.");
    }

    for (int n = 0; n < 2; n++) {
        CHECK(clReleaseKernel(s.kernels[n]));
        CHECK(clReleaseMemObject(s.grids[n]));
    }
    close_session(&session);
    return EXIT_SUCCESS;
}
