//! Creates, queries and launches the vendor's kernels.

mod argument_kind;
mod bound_arguments;
mod exec_info;
mod launch_order;
mod vendor_kernel;

pub use vendor_kernel::{Launcher, check_arg, create_kernel, get_kernel, get_kernel_info};
