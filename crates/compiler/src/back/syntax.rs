//! Formats types, constants and identifiers in OpenCL C syntax.

use std::fmt::{self, Display};

use super::{Emitter, append};
use crate::error::{Result, bail, ensure};
use crate::extension::{HALF, SUB_GROUPS};
use crate::interface::ImageAccess;
use crate::ir::{
    AddressSpace, Capture, ConstantId, FunctionId, ImageShape, Layout, Literal, Numeric, Scalar,
    Type, VariableId,
};
use crate::literal::format_string_literal;
use crate::passes::VariableLocation;

/// The name of the union type that represents an aggregate.
pub struct AggregateTypeName(pub Layout);

impl Display for AggregateTypeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bytes{}_a{}", self.0.size, self.0.align)
    }
}

/// The type and number of the widest words, up to `max_word_bytes`, that make up `layout`.
///
/// NVIDIA's compiler derives two things from the type of a block of memory rather than from its
/// attributes: the width of the accesses that copy it, and the alignment of a parameter's copy.
pub fn split_into_words(layout: Layout, max_word_bytes: u64) -> (Numeric, u64) {
    let size = layout.size.max(1);
    let word_bytes = Layout::without_padding(size, layout.align.min(max_word_bytes)).align;
    let (scalar, lane_count) = match word_bytes {
        1 => (Scalar::I8, 1),
        2 => (Scalar::I16, 1),
        4 => (Scalar::I32, 1),
        _ => (Scalar::I64, (word_bytes / 8) as u8),
    };
    (Numeric { scalar, lane_count }, size / word_bytes)
}

/// The signed integer type with the same width and lane count.
pub fn format_signed_type(ty: Numeric) -> String {
    ty.with_scalar(ty.scalar.to_integer_type()).to_string().split_off(1)
}

/// Reinterprets the integer `value` as the type `name`, which has the width and lane count of `ty`.
pub fn format_reinterpret(name: impl Display, ty: Numeric, value: &str) -> String {
    match ty.is_vector() {
        true => format!("as_{name}({value})"),
        false => format!("({name})({value})"),
    }
}

pub fn format_zero(ty: Numeric) -> String {
    match ty.is_vector() {
        true => format!("(({ty})(0))"),
        false => format_scalar(ty.scalar, 0),
    }
}

/// Floats are formatted as bit patterns, so no compiler option can change their values.
pub fn format_scalar(scalar: Scalar, bits: u64) -> String {
    match scalar {
        Scalar::Bool => (bits != 0).to_string(),
        Scalar::I8 => format!("(uchar){bits}"),
        Scalar::I16 => format!("(ushort){bits}"),
        Scalar::I32 => format!("{bits}u"),
        Scalar::I64 => format!("{bits}ul"),
        Scalar::F16 => format!("as_half((ushort){bits:#x})"),
        Scalar::F32 => format!("as_float({bits:#x}u)"),
        Scalar::F64 => format!("as_double({bits:#x}ul)"),
    }
}

/// One lane of a value of type `ty`.
pub fn format_lane(value: &str, ty: Numeric, index: impl fmt::LowerHex) -> String {
    match ty.is_vector() {
        true => format!("{value}.s{index:x}"),
        false => value.to_owned(),
    }
}

/// An initialiser list of `bytes` as elements of `element_type`.
pub fn format_initializer_list(bytes: &[u8], element_type: Scalar) -> String {
    let mut text = String::new();
    for (index, chunk) in bytes.chunks(element_type.get_size() as usize).enumerate() {
        let value = chunk.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let separator = if index % 16 == 15 { '\n' } else { ' ' };
        append!(text, "{value},{separator}");
    }
    match text.trim_end_matches([',', ' ', '\n']) {
        "" => "0".to_owned(),
        list => list.to_owned(),
    }
}

/// A unique identifier that includes `name`, so that it is recognisable in a profiler.
pub fn format_identifier(prefix: char, index: usize, name: &str) -> String {
    let sanitize_character =
        |character: char| if character.is_ascii_alphanumeric() { character } else { '_' };
    let name: String = name.chars().take(48).map(sanitize_character).collect();
    let separator = if name.is_empty() { "" } else { "_" };
    format!("{prefix}{index}{separator}{name}")
}

pub fn format_declaration(ty: &str, name: impl Display) -> String {
    let separator = if ty.ends_with(['*', ' ']) { "" } else { " " };
    format!("{ty}{separator}{name}")
}

