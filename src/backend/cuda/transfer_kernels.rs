//! Kernels for fills and small copies, so that these can be nodes of a graph of launches.

use std::sync::Arc;

use clutch_ptx::abi::{KernelAbi, Slot, SlotContent};
use smallvec::SmallVec;

use super::device::DeviceContext;
use super::kernel::Kernel;
use super::module::{JitOptions, Module};
use super::node::{KernelNode, LaunchParameters};
use crate::command::Address;
use crate::error::Result;

/// The longest pattern of OpenCL.
pub const MAX_PATTERN_SIZE: usize = 128;
const BLOCK_SIZE: usize = 256;
const MAX_BLOCK_COUNT: usize = 1 << 16;

/// The size, the PTX type and the PTX operand of each element type, largest first.
const ELEMENT_TYPES: [(usize, &str, &str); 3] = [
    (16, ".v4.b32", "{%word0, %word1, %word2, %word3}"),
    (4, ".b32", "%word0"),
    (1, ".u8", "%word0"),
];

fn generate_ptx(waits_for_prior_grids: bool) -> String {
    let (header, wait) = match waits_for_prior_grids {
        true => (".version 7.8\n.target sm_90", "griddepcontrol.wait;"),
        false => (".version 7.0\n.target sm_50", ""),
    };
    let template = include_str!("transfer_kernels.ptx").replace("@WAIT@", wait);
    let kernels = ELEMENT_TYPES.map(|(size, ptx_type, operand)| {
        let text = template.replace("@SIZE@", &size.to_string());
        text.replace("@TYPE@", ptx_type).replace("@VALUE@", operand)
    });
    format!("{header}\n.address_size 64\n\n{}", kernels.concat())
}

/// The variants of one kernel, each with its element size, largest first.
struct KernelVariants(Vec<(usize, Arc<Kernel>)>);

impl KernelVariants {
    fn load(module: &Arc<Module>, prefix: &str, operand_size: usize) -> Result<Self> {
        let slots = [(0, 8), (8, 8), (16, operand_size)].into_iter().enumerate();
        let slots: Vec<_> = slots
            .map(|(index, (offset, size))| Slot {
                offset,
                size,
                content: SlotContent::Argument(index),
            })
            .collect();
        let load_variant = |&(element_size, ..): &(usize, _, _)| {
            let abi = KernelAbi {
                name: format!("{prefix}_{element_size}"),
                slots: slots.clone(),
                parameter_size: 16 + operand_size,
                waits_for_prior_grids: module.owned.context.supports_dependent_launch(),
            };
            Ok((element_size, Arc::new(Kernel::new(module, abi)?)))
        };
        ELEMENT_TYPES.iter().map(load_variant).collect::<Result<_>>().map(Self)
    }

    /// `source` is null for a fill, and `operand` is the third argument.
    fn create_node(
        &self,
        source: Address,
        destination: Address,
        size: usize,
        operand: impl IntoIterator<Item = u8>,
    ) -> KernelNode {
        let address_bits = source.0 | destination.0 | size;
        let index = self.0.partition_point(|&(size, _)| !address_bits.is_multiple_of(size));
        let (element_size, kernel) = &self.0[index];
        let block_count = (size / element_size).div_ceil(BLOCK_SIZE).clamp(1, MAX_BLOCK_COUNT);
        let mut arguments = SmallVec::new();
        arguments.extend([destination.0, size].into_iter().flat_map(usize::to_ne_bytes));
        arguments.extend(operand);
        let parameters = LaunchParameters {
            grid_size: [block_count as u32, 1, 1],
            block_size: [BLOCK_SIZE as u32, 1, 1],
            dynamic_shared_size: 0,
            arguments,
        };
        KernelNode { kernel: kernel.clone(), parameters }
    }
}

pub struct TransferKernels {
    fill: KernelVariants,
    copy: KernelVariants,
}

impl TransferKernels {
    pub fn load(context: &Arc<DeviceContext>) -> Result<Self> {
        let ptx = generate_ptx(context.supports_dependent_launch());
        let module = Module::load(context, &ptx, JitOptions::default(), Vec::new())?;
        Ok(Self {
            fill: KernelVariants::load(&module, "clutch_fill", MAX_PATTERN_SIZE)?,
            copy: KernelVariants::load(&module, "clutch_copy", size_of::<u64>())?,
        })
    }

    /// The length of `pattern` divides [`MAX_PATTERN_SIZE`], or is `size` and at most that.
    pub fn create_fill_node(
        &self,
        destination: Address,
        size: usize,
        pattern: &[u8],
    ) -> KernelNode {
        let repeated = pattern.iter().copied().cycle().take(MAX_PATTERN_SIZE);
        self.fill.create_node(Address::default(), destination, size, repeated)
    }

    pub fn create_copy_node(
        &self,
        source: Address,
        destination: Address,
        size: usize,
    ) -> KernelNode {
        self.copy.create_node(source, destination, size, source.0.to_ne_bytes())
    }
}
