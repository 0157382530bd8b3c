/* The mock's modules, launches and graphs. It executes the backend's transfer kernels and those of
 * kernels.ptx by their names. */

#define _GNU_SOURCE
#include "libcuda.h"

enum { MAX_PARAMETER_COUNT = 12, MAX_NODE_COUNT = 32, MAX_BLOCK_SIZE = 512 };

typedef struct { Object object; char *text; } Module;

typedef struct {
    Module *module;
    char name[64];
    bool waits_for_prior_grids;
    int parameter_count;
    size_t parameter_sizes[MAX_PARAMETER_COUNT];
} Function;

typedef struct { unsigned grid[3], block[3], shared_size; } Geometry;

typedef struct {
    Function *function;
    Geometry geometry;
    union { char *pointer; uint64_t u64; uint32_t u32; char bytes[128]; } arguments[MAX_PARAMETER_COUNT];
} Launch;

int cuModuleLoadDataEx(Module **module, const char *text, unsigned, int *, void **) {
    ENTER;
    REQUIRE(!strstr(text, "%envreg") && !strstr(text, "texmode_independent"));
    const char *path = getenv("MOCK_MODULE_OUTPUT");
    FILE *output = path ? fopen(path, "w") : NULL;
    if (output) fputs(text, output), fclose(output);
    *module = create_object(MODULE, sizeof **module);
    ++*get_counter("live_modules");
    return (*module)->text = strdup(text), 0;
}

int cuModuleUnload(Module *module) {
    LOCK;
    --*get_counter("live_modules");
    return free(module->text), destroy_object(module, MODULE);
}

int cuModuleGetFunction(Function **result, Module *module, const char *name) {
    ENTER;
    char declaration[128];
    snprintf(declaration, sizeof declaration, ".entry %s(", name);
    const char *text = strstr(((Module *)check_object(module, MODULE))->text, declaration);
    REQUIRE(text);
    Function *function = *result = calloc(1, sizeof *function);
    function->module = module;
    strcpy(function->name, name);
    const char *wait = strstr(text, "griddepcontrol.wait"), *next = strstr(text + 1, ".entry");
    function->waits_for_prior_grids = wait && (!next || wait < next);
    for (const char *end = strchr(text, ')'); (text = strstr(text + 1, ".param ")) && text < end;) {
        size_t size;
        if (sscanf(text, ".param .align %*d .b8 %*[^[][%zu]", &size) != 1) {
            REQUIRE(sscanf(text, ".param .%*c%zu", &size) == 1);
            size /= 8;
        }
        REQUIRE(function->parameter_count < MAX_PARAMETER_COUNT && size <= 128);
        function->parameter_sizes[function->parameter_count++] = size;
    }
    return 0;
}

int cuFuncGetAttribute(int *value, int attribute, Function *function) {
    ENTER;
    check_object(function->module, MODULE);
    return *value = attribute == 0 ? MAX_BLOCK_SIZE : 0, 0; /* MAX_THREADS_PER_BLOCK */
}

static Launch capture_launch(Function *function, Geometry geometry, void **arguments) {
    check_object(function->module, MODULE);
    const unsigned *grid = geometry.grid, *block = geometry.block;
    REQUIRE(grid[0] - 1 < INT32_MAX && grid[1] - 1 < 65535 && grid[2] - 1 < 65535);
    REQUIRE(block[0] * block[1] * block[2] - 1 < MAX_BLOCK_SIZE && geometry.shared_size <= 48 << 10);
    Launch launch = {.function = function, .geometry = geometry};
    for (int index = 0; index < function->parameter_count; index++)
        memcpy(&launch.arguments[index], arguments[index], function->parameter_sizes[index]);
    return launch;
}

/* An invalid access is a fault, as on a device. */
static bool check_access(const void *start, size_t size, size_t alignment) {
    if (!is_allocated(start, size) || (uintptr_t)start % alignment) fault = ILLEGAL_ADDRESS;
    return !fault;
}

static void execute_launch(void *data) {
    const Launch *launch = data;
    const Geometry *geometry = &launch->geometry;
    const char *name = launch->function->name;
    check_object(launch->function->module, MODULE);
    __typeof__(&launch->arguments[0]) arguments = launch->arguments;
    size_t element_size, size = arguments[1].u64;
    uint32_t *words = (uint32_t *)arguments[0].pointer;

    if (sscanf(name, "clutch_fill_%zu", &element_size)) {
        REQUIRE(size % element_size == 0);
        if (!check_access(words, size, element_size)) return;
        for (size_t offset = 0; offset < size; offset += 128)
            memcpy((char *)words + offset, arguments[2].bytes, size - offset < 128 ? size - offset : 128);
    } else if (sscanf(name, "clutch_copy_%zu", &element_size)) {
        REQUIRE(size % element_size == 0);
        if (check_access(words, size, element_size) && check_access(arguments[2].pointer, size, element_size))
            memcpy(words, arguments[2].pointer, size);
    } else if (!strcmp(name, "advance")) { /* counters, key, global offset */
        size_t count = (size_t)geometry->grid[0] * geometry->block[0];
        words += arguments[2].u32;
        if (!check_access(words, count * 4, 4)) return;
        for (size_t index = 0; index < count; index++) words[index] = words[index] * 3 + arguments[1].u32;
    } else if (!strcmp(name, "write_ids")) { /* ids, global offset, group offset, group count */
        words += arguments[2].u32;
        if (!check_access(words, geometry->grid[1] * 4, 4)) return;
        for (unsigned group = 0; group < geometry->grid[1]; group++)
            words[group] = arguments[3].u32 + arguments[1].u32 + group * geometry->block[1];
    } else if (!strcmp(name, "measure_local")) {
        if (check_access(words, 4, 4)) *words = arguments[2].u64 - arguments[1].u64;
        *get_counter("shared_size") = geometry->shared_size;
    } else if (!strcmp(name, "print_value")) { /* value, printf buffer */
        uint64_t *header = (uint64_t *)arguments[1].pointer;
        if (!check_access(header, 16, 8) || !check_access(header, 16 + header[1], 8)) return;
        memcpy((char *)(header + 2) + header[0], (uint32_t[]){16, 0, arguments[0].u32, 0}, 16);
        header[0] += 16;
    } else { /* output, texture. It reports the texture's settings instead of a colour. */
        REQUIRE(!strcmp(name, "sample_image"));
        const Texture *texture = check_object(arguments[1].pointer, TEXTURE);
        const uint32_t settings[] = {texture->address_mode, texture->filter_mode, texture->flags};
        if (check_access(arguments[0].pointer, sizeof settings, 4))
            memcpy(arguments[0].pointer, settings, sizeof settings);
    }
}

