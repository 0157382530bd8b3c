//! Vendor behaviour that OpenCL has no query for.

use crate::backend::Device;
use crate::cl::*;
use crate::features::{CompilerProfile, UNIFIED_SHARED_MEMORY};
use crate::info::Info;

const NVIDIA_VENDOR_ID: cl_uint = 0x10DE;
const INTEL_VENDOR_ID: cl_uint = 0x8086;

/// The OpenCL implementations for which some behaviour is known to be safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    Pocl,
    IntelCpu,
    /// Rusticl and every untested implementation.
    Other,
}

#[derive(Clone, Copy)]
pub struct DeviceQuirks {
    pub vendor: Vendor,
    pub has_pipes: bool,
    pub has_usm: bool,
    pub has_svm_atomics: bool,
    is_cpu: bool,
    is_x86_64: bool,
    has_semaphores: bool,
    has_opencl_3: bool,
    compute_capability: Option<u32>,
}

impl DeviceQuirks {
    pub fn from_device(device: &dyn Device) -> Self {
        Self::from_queries(|name| device.get_info(name).unwrap_or_default())
    }

    /// `query` returns no bytes for an unknown name.
    fn from_queries(query: impl Fn(cl_device_info) -> Info) -> Self {
        let device_version = query(CL_DEVICE_VERSION).to_text();
        let is_cpu = query(CL_DEVICE_TYPE).to_value::<cl_device_type>().unwrap_or(0)
            & CL_DEVICE_TYPE_CPU
            != 0;
        // PoCL and Rusticl report the hardware's vendor ID.
        let vendor = match query(CL_DEVICE_VENDOR_ID).to_value().unwrap_or(0) {
            _ if device_version.to_lowercase().contains("pocl") => Vendor::Pocl,
            NVIDIA_VENDOR_ID if device_version.trim_end().ends_with(" CUDA") => Vendor::Nvidia,
            INTEL_VENDOR_ID if is_cpu => Vendor::IntelCpu,
            _ => Vendor::Other,
        };
        let extensions = query(CL_DEVICE_EXTENSIONS).to_text();
        let get_number = |name| query(name).to_value::<cl_uint>().ok();
        let get_compute_capability = || {
            let major = get_number(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV)?;
            Some(major * 10 + get_number(CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV)?)
        };
        Self {
            vendor,
            is_cpu,
            is_x86_64: is_cpu && device_version.contains("x86_64"),
            compute_capability: (vendor == Vendor::Nvidia).then(get_compute_capability).flatten(),
            has_opencl_3: parse_version(&device_version) >= Some(make_version(3, 0, 0)),
            has_pipes: parse_version(&device_version) >= Some(make_version(2, 0, 0))
                && query(CL_DEVICE_MAX_PIPE_ARGS)
                    .to_value::<cl_uint>()
                    .is_ok_and(|count| count > 0),
            has_usm: extensions.split_whitespace().any(|name| name == UNIFIED_SHARED_MEMORY),
            has_svm_atomics: query(CL_DEVICE_SVM_CAPABILITIES)
                .to_value::<cl_bitfield>()
                .is_ok_and(|capabilities| capabilities & CL_DEVICE_SVM_ATOMICS != 0),
            has_semaphores: extensions.split_whitespace().any(|name| name == "cl_khr_semaphore"),
        }
    }

    pub fn get_compiler_profile(self) -> CompilerProfile {
        let (is_nvidia, is_pocl) = (self.vendor == Vendor::Nvidia, self.vendor == Vendor::Pocl);
        CompilerProfile {
            ptx_architecture: self.compute_capability,
            supports_overloads: is_nvidia || is_pocl,
            supports_emulated_pointers: is_nvidia || is_pocl,
            has_tested_pipes_and_ranges: is_pocl,
            has_unreported_features: is_nvidia && self.has_opencl_3,
            has_cycle_counter: is_pocl && self.is_x86_64,
            converts_null_local_incorrectly: is_nvidia,
            miscompiles_conditional_barriers: is_pocl,
            has_incomplete_printf: is_nvidia,
            only_warns_of_undeclared_calls: is_nvidia,
            strips_option_quotes: is_nvidia,
            splits_include_paths: is_pocl,
        }
    }

    /// Whether one kernel may be pending on several of the vendor's queues at once. Rusticl 26.2
    /// on llvmpipe corrupts its heap then; different kernels, and launches ordered by events, work.
    ///
    /// With semaphores, which llvmpipe lacks, ordering could deadlock: the earlier launch may
    /// wait for a signal that follows the later one. OpenCL's guarantee has to be relied on there.
    pub fn is_concurrent_launch_safe(self) -> bool {
        self.vendor != Vendor::Other || self.has_semaphores
    }

