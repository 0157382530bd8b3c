//! The device-side library: built-in functions that the vendor lacks, as OpenCL C that is prepended
//! to a program's source.
//!
//! A program receives only the functions that it references and does not declare. A program that
//! uses none compiles unchanged, and one that defines its own `bit_reverse` keeps that definition.

mod build_log;
mod identifier_scan;
mod includes;
mod lexer;
mod printf;
mod selection;
mod templates;

pub use self::identifier_scan::IdentifierScan;
pub use self::includes::embed_includes;
pub use self::printf::is_unsupported_format;
pub use self::selection::BuiltinSelection;

/// The feature that templates with inline PTX require.
pub const NVPTX: &str = "nvptx";

/// The library features that are enabled for one device.
#[derive(Clone, Default)]
pub struct AvailableBuiltins {
    /// The extensions and features that Clutch implements, and [`NVPTX`] on NVIDIA.
    pub features: Vec<&'static str>,
    /// NVIDIA's compute capability, such as 90; zero elsewhere.
    pub compute_capability: u32,
}
