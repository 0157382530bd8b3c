//! The files through which the driver's loader layer reports a program's use of OpenCL to
//! `clutch compare`.

use std::path::{Path, PathBuf};

/// Names the directory in which the layer creates its markers. It is not a setting of the driver.
pub const USAGE_DIRECTORY_VARIABLE: &str = "OPENCL_USAGE_DIRECTORY";

/// An empty file that exists once any process of the program has done what its name says.
#[derive(Clone, Copy, Debug)]
pub enum UsageMarker {
    InitializedLoader,
    CreatedContext,
    LaunchedKernel,
    /// Extension functions bypass layers, so the launches of a command buffer are not observed.
    QueriedCommandBufferFunction,
}

impl UsageMarker {
    pub fn get_path(self, directory: &Path) -> PathBuf {
        directory.join(format!("{self:?}"))
    }
}
