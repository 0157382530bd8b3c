/* Included before the application's source, to work around constructs that llvm-spirv cannot
   translate. */

#if __OPENCL_VERSION__ >= 310
#define CL_VERSION_3_1 310
#elif defined(__CLUTCH_OPENCL_C_3_1)
#error "the device lacks OpenCL C 3.1"
#endif
#ifdef __CLUTCH_OPENCL_C_3_1
#undef __OPENCL_C_VERSION__
#define __OPENCL_C_VERSION__ 310
#endif

/* llvm-spirv aborts on non-constant fence flags. The SPIR-V instructions accept any value. */
void __attribute__((overloadable, convergent)) __spirv_ControlBarrier(int, int, int);
void __attribute__((overloadable, convergent)) __spirv_MemoryBarrier(int, int);
#define __CLUTCH_WORK_GROUP 2
#define __CLUTCH_SEMANTICS(flags) (int)((0xBA983210u >> 4 * ((flags) & 7) & 0xF) << 8 | 0x10)
#define barrier(flags) \
    __spirv_ControlBarrier(__CLUTCH_WORK_GROUP, __CLUTCH_WORK_GROUP, __CLUTCH_SEMANTICS(flags))
#define mem_fence(flags) __spirv_MemoryBarrier(__CLUTCH_WORK_GROUP, __CLUTCH_SEMANTICS(flags))
#define read_mem_fence(flags) mem_fence(flags)
#define write_mem_fence(flags) mem_fence(flags)

/* The memory scope argument is optional. __CLUTCH_SCOPE maps a `memory_scope` to a SPIR-V scope. */
#define __CLUTCH_SCOPE(scope) (int)(0x30124u >> 4 * (scope) & 0xF)
#define __CLUTCH_BARRIER(group, flags, scope, ...) \
    __spirv_ControlBarrier(__CLUTCH_SCOPE(group), __CLUTCH_SCOPE(scope), __CLUTCH_SEMANTICS(flags))
#define __CLUTCH_GROUP_BARRIER(group, ...) __CLUTCH_BARRIER(group, __VA_ARGS__, group, 0)
#if __OPENCL_C_VERSION__ >= 200
#define work_group_barrier(...) \
    __CLUTCH_GROUP_BARRIER(__OPENCL_MEMORY_SCOPE_WORK_GROUP, __VA_ARGS__)
#endif
#ifdef __opencl_subgroup_builtins
#define sub_group_barrier(...) __CLUTCH_GROUP_BARRIER(__OPENCL_MEMORY_SCOPE_SUB_GROUP, __VA_ARGS__)
#if __OPENCL_C_VERSION__ < 200
/* clang does not declare this before OpenCL C 2.0, where work-groups are uniform. */
#define get_enqueued_num_sub_groups() get_num_sub_groups()
#endif
#endif

#ifdef cl_khr_integer_dot_product
#define __CLUTCH_PURE __attribute__((overloadable, const))
/* clang does not declare these before OpenCL C 2.0. */
#define __CLUTCH_DECLARE_INTEGER_DOT(sum, left, right) \
    sum __CLUTCH_PURE dot(left, right); \
    sum __CLUTCH_PURE dot_acc_sat(left, right, sum);
