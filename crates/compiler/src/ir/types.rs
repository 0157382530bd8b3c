use crate::error::{Result, bail};
use crate::interface::ImageAccess;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Type {
    #[default]
    Void,
    Numeric(Numeric),
    Pointer(AddressSpace),
    /// A struct or an array.
    Aggregate(Layout),
    Image(Image),
    Sampler,
}

impl Type {
    pub const BOOL: Self = Self::from_scalar(Scalar::Bool);
    pub const INT: Self = Self::from_scalar(Scalar::I32);
    pub const LONG: Self = Self::from_scalar(Scalar::I64);
    pub const GENERIC: Self = Self::Pointer(AddressSpace::Generic);

    pub const fn from_scalar(scalar: Scalar) -> Self {
        Self::Numeric(Numeric { scalar, lane_count: 1 })
    }

    pub fn get_layout(self) -> Layout {
        match self {
            Self::Void => Layout { size: 0, align: 1 },
            Self::Numeric(numeric) => Layout::with_natural_alignment(numeric.get_size()),
            Self::Aggregate(layout) => layout,
            Self::Pointer(_) | Self::Image(_) | Self::Sampler => Layout::with_natural_alignment(8),
        }
    }

    pub fn to_numeric(self) -> Result<Numeric> {
        match self {
            Self::Numeric(numeric) => Ok(numeric),
            other => bail!("expected a scalar or a vector, found {other}"),
        }
    }

    pub fn to_address_space(self) -> Result<AddressSpace> {
        match self {
            Self::Pointer(space) => Ok(space),
            other => bail!("expected a pointer, found {other}"),
        }
    }

    /// True for images and samplers, which OpenCL C can pass to a function but not assign.
    pub fn is_handle(self) -> bool {
        matches!(self, Self::Image(_) | Self::Sampler)
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Numeric(numeric) => write!(f, "{numeric}"),
            Self::Pointer(space) => write!(f, "a {} pointer", space.get_name()),
            Self::Aggregate(layout) => write!(f, "an aggregate of {} bytes", layout.size),
            Self::Image(image) => f.write_str(image.shape.get_name()),
            Self::Sampler => f.write_str("sampler_t"),
        }
    }
}

/// Integer types are signless; each instruction specifies the signedness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
}

impl Scalar {
    pub fn get_size(self) -> u64 {
        match self {
            Self::Bool | Self::I8 => 1,
            Self::I16 | Self::F16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    /// The integer type of the same size.
    pub fn to_integer_type(self) -> Self {
        match self.get_size() {
            1 => Self::I8,
            2 => Self::I16,
            4 => Self::I32,
            _ => Self::I64,
        }
    }

    pub fn truncate_bits(self, bits: u64) -> u64 {
        bits & (u64::MAX >> (64 - 8 * self.get_size()))
    }

    pub fn sign_extend(self, bits: u64) -> i64 {
        let unused_bits = 64 - 8 * self.get_size();
        (bits << unused_bits) as i64 >> unused_bits
    }

    fn get_name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I8 => "uchar",
            Self::I16 => "ushort",
            Self::I32 => "uint",
            Self::I64 => "ulong",
            Self::F16 => "half",
            Self::F32 => "float",
            Self::F64 => "double",
        }
    }
}

/// A scalar, or a vector of 2, 3, 4, 8 or 16 lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Numeric {
    pub scalar: Scalar,
    pub lane_count: u8,
}

impl Numeric {
    pub fn get_size(self) -> u64 {
        self.scalar.get_size() * u64::from(self.lane_count.next_power_of_two())
    }

    pub fn is_vector(self) -> bool {
        self.lane_count > 1
    }

    pub fn with_scalar(self, scalar: Scalar) -> Self {
        Self { scalar, ..self }
    }

    pub fn to_lane_type(self) -> Self {
        Self { lane_count: 1, ..self }
    }
}

/// The OpenCL C type name. A Boolean vector is a `char` vector of 0 and -1.
impl std::fmt::Display for Numeric {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.scalar, self.lane_count) {
            (scalar, 1) => f.write_str(scalar.get_name()),
            (Scalar::Bool, lane_count) => write!(f, "char{lane_count}"),
            (scalar, lane_count) => write!(f, "{}{lane_count}", scalar.get_name()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AddressSpace {
    Private,
    Global,
    Constant,
    Local,
    Generic,
}

impl AddressSpace {
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Private => "private",
            Self::Global => "global",
            Self::Constant => "constant",
            Self::Local => "local",
            Self::Generic => "generic",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Layout {
    pub size: u64,
    pub align: u64,
}

impl Layout {
    pub fn with_natural_alignment(size: u64) -> Self {
        Self { size, align: size }
    }

    /// `size` bytes, with the largest alignment up to `align` that needs no padding.
    pub fn without_padding(size: u64, align: u64) -> Self {
        Self { size, align: 1 << (size | align).trailing_zeros() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    pub shape: ImageShape,
    pub access: ImageAccess,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageShape {
    Image1d,
    Image1dArray,
    Image1dBuffer,
    Image2d,
    Image2dArray,
    Image2dDepth,
    Image2dArrayDepth,
    Image3d,
}

impl ImageShape {
    pub fn is_depth(self) -> bool {
        matches!(self, Self::Image2dDepth | Self::Image2dArrayDepth)
    }

    pub fn get_name(self) -> &'static str {
        match self {
            Self::Image1d => "image1d_t",
            Self::Image1dArray => "image1d_array_t",
            Self::Image1dBuffer => "image1d_buffer_t",
            Self::Image2d => "image2d_t",
            Self::Image2dArray => "image2d_array_t",
            Self::Image2dDepth => "image2d_depth_t",
            Self::Image2dArrayDepth => "image2d_array_depth_t",
            Self::Image3d => "image3d_t",
        }
    }
}
