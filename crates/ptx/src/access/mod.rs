//! Escape analysis: proves that a kernel accesses only its arguments, and finds which it writes.
//!
//! The source cannot tell, because programs cast `const` away and write to read-only buffers.
//!
//! # Method
//!
//! Each register has a set of *origins*, the objects on whose addresses its value depends, and a
//! set of *classes*:
//!
//! | class | produced by |
//! | --- | --- |
//! | pointer | a `.ptr` parameter or a variable's address; a pointer plus or minus an offset; an aligned pointer |
//! | offset | a literal; a result of at most 32 bits; an index times a constant element size; the difference of two pointers; arithmetic on offsets |
//! | unknown | 64 bits that are loaded, passed as a scalar or assembled from halves; any other arithmetic on a pointer or an unknown value |
//!
//! A kernel is bounded if every address outside `.local`, `.shared` and `.param` memory has only
//! the pointer class, no stored value has a buffer, image or variable as an origin, and no
//! variable is written. It is then reported to access all origins of each address. Reading a
//! variable is allowed, because every kernel that writes one is unbounded.
//!
//! # Soundness
//!
//! The analysis ignores control flow and guards: a register's value is the union over all of its
//! assignments, and a call is analysed with the union over all values of its arguments. The rules
//! are monotonic and are applied until nothing changes, so by induction over any execution, the
//! class and origins of each concrete value are in the sets of its register. Union removes
//! nothing, so a register that is unknown or an offset on one path is never accepted as an address.
//! Memory is not tracked, which is safe because no address enters it and no loaded value is a
//! pointer. Opcodes, modifiers of memory accesses and operand forms are matched against lists of
//! known ones. Anything else, an indirect, recursive or undefined call, or an exhausted step
//! budget, is an [`UnboundedAccess`].
//!
//! # Assumptions
//!
//! 1. A pointer plus an offset stays within one of the sum's origins. C requires this of an array
//!    index, and PTX does not distinguish an index from integer arithmetic on an address. An
//!    unscaled 64-bit value from memory or from a scalar argument is not trusted, because it can be
//!    an address or a distance between buffers. So `floats[long_index]` and `bytes[int_index]` are
//!    bounded, and `bytes[long_index]` is not.
//! 2. An address is not reconstructed from the results of comparisons.
//! 3. The module is valid PTX, and no address depends on an uninitialised register.

mod constraints;
mod error;
mod solver;
mod value;

pub use error::UnboundedAccess;
use solver::Solver;
use value::{MAX_PARAMETER_ORIGINS, Value};

use crate::IndexedModule;
use crate::syntax::StateSpace;

/// How a kernel may access the buffer or image of one parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Access {
    pub is_read: bool,
    pub is_written: bool,
}

/// Returns the access to each parameter, or the reason why the kernel may access any memory.
pub fn analyse_kernel(
    module: &IndexedModule,
    kernel_name: &str,
) -> Result<Vec<Access>, UnboundedAccess> {
    let signature =
        &module.find_kernel(kernel_name).ok_or(UnboundedAccess::UndefinedKernel)?.signature;
    if !module.has_64_bit_addresses() {
        return Err(UnboundedAccess::AddressSize);
    }
    let mut unused_origins = (0..MAX_PARAMETER_ORIGINS).map(Value::from_parameter_origin);
    let (mut origins, mut arguments) = (Vec::new(), Vec::new());
    for parameter in &signature.parameters {
        let mut origin = Value::default();
        let opaque_type = parameter.get_opaque_type();
        let is_private = parameter.points_to(StateSpace::Shared)
            || parameter.points_to(StateSpace::Local)
            || opaque_type == Some(".samplerref");
        arguments.push(if is_private {
            Value::POINTER | Value::PRIVATE
        } else if parameter.pointer.is_some() || opaque_type.is_some() {
            origin = unused_origins.next().ok_or(UnboundedAccess::TooManyParameters)?;
            Value::POINTER | origin
        } else {
            Value::UNKNOWN
        });
        origins.push(origin);
    }
    let summary = Solver::new(module).summarise_call(&signature.name, arguments)?;
    if let Some((check, create_error)) = summary.failed_check {
        return Err(create_error(check.instruction.to_string()));
    }
    let get_access = |origin| Access {
        is_read: summary.read_origins.intersects(origin),
        is_written: summary.written_origins.intersects(origin),
    };
    Ok(origins.into_iter().map(get_access).collect())
}