__CLUTCH_DECLARE_INTEGER_DOT(uint, uchar4, uchar4)
__CLUTCH_DECLARE_INTEGER_DOT(int, char4, char4)
__CLUTCH_DECLARE_INTEGER_DOT(int, uchar4, char4)
__CLUTCH_DECLARE_INTEGER_DOT(int, char4, uchar4)
/* The declarations above hide clang's built-in overloads of `dot`. */
#define __CLUTCH_DECLARE_FLOAT_DOT(type) \
    type __CLUTCH_PURE dot(type, type); \
    type __CLUTCH_PURE dot(type##2, type##2); \
    type __CLUTCH_PURE dot(type##3, type##3); \
    type __CLUTCH_PURE dot(type##4, type##4);
__CLUTCH_DECLARE_FLOAT_DOT(float)
#ifdef cl_khr_fp64
__CLUTCH_DECLARE_FLOAT_DOT(double)
#endif
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
__CLUTCH_DECLARE_FLOAT_DOT(half)
#pragma OPENCL EXTENSION cl_khr_fp16 : disable
#endif
#if __OPENCL_C_VERSION__ < 200
/* clang does not declare these either. They are macros because OpenCL C 1.1 has no `static`. */
#define __CLUTCH_AS_UCHAR4(packed) as_uchar4((uint)(packed))
#define __CLUTCH_AS_CHAR4(packed) as_char4((uint)(packed))
#define dot_4x8packed_uu_uint(a, b) dot(__CLUTCH_AS_UCHAR4(a), __CLUTCH_AS_UCHAR4(b))
#define dot_4x8packed_ss_int(a, b) dot(__CLUTCH_AS_CHAR4(a), __CLUTCH_AS_CHAR4(b))
#define dot_4x8packed_us_int(a, b) dot(__CLUTCH_AS_UCHAR4(a), __CLUTCH_AS_CHAR4(b))
#define dot_4x8packed_su_int(a, b) dot(__CLUTCH_AS_CHAR4(a), __CLUTCH_AS_UCHAR4(b))
#define dot_acc_sat_4x8packed_uu_uint(a, b, c) \
    dot_acc_sat(__CLUTCH_AS_UCHAR4(a), __CLUTCH_AS_UCHAR4(b), c)
#define dot_acc_sat_4x8packed_ss_int(a, b, c) \
    dot_acc_sat(__CLUTCH_AS_CHAR4(a), __CLUTCH_AS_CHAR4(b), c)
#define dot_acc_sat_4x8packed_us_int(a, b, c) \
    dot_acc_sat(__CLUTCH_AS_UCHAR4(a), __CLUTCH_AS_CHAR4(b), c)
#define dot_acc_sat_4x8packed_su_int(a, b, c) \
    dot_acc_sat(__CLUTCH_AS_CHAR4(a), __CLUTCH_AS_UCHAR4(b), c)
#endif
#endif

#ifdef cl_khr_kernel_clock
/* clang 15 does not declare these. The translator defines them as imports. */
#define __CLUTCH_DECLARE_CLOCK(scope) \
    ulong __attribute__((overloadable)) clock_read_##scope(void); \
    uint2 __attribute__((overloadable)) clock_read_hilo_##scope(void);
__CLUTCH_DECLARE_CLOCK(device)
__CLUTCH_DECLARE_CLOCK(work_group)
__CLUTCH_DECLARE_CLOCK(sub_group)
#endif

#if defined(cl_khr_work_group_uniform_arithmetic) && __OPENCL_C_VERSION__ >= 200
/* clang does not declare these. */
#define __CLUTCH_DECLARE_GROUP(type, op) \
    type __attribute__((overloadable, convergent)) work_group_reduce_##op(type); \
    type __attribute__((overloadable, convergent)) work_group_scan_inclusive_##op(type); \
    type __attribute__((overloadable, convergent)) work_group_scan_exclusive_##op(type);
#define __CLUTCH_DECLARE_INTEGER_GROUP(type) \
    __CLUTCH_DECLARE_GROUP(type, mul) __CLUTCH_DECLARE_GROUP(type, and) \
    __CLUTCH_DECLARE_GROUP(type, or) __CLUTCH_DECLARE_GROUP(type, xor)
__CLUTCH_DECLARE_INTEGER_GROUP(int)
__CLUTCH_DECLARE_INTEGER_GROUP(uint)
__CLUTCH_DECLARE_INTEGER_GROUP(long)
__CLUTCH_DECLARE_INTEGER_GROUP(ulong)
__CLUTCH_DECLARE_GROUP(int, logical_and)
__CLUTCH_DECLARE_GROUP(int, logical_or)
__CLUTCH_DECLARE_GROUP(int, logical_xor)
__CLUTCH_DECLARE_GROUP(float, mul)
#ifdef cl_khr_fp64
__CLUTCH_DECLARE_GROUP(double, mul)
#endif
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
__CLUTCH_DECLARE_GROUP(half, mul)
#pragma OPENCL EXTENSION cl_khr_fp16 : disable
#endif
#endif

#ifdef __opencl_c_device_enqueue
/* llvm-spirv has no valid translation of these two constants. */
#undef CLK_NULL_EVENT
#undef CLK_NULL_QUEUE
#define CLK_NULL_EVENT __clutch_get_null_event()
#define CLK_NULL_QUEUE __clutch_get_null_queue()
static inline clk_event_t __clutch_get_null_event(void) {
    ulong __zero = 0;
    return *(__private clk_event_t *)&__zero;
}
static inline queue_t __clutch_get_null_queue(void) {
    ulong __zero = 0;
    return *(__private queue_t *)&__zero;
}

/* llvm-spirv aborts, or builds a one-dimensional range, unless the arguments are complete
   arrays. */
#define __CLUTCH_SET_AXIS(dim) \
    __range.globalWorkOffset[dim] = __offset && dim < __count ? __offset[dim] : 0, \
    __range.globalWorkSize[dim] = dim < __count ? __size[dim] : 0, \
    __range.localWorkSize[dim] = __group && dim < __count ? __group[dim] : 0
static inline ndrange_t __clutch_build_range(uint __count, const size_t *__offset,
                                             const size_t *__size, const size_t *__group) {
    ndrange_t __range;
    __range.workDimension = __count;
    /* Unrolled, because PoCL 7.1 aborts on a loop here. */
    __CLUTCH_SET_AXIS(0);
    __CLUTCH_SET_AXIS(1);
    __CLUTCH_SET_AXIS(2);
    return __range;
}
#define __CLUTCH_DEFINE_NDRANGE(name, count) \
    static inline ndrange_t __attribute__((overloadable)) name(const size_t *__size) { \
        return __clutch_build_range(count, 0, __size, 0); \
    } \
    static inline ndrange_t __attribute__((overloadable)) name(const size_t *__size, \
                                                               const size_t *__group) { \
        return __clutch_build_range(count, 0, __size, __group); \
    } \
    static inline ndrange_t __attribute__((overloadable)) name( \
        const size_t *__offset, const size_t *__size, const size_t *__group) { \
        return __clutch_build_range(count, __offset, __size, __group); \
    }
#define ndrange_2D __clutch_ndrange_2D
#define ndrange_3D __clutch_ndrange_3D
__CLUTCH_DEFINE_NDRANGE(ndrange_2D, 2)
__CLUTCH_DEFINE_NDRANGE(ndrange_3D, 3)
#endif
