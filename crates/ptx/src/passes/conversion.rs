//! A module during conversion, with the meaning of each kernel parameter.

use super::error::PassError;
use crate::abi::{KernelAbi, Slot, SlotContent};
use crate::syntax::{Function, Item, Module, StateSpace, Text, Variable};

/// The assembler aligns a parameter within a constant bank, where the parameters start at a
/// multiple of 16 that depends on the architecture. A larger alignment would make the offsets
/// depend on it too, and no load of a parameter needs one.
const MAX_PARAMETER_ALIGNMENT: u64 = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct CudaProgram {
    pub module: Module,
    /// In the order of their definitions.
    pub kernels: Vec<KernelAbi>,
    /// The formats that records in a [`printf`](crate::printf) buffer refer to.
    pub printf_formats: Vec<Vec<u8>>,
}

/// Passes neither add, remove nor reorder the kernels of `module`.
pub struct Conversion {
    pub module: Module,
    kernels: Vec<KernelState>,
    pub(super) printf_formats: Vec<Vec<u8>>,
}

pub(super) struct KernelState {
    /// One for each parameter of the kernel.
    pub contents: Vec<SlotContent>,
    pub waits_for_prior_grids: bool,
}

impl KernelState {
    /// Appends a parameter to `parameters`, which are those of the kernel, and returns its name.
    pub fn add_parameter(&mut self, parameters: &mut Vec<Variable>, content: SlotContent) -> Text {
        let is_narrow =
            matches!(content, SlotContent::Range(_) | SlotContent::ImageProperty { .. });
        let data_type = if is_narrow { ".u32" } else { ".u64" };
        let name = format!("__clutch_slot_{}", parameters.len());
        parameters.push(Variable::new(StateSpace::Parameter, data_type, &name));
        self.contents.push(content);
        name.into()
    }
}

fn is_kernel_definition(function: &Function) -> bool {
    function.is_kernel && function.body.is_some()
}

impl Conversion {
    pub fn new(mut module: Module) -> Self {
        // The declaration of a kernel would not match its new parameters.
        module.items.retain(|item| {
            !matches!(item, Item::Function(function)
                if function.is_kernel && function.body.is_none())
        });
        let create_state = |kernel: &Function| KernelState {
            contents: (0..kernel.signature.parameters.len()).map(SlotContent::Argument).collect(),
            waits_for_prior_grids: false,
        };
        let kernels = module.functions().filter(|function| is_kernel_definition(function));
        Self { kernels: kernels.map(create_state).collect(), module, printf_formats: Vec::new() }
    }

    /// Each function, with its state if it is a kernel.
    pub(super) fn functions_mut(
        &mut self,
    ) -> impl Iterator<Item = (&mut Function, Option<&mut KernelState>)> {
        let mut states = self.kernels.iter_mut();
        self.module.functions_mut().map(move |function| {
            let state = is_kernel_definition(function).then(|| states.next()).flatten();
            (function, state)
        })
    }

    pub(super) fn kernels_mut(
        &mut self,
    ) -> impl Iterator<Item = (&mut Function, &mut KernelState)> {
        self.functions_mut().filter_map(|(function, state)| Some((function, state?)))
    }

    /// Exports the kernels and lays out their parameters.
    pub fn finish(mut self) -> Result<CudaProgram, PassError> {
        let kernels = self.kernels_mut().map(|(kernel, state)| export_kernel(kernel, state));
        let kernels = kernels.collect::<Result<_, _>>()?;
        Ok(CudaProgram { module: self.module, kernels, printf_formats: self.printf_formats })
    }
}

fn export_kernel(kernel: &mut Function, state: &KernelState) -> Result<KernelAbi, PassError> {
    kernel.linkage = Some(".visible".into());
    let (mut slots, mut parameter_size) = (Vec::new(), 0);
    for (parameter, &content) in kernel.signature.parameters.iter_mut().zip(&state.contents) {
        parameter.alignment = parameter.alignment.map(|value| value.min(MAX_PARAMETER_ALIGNMENT));
        let slot = allocate_slot(parameter, content, parameter_size).ok_or(&*parameter)?;
        parameter_size = slot.offset + slot.size;
        slots.push(slot);
    }
    Ok(KernelAbi {
        name: kernel.signature.name.to_string(),
        slots,
        parameter_size,
        waits_for_prior_grids: state.waits_for_prior_grids,
    })
}

fn allocate_slot(parameter: &Variable, content: SlotContent, min_offset: usize) -> Option<Slot> {
    let element_size = Variable { dimensions: Vec::new(), ..parameter.clone() }.compute_size()?;
    let alignment = element_size.max(parameter.alignment.unwrap_or(1));
    let offset = min_offset.checked_next_multiple_of(alignment.try_into().ok()?)?;
    let size = usize::try_from(parameter.compute_size()?).ok()?;
    offset.checked_add(size).map(|_| Slot { offset, size, content })
}