    /// Whether a status query of a launch's event may block until the kernel ends. Rusticl 26.2
    /// holds the event's lock while it launches, and llvmpipe runs the kernel in that call.
    pub fn blocks_status_query_during_launch(self) -> bool {
        self.vendor == Vendor::Other && self.is_cpu
    }

    /// Whether `clWaitForEvents` executes the commands of the event's queue on the calling
    /// thread, including those after the event.
    pub fn runs_later_commands_in_wait(self) -> bool {
        self.vendor == Vendor::IntelCpu
    }

    /// Whether mapping a `CL_MEM_ALLOC_HOST_PTR` buffer returns page-locked memory that transfers
    /// use directly. Rusticl returns a heap allocation, so staging through it only adds a copy.
    pub fn has_pinned_host_memory(self) -> bool {
        self.vendor == Vendor::Nvidia
    }

    /// Whether a small read into pinned memory writes whole words, so that the host can poll them.
    pub fn supports_read_sentinel(self) -> bool {
        self.vendor == Vendor::Nvidia
    }

    /// Whether `clReleaseCommandQueue` waits for the queue's commands. Programs rely on that.
    pub fn finishes_queue_on_release(self) -> bool {
        self.vendor == Vendor::Nvidia
    }

    /// Whether a kernel can access only the SVM allocations that its arguments and execution info
    /// name. A CPU device shares the address space of the process.
    pub fn needs_pointer_list(self) -> bool {
        !self.is_cpu
    }

    /// Whether the USM allocators reject the `CL_MEM_ALLOC_INITIAL_PLACEMENT_*` hints.
    pub fn rejects_usm_placement(self) -> bool {
        self.vendor == Vendor::IntelCpu
    }

    /// Whether a launch with `CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL` fails unless the indirect access
    /// flag of each listed kind is set too.
    pub fn needs_flags_for_usm_list(self) -> bool {
        self.vendor == Vendor::IntelCpu
    }

    /// Whether program binaries are PTX, which Clutch can analyse.
    pub fn has_ptx_binaries(self) -> bool {
        self.vendor == Vendor::Nvidia
    }

    /// Whether CUDA can load the vendor's binaries and share memory with it.
    pub fn supports_cuda_graphs(self) -> bool {
        self.vendor == Vendor::Nvidia
    }

    /// Whether the compiler has the bugs that `source_workarounds.rs` handles.
    pub fn needs_source_workarounds(self) -> bool {
        self.vendor == Vendor::Nvidia
    }

    /// Whether an image is distinguishable from a `ulong` only with `-cl-kernel-arg-info`.
    pub fn needs_argument_info_build_option(self) -> bool {
        self.vendor != Vendor::Nvidia
    }

    /// Whether a linked program has argument info only if `clLinkProgram` is given
    /// `-cl-kernel-arg-info`. Other vendors reject that as a linker option.
    pub fn needs_argument_info_link_option(self) -> bool {
        self.vendor == Vendor::Pocl
    }
}

#[test]
fn only_listed_vendors_get_concurrent_launches_and_pinned_memory() {
    let (cpu, gpu) = (CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU);
    for (device_version, vendor_id, device_type, extensions, expected) in [
        ("OpenCL 3.0 CUDA", NVIDIA_VENDOR_ID, gpu, "", (true, true)),
        ("OpenCL 3.0 PoCL HSTR: CUDA-sm_90", NVIDIA_VENDOR_ID, gpu, "", (true, false)),
        ("OpenCL 3.1 (Build 0)", INTEL_VENDOR_ID, cpu, "", (true, false)),
        // Rusticl on llvmpipe, nouveau and iris.
        ("OpenCL 3.1 ", 0, cpu, "", (false, false)),
        ("OpenCL 3.1 ", NVIDIA_VENDOR_ID, gpu, "", (false, false)),
        ("OpenCL 3.1 ", INTEL_VENDOR_ID, gpu, "cl_khr_semaphore", (true, false)),
    ] {
        let quirks = DeviceQuirks::from_queries(|name| match name {
            CL_DEVICE_VERSION => Info::from_text(device_version),
            CL_DEVICE_VENDOR_ID => Info::from_value(vendor_id),
            CL_DEVICE_TYPE => Info::from_value(device_type),
            CL_DEVICE_EXTENSIONS => Info::from_text(extensions),
            _ => Info::default(),
        });
        let actual = (quirks.is_concurrent_launch_safe(), quirks.has_pinned_host_memory());
        assert_eq!(actual, expected, "{device_version:?} with vendor ID {vendor_id:#x}");
        let is_emulated = quirks.get_compiler_profile().supports_emulated_pointers;
        assert_eq!(is_emulated, device_version.starts_with("OpenCL 3.0"), "{device_version:?}");
    }
}
