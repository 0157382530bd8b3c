//! The samplers that a module declares.

use rustc_hash::FxHashMap;

use crate::abi::{AddressMode, ConstantSampler};
use crate::passes::error::PassError;
use crate::syntax::{Item, Module, Operand, Text, Variable};

/// The compiler passes a sampler literal with no flags as a null handle.
pub const DEFAULT_SAMPLER_INDEX: usize = 0;

/// The sampler of a texel fetch. Such a read returns 0 outside the image, as this sampler does.
const DEFAULT_SAMPLER: ConstantSampler = ConstantSampler {
    has_normalized_coordinates: false,
    address_mode: AddressMode::ClampToBorder,
    has_linear_filter: false,
};

impl ConstantSampler {
    /// The sampler that has the same effect on integer coordinates. Given a constant sampler, the
    /// assembler fetches the texel without filtering, and at most clamps the coordinates to the edge.
    fn for_integer_coordinates(self) -> Self {
        match self.address_mode {
            address_mode @ AddressMode::ClampToEdge => Self { address_mode, ..DEFAULT_SAMPLER },
            _ => DEFAULT_SAMPLER,
        }
    }
}

pub struct ConstantSamplers {
    /// Without duplicates, so there are at most 16.
    pub values: Vec<ConstantSampler>,
    /// The index in `values` of each variable.
    pub indices: FxHashMap<Text, usize>,
}

impl ConstantSamplers {
    /// Returns the index of `sampler`.
    fn insert_sampler(&mut self, sampler: ConstantSampler) -> usize {
        self.values.iter().position(|value| *value == sampler).unwrap_or_else(|| {
            self.values.push(sampler);
            self.values.len() - 1
        })
    }

    /// For the sampler with `index`, the index of the one that a read with integer coordinates uses.
    /// Returns `None` for a sampler argument.
    pub fn find_integer_sampler(&self, index: usize) -> Option<usize> {
        let sampler = self.values.get(index)?.for_integer_coordinates();
        self.values.iter().position(|value| *value == sampler)
    }
}

/// Removes the `.samplerref` variables from `module`.
pub fn extract_constant_samplers(module: &mut Module) -> Result<ConstantSamplers, PassError> {
    let mut samplers =
        ConstantSamplers { values: vec![DEFAULT_SAMPLER], indices: FxHashMap::default() };
    for variable in module.variables().filter(|variable| variable.get_opaque_type().is_some()) {
        let sampler = parse_sampler(variable).ok_or(variable)?;
        let index = samplers.insert_sampler(sampler);
        samplers.insert_sampler(sampler.for_integer_coordinates());
        samplers.indices.insert(variable.name.clone(), index);
    }
    module.items.retain(
        |item| !matches!(item, Item::Variable(variable) if samplers.indices.contains_key(&variable.name)),
    );
    Ok(samplers)
}

fn parse_sampler(variable: &Variable) -> Option<ConstantSampler> {
    let (".samplerref", Some(Operand::Vector(fields))) =
        (&*variable.data_type, &variable.initializer)
    else {
        return None;
    };
    let (mut address_mode, mut has_linear_filter, mut is_unnormalized) = (None, false, false);
    for field in fields {
        let Operand::Field(field) = field else { return None };
        match (&*field.0, &*field.1.to_string()) {
            ("addr_mode_0" | "addr_mode_1" | "addr_mode_2", name) => {
                let mode = match name {
                    "wrap" => AddressMode::Wrap,
                    "clamp_to_edge" => AddressMode::ClampToEdge,
                    "mirror" => AddressMode::Mirror,
                    "clamp_to_border" => AddressMode::ClampToBorder,
                    _ => return None,
                };
                if *address_mode.get_or_insert(mode) != mode {
                    return None;
                }
            }
            ("filter_mode", name @ ("nearest" | "linear")) => has_linear_filter = name == "linear",
            ("force_unnormalized_coords", value @ ("0" | "1")) => is_unnormalized = value == "1",
            _ => return None,
        }
    }
    Some(ConstantSampler {
        has_normalized_coordinates: !is_unnormalized,
        address_mode: address_mode?,
        has_linear_filter,
    })
}
