//! Finds the texture, surface or property that an image operand refers to.
//!
//! An operand that names a kernel's parameter becomes a load of a new parameter. Unoptimised code
//! also keeps images and samplers in registers and memory, and passes them to functions. Such an
//! image handle becomes the address of a record in local memory, which the kernel fills from its
//! parameters, and a sampler handle becomes an index into the record's textures.

use std::collections::BTreeSet;
use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::samplers::ConstantSamplers;
use crate::abi::ImageProperty::{self, *};
use crate::abi::{SamplerSource, SlotContent};
use crate::passes::conversion::KernelState;
use crate::scope::Scopes;
use crate::syntax::{Operand, StateSpace, Text, Variable};

const SURFACE_OFFSET: usize = 0;
/// `u32`: 1 for a texture, 0 for a surface.
const IS_TEXTURE_OFFSET: usize = 8;
const PROPERTIES: [ImageProperty; 6] =
    [Width, Height, Depth, ArraySize, ChannelOrder, ChannelDataType];
const PROPERTIES_OFFSET: usize = 12;
/// A texture for each constant sampler, and then for each sampler argument.
const TEXTURES_OFFSET: usize = 40;

fn get_property_offset(property: ImageProperty) -> usize {
    PROPERTIES_OFFSET + 4 * PROPERTIES.iter().take_while(|other| **other != property).count()
}

#[derive(Clone, Copy)]
pub enum Handle<'a> {
    /// The index of an image argument.
    Image(usize),
    /// An index into the textures of a record.
    Sampler(usize),
    Register(&'a Text),
}

/// The images and samplers of one function. Its methods return PTX, or `None` for an operand of the
/// wrong kind.
pub struct Handles<'a> {
    pub constants: &'a ConstantSamplers,
    /// `None` unless the function is a kernel.
    state: Option<&'a mut KernelState>,
    /// Whether each argument is a `.texref`.
    is_texture: Vec<bool>,
    /// In the order of a record's textures.
    samplers: Vec<SamplerSource>,
    /// The index in `samplers` of each sampler argument.
    sampler_indices: FxHashMap<usize, usize>,
    /// The function's new parameters.
    parameters: Vec<Variable>,
    parameter_names: FxHashMap<SlotContent, Text>,
    images_with_records: BTreeSet<usize>,
}

impl<'a> Handles<'a> {
    pub fn new(
        constants: &'a ConstantSamplers,
        original_parameters: &[Variable],
        mut state: Option<&'a mut KernelState>,
    ) -> Self {
        let get_type = |index: usize| original_parameters[index].get_opaque_type();
        let mut samplers: Vec<_> =
            constants.values.iter().copied().map(SamplerSource::Constant).collect();
        let (mut parameters, mut sampler_indices) =
            (original_parameters.to_vec(), FxHashMap::default());
        if let Some(state) = &mut state {
            let indices = 0..parameters.len();
            for index in indices.filter(|&index| get_type(index) == Some(".samplerref")) {
                sampler_indices.insert(index, samplers.len());
                samplers.push(SamplerSource::Argument(index));
            }
            let mut is_retained = (0..).map(|index| get_type(index).is_none());
            state.contents.retain(|_| is_retained.next() == Some(true));
            parameters.retain(|parameter| parameter.get_opaque_type().is_none());
        }
        let is_texture =
            (0..original_parameters.len()).map(|index| get_type(index) == Some(".texref"));
        Self {
            constants,
            state,
            is_texture: is_texture.collect(),
            samplers,
            sampler_indices,
            parameters,
            parameter_names: FxHashMap::default(),
            images_with_records: BTreeSet::new(),
        }
    }

    /// Returns `None` if `name` is neither an image, a sampler nor a register.
    pub fn resolve_name<'b>(&self, name: &'b Text, scopes: &Scopes<'b>) -> Option<Handle<'b>> {
        let Some(binding) = scopes.resolve(name) else {
            return self.constants.indices.get(name).copied().map(Handle::Sampler);
        };
        let index = binding.declaration_index;
        if binding.variable.space == StateSpace::Register {
            Some(Handle::Register(name))
        } else if let Some(&sampler) = self.sampler_indices.get(&index) {
            Some(Handle::Sampler(sampler))
        } else {
            let is_argument = self.state.is_some() && index < self.is_texture.len();
            (is_argument && binding.variable.get_opaque_type().is_some())
                .then_some(Handle::Image(index))
        }
    }

    pub fn resolve<'b>(&self, operand: &'b Operand, scopes: &Scopes<'b>) -> Option<Handle<'b>> {
        let Operand::Name(name) = operand else { return None };
        self.resolve_name(name, scopes)
    }

