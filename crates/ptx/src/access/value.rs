//! The abstract domain: what a register may hold.

use std::ops::{BitOr, BitOrAssign};

/// A set of classes and a set of origins. Merging two values is the union of both sets.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct Value(u128);

/// The number of origins that are available for buffer and image parameters.
pub const MAX_PARAMETER_ORIGINS: usize = 123;

impl Value {
    /// Class: one pointer plus offsets.
    pub const POINTER: Self = Self(1 << 127);
    /// Class: an integer that may be added to a pointer.
    pub const OFFSET: Self = Self(1 << 126);
    /// Class: possibly any address, or the distance between any two.
    pub const UNKNOWN: Self = Self(1 << 125);
    /// Origin: `.local`, `.shared` or `.param` memory, which no other launch can access.
    pub const PRIVATE: Self = Self(1 << 124);
    /// Origin: a variable in `.global` or `.const` memory.
    pub const VARIABLE: Self = Self(1 << MAX_PARAMETER_ORIGINS);
    const ORIGINS: Self = Self((1 << 125) - 1);

    pub fn from_parameter_origin(origin_index: usize) -> Self {
        debug_assert!(origin_index < MAX_PARAMETER_ORIGINS);
        Self(1 << origin_index)
    }

    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether the value is a pointer on every path.
    pub fn is_pointer(self) -> bool {
        self.0 & !Self::ORIGINS.0 == Self::POINTER.0
    }

    /// Whether the value depends on the address of a buffer, an image or a variable.
    pub fn has_global_origin(self) -> bool {
        self.0 & Self::ORIGINS.0 & !Self::PRIVATE.0 != 0
    }

    fn keep_if(self, condition: bool) -> Self {
        if condition { self } else { Self::default() }
    }
}

impl BitOr for Value {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Value {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// A transfer function. Each is monotonic, and keeps the origins of its operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Copy,
    Add,
    Subtract,
    /// Yields at most 32 significant bits.
    Narrow,
    /// Multiplies by a constant element size.
    Scale,
    /// Any other 64-bit operation.
    Mix,
}

impl Operator {
    /// A unary operator ignores `right`.
    pub fn apply(self, left: Value, right: Value) -> Value {
        const POINTER: Value = Value::POINTER;
        const OFFSET: Value = Value::OFFSET;
        const UNKNOWN: Value = Value::UNKNOWN;
        let origins = Value(left.0 & Value::ORIGINS.0);
        // A value such as `loaded - pointer` is a distance between objects at any width or scale.
        let is_distance = left.intersects(UNKNOWN) && left.intersects(Value::ORIGINS);
        let combine = |left_class, right_class, result: Value| {
            result.keep_if(left.intersects(left_class) && right.intersects(right_class))
        };
        let inherited = Value((left.0 | right.0) & (Value::ORIGINS.0 | UNKNOWN.0));
        match self {
            Self::Copy => left,
            Self::Add => {
                inherited
                    | combine(OFFSET, OFFSET, OFFSET)
                    | combine(POINTER, OFFSET, POINTER)
                    | combine(OFFSET, POINTER, POINTER)
                    | combine(POINTER, POINTER, UNKNOWN)
            }
            Self::Subtract => {
                inherited
                    | combine(OFFSET, OFFSET, OFFSET)
                    | combine(POINTER, OFFSET, POINTER)
                    | combine(OFFSET, POINTER, UNKNOWN)
                    | combine(POINTER, POINTER, OFFSET)
            }
            Self::Narrow => origins | OFFSET | UNKNOWN.keep_if(is_distance),
            Self::Scale => {
                origins | OFFSET | UNKNOWN.keep_if(is_distance || left.intersects(POINTER))
            }
            Self::Mix => origins | OFFSET | UNKNOWN.keep_if(left.intersects(POINTER | UNKNOWN)),
        }
    }
}
