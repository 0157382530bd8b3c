// Kernels in the form that SYCL gives them, written without the SYCL headers so that the modules
// contain only this file's code. `producers.rs` runs them. To rebuild the modules, for N = 0 and 2:
//
//   icpx -fsycl-device-only -fsycl-device-obj=spirv -fno-sycl-instrument-device-code -ON \
//       dpcpp.cpp -o dpcpp_oN.spv

#define GLOBAL __attribute__((opencl_global))
#define LOCAL __attribute__((opencl_local))
#define EXTERNAL __attribute__((sycl_device))

using size3 = unsigned long __attribute__((ext_vector_type(3)));
extern "C" const size3 __spirv_BuiltInGlobalInvocationId;
extern "C" const size3 __spirv_BuiltInLocalInvocationId;
extern "C" const unsigned __spirv_BuiltInSubgroupSize, __spirv_BuiltInSubgroupLocalInvocationId;

enum Scope : unsigned { DEVICE = 1, WORK_GROUP = 2, SUB_GROUP = 3 };
enum Operation : unsigned { REDUCE, INCLUSIVE_SCAN, EXCLUSIVE_SCAN };
constexpr unsigned RELAXED = 0, ACQUIRE_RELEASE_LOCAL = 0x108;

#define DECLARE_GROUP(name) template <typename T> EXTERNAL T __spirv_Group##name(Scope, Operation, T);
DECLARE_GROUP(IAdd) DECLARE_GROUP(SMin) DECLARE_GROUP(IMulKHR) DECLARE_GROUP(BitwiseXorKHR)
#define DECLARE_ATOMIC(name) template <typename T> EXTERNAL T __spirv_Atomic##name(T *, Scope, unsigned, T);
DECLARE_ATOMIC(IAdd) DECLARE_ATOMIC(FAddEXT) DECLARE_ATOMIC(FMinEXT) DECLARE_ATOMIC(FMaxEXT)
template <typename T> EXTERNAL T __spirv_GroupBroadcast(Scope, T, unsigned long);
template <typename T> EXTERNAL T __spirv_SubgroupShuffleINTEL(T, unsigned);
template <typename T> EXTERNAL T __spirv_SubgroupShuffleDownINTEL(T, T, unsigned);
template <typename T> EXTERNAL T __spirv_SubgroupShuffleUpINTEL(T, T, unsigned);
template <typename T> EXTERNAL T __spirv_SubgroupBlockReadINTEL(const GLOBAL unsigned *);
template <typename T> EXTERNAL T __spirv_SpecConstant(int, T);
EXTERNAL void __spirv_ControlBarrier(Scope, Scope, unsigned);
template <typename... Arguments> EXTERNAL int __spirv_ocl_printf(const char *, Arguments...);
extern "C" EXTERNAL LOCAL char *__sycl_allocateLocalMemory(unsigned long, unsigned long);
extern "C" EXTERNAL void __devicelib_assert_fail(const char *, const char *, int, const char *,
                                                 unsigned long, unsigned long, unsigned long,
                                                 unsigned long, unsigned long, unsigned long);

template <typename Name, typename Body> __attribute__((sycl_kernel)) void define_kernel(const Body &body) {
  body();
}

static int get_global_id() { return __spirv_BuiltInGlobalInvocationId.x; }
static int get_local_id() { return __spirv_BuiltInLocalInvocationId.x; }

struct Node {
  Node *next;
  int value;
};

struct List {
  int scale;
  Node *head;
};

// Each kernel's first parameter is `out`.
void define_kernels(int *out, List list) {
  define_kernel<class list_sum>([out, list] {
    for (Node *node = list.head; node; node = node->next) *out += list.scale * node->value;
  });
  define_kernel<class address_spaces>([out] {
    int *tile = (int *)__sycl_allocateLocalMemory(300 * sizeof(int), alignof(int));
    int id = get_global_id(), private_value = 200;
    tile[id] = 100;
    int *pointers[] = {out + id, tile + id, &private_value};
    *pointers[id % 3] += 1;
    __spirv_ControlBarrier(WORK_GROUP, WORK_GROUP, ACQUIRE_RELEASE_LOCAL);
    out[id] += tile[299 - id] + private_value;
  });
  define_kernel<class work_group>([out] {
    int id = get_local_id(), *results = out + 5 * id;
    results[0] = __spirv_GroupIAdd(WORK_GROUP, REDUCE, id);
    results[1] = __spirv_GroupSMin(WORK_GROUP, EXCLUSIVE_SCAN, -id);
    results[2] = __spirv_GroupIMulKHR(WORK_GROUP, INCLUSIVE_SCAN, id % 50 == 49 ? 3 : 1);
    results[3] = __spirv_GroupBitwiseXorKHR(WORK_GROUP, REDUCE, id + 1);
    results[4] = __spirv_GroupBroadcast(WORK_GROUP, 2 * id, 299);
  });
  define_kernel<class sub_group>([out] {
    using uint2 = unsigned __attribute__((ext_vector_type(2)));
    int id = get_global_id(), *results = out + 256 + 6 * id;
    int size = __spirv_BuiltInSubgroupSize, lane = __spirv_BuiltInSubgroupLocalInvocationId;
    results[0] = size;
    results[1] = __spirv_GroupIAdd(SUB_GROUP, EXCLUSIVE_SCAN, 2);
    results[2] = __spirv_SubgroupShuffleINTEL(id, size - 1 - lane);
    results[3] = __spirv_SubgroupShuffleDownINTEL(id, id + size, 1);
    results[4] = __spirv_SubgroupShuffleUpINTEL(id - size, id, 1);
    results[5] = __spirv_SubgroupBlockReadINTEL<uint2>((GLOBAL unsigned *)out).y;
  });
  define_kernel<class atomics>([out] {
    int id = get_global_id();
    __spirv_AtomicIAdd(out, DEVICE, RELAXED, id);
    __spirv_AtomicFAddEXT((float *)out + 1, DEVICE, RELAXED, 0.5f * id);
    __spirv_AtomicFMinEXT((float *)out + 2, DEVICE, RELAXED, 7.0f - id);
    __spirv_AtomicFMaxEXT((double *)out + 2, DEVICE, RELAXED, 0.25 * id);
  });
  define_kernel<class specialized_maths>([out] {
    float x = __spirv_SpecConstant(0, 4.0f);
    *out = 100 * __spirv_ocl_sqrt(x) + __spirv_ocl_fma(x, x, __spirv_ocl_floor(x / 2));
  });
  define_kernel<class messages>([out] {
    __spirv_ocl_printf("value %d\n", *out + 7);
    if (*out != 1) __devicelib_assert_fail("*out == 1", "file.cpp", 12, "function", 1, 2, 3, 4, 5, 6);
  });
}