typedef struct { int id, padding, value; } Attribute;
typedef struct { Geometry geometry; Stream *stream; Attribute *attributes; unsigned attribute_count; } Configuration;

int cuLaunchKernelEx(const Configuration *configuration, Function *function, void **arguments, void **extra) {
    ENTER;
    REQUIRE(!extra && configuration->attribute_count <= 1);
    if (configuration->attribute_count) { /* CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION */
        REQUIRE(configuration->attributes->id == 6 && configuration->attributes->value == 1);
        REQUIRE(function->waits_for_prior_grids);
        ++*get_counter("dependent_launches");
    }
    Launch launch = capture_launch(function, configuration->geometry, arguments);
    return enqueue_operation(configuration->stream, execute_launch, &launch, sizeof launch), 0;
}

/* A graph must be one chain, in the order in which its nodes were added. */
typedef struct Graph {
    Object object;
    struct Graph *template;
    int node_count, edge_count;
    Launch *nodes;
} Graph;

typedef struct { Function *function; Geometry geometry; void **arguments, **extra; } NodeDescription;

static Graph *create_graph(Kind kind) {
    Graph *graph = create_object(kind, sizeof *graph);
    return graph->nodes = calloc(MAX_NODE_COUNT, sizeof(Launch)), graph;
}

int cuGraphCreate(Graph **graph, unsigned) { ENTER; return *graph = create_graph(GRAPH), 0; }
int cuGraphDestroy(Graph *graph) { LOCK; return free(graph->nodes), destroy_object(graph, GRAPH); }

int cuGraphAddKernelNode_v2(Launch **node, Graph *graph, void *, size_t dependency_count,
                            const NodeDescription *description) {
    ENTER;
    REQUIRE(check_object(graph, GRAPH) && graph->node_count < MAX_NODE_COUNT && !dependency_count);
    *node = &graph->nodes[graph->node_count++];
    return **node = capture_launch(description->function, description->geometry, description->arguments), 0;
}

int cuGraphAddDependencies_v2(Graph *graph, Launch **from, Launch **to, const uint8_t *edge, size_t count) {
    ENTER;
    REQUIRE(check_object(graph, GRAPH) && count == 1);
    REQUIRE(*from == &graph->nodes[graph->edge_count] && *to == *from + 1);
    REQUIRE(edge[0] == edge[2] && edge[1] == 0); /* The port suits the dependency type. */
    REQUIRE(!edge[2] || (*to)->function->waits_for_prior_grids);
    *get_counter("programmatic_edges") += edge[2];
    return graph->edge_count++, 0;
}

int cuGraphInstantiateWithFlags(Graph **result, Graph *graph, uint64_t) {
    ENTER;
    REQUIRE(check_object(graph, GRAPH) && graph->edge_count == graph->node_count - 1);
    Graph *executable = *result = create_graph(EXECUTABLE);
    executable->template = graph;
    memcpy(executable->nodes, graph->nodes, graph->node_count * sizeof(Launch));
    return ++*get_counter("live_graphs"), 0;
}

int cuGraphExecDestroy(Graph *executable) {
    LOCK;
    --*get_counter("live_graphs");
    return free(executable->nodes), destroy_object(executable, EXECUTABLE);
}

int cuGraphExecKernelNodeSetParams_v2(Graph *executable, Launch *node, const NodeDescription *description) {
    ENTER;
    check_object(executable, EXECUTABLE);
    const Graph *graph = check_object(executable->template, GRAPH);
    REQUIRE(node >= graph->nodes && node < graph->nodes + graph->node_count);
    REQUIRE(node->function == description->function);
    executable->nodes[node - graph->nodes] =
        capture_launch(description->function, description->geometry, description->arguments);
    return 0;
}

int cuGraphLaunch(Graph *executable, Stream *stream) {
    ENTER;
    check_object(executable, EXECUTABLE);
    for (int index = 0; index < executable->template->node_count; index++)
        enqueue_operation(stream, execute_launch, &executable->nodes[index], sizeof(Launch));
    return 0;
}