pub fn format_parameter_list(parameters: &[String]) -> String {
    match parameters {
        [] => "void".to_owned(),
        _ => parameters.join(", "),
    }
}

pub fn format_capture(capture: Capture) -> String {
    match capture {
        Capture::Globals => "globals".to_owned(),
        Capture::NestedLaunch => "nested_launch".to_owned(),
        Capture::Range => "range".to_owned(),
        Capture::SubGroups => "sub_groups".to_owned(),
        Capture::Local(variable) => format!("l{}", variable.0),
    }
}

pub fn format_capture_parameter(capture: Capture) -> String {
    let pointee = match capture {
        Capture::Globals => "__global uchar",
        Capture::NestedLaunch => "NestedLaunch",
        Capture::Range => "Range",
        Capture::SubGroups => "SubGroups",
        Capture::Local(_) => "__local uchar",
    };
    format!("{pointee} *{}", format_capture(capture))
}

impl Emitter<'_> {
    pub fn format_function_name(&self, id: FunctionId) -> String {
        format_identifier('f', id.index(), &self.module[id].name)
    }

    pub fn get_qualifier(&self, space: AddressSpace) -> &'static str {
        match space {
            AddressSpace::Private => "__private",
            AddressSpace::Constant if !self.storage.constants_are_global => "__constant",
            AddressSpace::Local => "__local",
            AddressSpace::Generic if self.target.has_generic_pointers => {
                self.preamble.borrow_mut().uses_latest_standard = true;
                "__generic"
            }
            _ => "__global",
        }
    }

    pub fn enable_extension(&self, extension: &'static str, is_available: bool) -> Result<()> {
        ensure!(is_available, "the device lacks {extension}");
        self.preamble.borrow_mut().extensions.insert(extension);
        Ok(())
    }

    pub fn require_latest_standard(&self, feature: &str, is_available: bool) -> Result<()> {
        ensure!(is_available, "the device lacks {feature}");
        self.preamble.borrow_mut().uses_latest_standard = true;
        Ok(())
    }

    /// For an extension that adds only built-in functions, and so needs no pragma.
    pub fn require_extension(&self, extension: &str) -> Result<()> {
        self.require_functions(extension, extension, self.target.has_extension(extension))
    }

    pub fn require_sub_groups(&self) -> Result<()> {
        self.require_functions("sub-groups", SUB_GROUPS, self.target.has_sub_groups)
    }

    fn require_functions(&self, feature: &str, extension: &str, is_available: bool) -> Result<()> {
        if is_available && self.target.is_library_extension(extension) {
            return Ok(());
        }
        self.require_latest_standard(feature, is_available)
    }

    /// Records the declarations that `ty` requires. Fails if the device does not support the type.
    pub fn require_type(&self, ty: Type) -> Result<()> {
        match ty {
            Type::Numeric(numeric) => match numeric.scalar {
                Scalar::F16 => self.enable_extension(HALF, self.target.has_fp16)?,
                Scalar::F64 => self.enable_extension("cl_khr_fp64", self.target.has_fp64)?,
                _ => {}
            },
            Type::Aggregate(layout) => _ = self.preamble.borrow_mut().aggregates.insert(layout),
            Type::Image(image) => {
                ensure!(self.target.has_images, "the device lacks images");
                // PoCL 7.1 declares no image functions under `-cl-std=CL1.2`.
                if image.access == ImageAccess::ReadWrite || self.target.has_read_write_images {
                    self.require_latest_standard(
                        "read-write images",
                        self.target.has_read_write_images,
                    )?;
                }
                if image.shape.is_depth() && self.target.has_extension("cl_khr_depth_images") {
                    self.enable_extension("cl_khr_depth_images", true)?;
                }
                if image.shape == ImageShape::Image3d && image.access != ImageAccess::ReadOnly {
                    self.enable_extension("cl_khr_3d_image_writes", true)?;
                }
            }
            Type::Void | Type::Pointer(_) | Type::Sampler => {}
        }
        Ok(())
    }

    pub fn format_type(&self, ty: Type) -> Result<String> {
        self.require_type(ty)?;
        Ok(match ty {
            Type::GENERIC if !self.target.has_generic_pointers => "ulong".to_owned(),
            Type::Pointer(space) => [self.get_qualifier(space), " uchar *"].concat(),
            Type::Aggregate(layout) => AggregateTypeName(layout).to_string(),
            Type::Image(image) => match image.access {
                ImageAccess::ReadOnly => format!("__read_only {ty}"),
                ImageAccess::WriteOnly => format!("__write_only {ty}"),
                ImageAccess::ReadWrite => format!("__read_write {ty}"),
            },
            Type::Void | Type::Numeric(_) | Type::Sampler => ty.to_string(),
        })
    }

    /// Requests the functions that test and convert the address space of a generic pointer.
    pub fn require_generic_functions(&self) {
        let mut preamble = self.preamble.borrow_mut();
        preamble.uses_generic_pointers = true;
        preamble.uses_latest_standard |= self.target.has_generic_pointers;
    }

    /// Converts `pointer` from the address space `source` to `target`.
    pub fn format_pointer_cast(
        &self,
        pointer: String,
        source: AddressSpace,
        target: AddressSpace,
    ) -> String {
        let is_tagged = |space| matches!(space, AddressSpace::Local | AddressSpace::Private);
        let format_call = || {
            self.require_generic_functions();
            format!("{}_to_{}({pointer})", source.get_name(), target.get_name())
        };
        match (source, target) {
            _ if source == target => pointer,
            (_, AddressSpace::Generic) if is_tagged(source) => format_call(),
            (AddressSpace::Generic, _) if is_tagged(target) => format_call(),
            (_, AddressSpace::Generic) if !self.target.has_generic_pointers => {
                format!("(ulong){pointer}")
            }
            // Only a null pointer can be converted between named address spaces. NVIDIA emits
            // invalid PTX for a global access to a private variable, even in a branch not taken.
            (AddressSpace::Private, _) => {
                format!("((void){pointer}, ({} uchar *)0)", self.get_qualifier(target))
            }
            // A global pointer has the same bits as a generic one.
            _ => format!("({} uchar *)(ulong){pointer}", self.get_qualifier(target)),
        }
    }

    /// Formats any constant except an aggregate, which requires statements.
    pub fn format_constant(&self, id: ConstantId) -> Result<String> {
        let constant = &self.module[id];
        self.require_type(constant.ty)?;
        Ok(match (&constant.literal, constant.ty) {
            (Literal::Zero, Type::Numeric(ty)) => format_zero(ty),
            (Literal::Bits(bits), Type::Numeric(ty)) => format_scalar(ty.scalar, *bits),
            (Literal::Composite(lanes), Type::Numeric(ty)) => {
                let sign = if ty.scalar == Scalar::Bool { "(char)-" } else { "" };
                let lanes =
                    lanes.iter().map(|lane| Ok([sign, &self.format_constant(lane.1)?].concat()));
                format!("(({ty})({}))", lanes.collect::<Result<Vec<_>>>()?.join(", "))
            }
            (Literal::Zero | Literal::Bits(_), ty @ Type::Pointer(_)) => {
                format!("({}){}ul", self.format_type(ty)?, constant.to_bits().unwrap_or(0))
            }
            (&Literal::Address { variable, offset }, ty) => {
                let address = self.format_address(variable, offset);
                match ty {
                    Type::Pointer(target) => {
                        self.format_pointer_cast(address, self.module[variable].space, target)
                    }
                    _ => format!("(ulong){address}"),
                }
            }
            (Literal::Sampler(_), _) => {
                self.preamble.borrow_mut().samplers.insert(id);
                format!("s{}", id.0)
            }
            (Literal::String(bytes), _) => format_string_literal(bytes),
            (_, ty) => bail!("invalid constant type: {ty}"),
        })
    }

    fn format_address(&self, variable: VariableId, offset: i64) -> String {
        let (base, offset) = match self.storage.locations[variable.index()] {
            VariableLocation::Buffer { offset: start } => {
                (format_capture(Capture::Globals), offset.wrapping_add_unsigned(start))
            }
            VariableLocation::Local => (format_capture(Capture::Local(variable)), offset),
            VariableLocation::Constant | VariableLocation::Unused => {
                (format!("(__constant uchar *)c{}", variable.0), offset)
            }
        };
        match offset {
            0 => base,
            _ => format!("({base} + {})", format_long(offset)),
        }
    }
}

pub fn format_long(value: i64) -> String {
    match i32::try_from(value) {
        Ok(narrow_value) => narrow_value.to_string(),
        Err(_) => format!("(long){value:#x}ul"),
    }
}