    fn get_parameter(&mut self, content: SlotContent) -> Option<Text> {
        let state = self.state.as_mut()?;
        let name = self.parameter_names.entry(content);
        Some(name.or_insert_with(|| state.add_parameter(&mut self.parameters, content)).clone())
    }

    /// The source operand of a `mov` that yields the run-time value of `handle`.
    pub fn get_value(&mut self, handle: Handle) -> String {
        match handle {
            Handle::Image(image) => {
                self.images_with_records.insert(image);
                format!("__clutch_image_{image}")
            }
            Handle::Sampler(index) => index.to_string(),
            Handle::Register(name) => name.to_string(),
        }
    }

    /// Loads the parameter that `select` returns for an argument, or the field at `offset`.
    fn load_field(
        &mut self,
        (target, data_type): (&str, &str),
        image: Handle,
        offset: usize,
        select: impl FnOnce(usize) -> SlotContent,
    ) -> Option<String> {
        match image {
            Handle::Image(image) => {
                let parameter = self.get_parameter(select(image))?;
                Some(format!("ld.param.{data_type} {target}, [{parameter}];"))
            }
            Handle::Register(record) => {
                Some(format!("ld.local.{data_type} {target}, [{record}+{offset}];"))
            }
            Handle::Sampler(_) => None,
        }
    }

    pub fn load_property(
        &mut self,
        target: &str,
        image: Handle,
        property: ImageProperty,
    ) -> Option<String> {
        let select = |image| SlotContent::ImageProperty { image, property };
        self.load_field((target, "b32"), image, get_property_offset(property), select)
    }

    pub fn load_surface(&mut self, target: &str, image: Handle) -> Option<String> {
        let select = |image| SlotContent::Surface { image };
        self.load_field((target, "b64"), image, SURFACE_OFFSET, select)
    }

    pub fn load_texture(&mut self, target: &str, image: Handle, sampler: Handle) -> Option<String> {
        match (image, sampler) {
            (Handle::Sampler(_), _) | (_, Handle::Image(_)) => None,
            (_, Handle::Sampler(index)) => {
                let sampler = self.samplers[index];
                let select = |image| SlotContent::Texture { image, sampler };
                self.load_field((target, "b64"), image, TEXTURES_OFFSET + 8 * index, select)
            }
            (_, Handle::Register(index)) => Some(format!(
                "mov.u64 {target}, {};
                mad.lo.u64 {target}, {index}, 8, {target};
                ld.local.b64 {target}, [{target}+{TEXTURES_OFFSET}];",
                self.get_value(image)
            )),
        }
    }

    pub fn load_is_texture(&self, target: &str, image: Handle) -> Option<String> {
        match image {
            Handle::Image(image) => {
                Some(format!("mov.b32 {target}, {};", u8::from(self.is_texture[image])))
            }
            Handle::Register(record) => {
                Some(format!("ld.local.b32 {target}, [{record}+{IS_TEXTURE_OFFSET}];"))
            }
            Handle::Sampler(_) => None,
        }
    }

    /// Returns the function's new parameters, and a prologue that fills the records.
    pub fn finish(mut self) -> (Vec<Variable>, String) {
        let mut prologue = String::new();
        for image in std::mem::take(&mut self.images_with_records) {
            let (record, is_texture) = (format!("__clutch_image_{image}"), self.is_texture[image]);
            let mut fields: Vec<_> = PROPERTIES
                .map(|property| {
                    let content = SlotContent::ImageProperty { image, property };
                    (get_property_offset(property), 32, content)
                })
                .into();
            if is_texture {
                fields.extend(self.samplers.iter().enumerate().map(|(index, &sampler)| {
                    (TEXTURES_OFFSET + 8 * index, 64, SlotContent::Texture { image, sampler })
                }));
            } else {
                fields.push((SURFACE_OFFSET, 64, SlotContent::Surface { image }));
            }
            let size = TEXTURES_OFFSET + if is_texture { 8 * self.samplers.len() } else { 0 };
            _ = write!(
                prologue,
                ".local .align 8 .b8 {record}[{size}];
                {{ .reg .b32 %__clutch_b32; .reg .b64 %__clutch_b64;
                st.local.b32 [{record}+{IS_TEXTURE_OFFSET}], {};",
                u8::from(is_texture)
            );
            for (offset, bits, content) in fields {
                let parameter = self.get_parameter(content).unwrap_or_default();
                _ = write!(
                    prologue,
                    "ld.param.b{bits} %__clutch_b{bits}, [{parameter}];
                    st.local.b{bits} [{record}+{offset}], %__clutch_b{bits};"
                );
            }
            prologue.push('}');
        }
        (self.parameters, prologue)
    }
}
