//! Coalesces the children that are ready into one launch per [`LaunchKey`].

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::log_entry::{LogEntry, create_corruption_error};
use crate::cl::*;
use crate::command::{BlockKernel, ChildKernels, split_range};
use crate::error::Result;
use clutch_device_abi::{
    AXES_SWAPPED, Batch, BatchMember, IN_UPLOAD_BUFFER, MAX_GROUP_COUNT, Record,
};

pub fn get_block(kernels: &ChildKernels, block_index: u32) -> Result<&BlockKernel> {
    kernels
        .blocks
        .get(block_index as usize)
        .and_then(Option::as_ref)
        .ok_or_else(create_corruption_error)
}

/// The properties that the children of one launch share.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct LaunchKey {
    pub block: u32,
    pub group_size: [u32; 3],
    /// The size in bytes of each local argument.
    pub local_sizes: SmallVec<u32, 4>,
}

pub struct CoalescedLaunch {
    pub key: LaunchKey,
    pub group_count: u32,
    pub batch: Batch,
}

struct BatchBuilder {
    key: LaunchKey,
    group_count: u32,
    members: Vec<BatchMember>,
}

#[derive(Default)]
pub struct LaunchCoalescer {
    builders: Vec<BatchBuilder>,
    /// The index of the latest builder for each key.
    builder_indices: FxHashMap<LaunchKey, usize>,
    last_used_index: usize,
    /// The size in units of the last child's record, or 0 if its work-groups are non-uniform or its
    /// axes are swapped.
    uniform_record_units: u32,
    /// The records that are no longer in the device's log.
    upload: Vec<u8>,
}

impl LaunchCoalescer {
    pub fn is_empty(&self) -> bool {
        self.builders.is_empty()
    }

    /// A child with non-uniform work-groups is added to up to eight launches.
    pub fn add_child(
        &mut self,
        child: &LogEntry,
        kernels: &ChildKernels,
        was_blocked: bool,
    ) -> Result<()> {
        let Record {
            block_index,
            wait_count,
            group_size,
            full_group_counts: whole_groups,
            size,
            ..
        } = child.record;
        let mut offset = child.offset as u32;
        if was_blocked {
            ensure!(
                self.upload.len() < IN_UPLOAD_BUFFER as usize / 2,
                CL_OUT_OF_RESOURCES,
                "the records of unblocked children take {} bytes; the limit is {}",
                self.upload.len(),
                IN_UPLOAD_BUFFER / 2
            );
            offset = IN_UPLOAD_BUFFER | self.upload.len() as u32;
            self.upload.extend(child.to_vec());
        }
        let local_sizes = child
            .iter_trailing_words(
                get_block(kernels, block_index)?.local_argument_count,
                wait_count as usize,
            )
            .collect();
        let mut key = LaunchKey { block: block_index, group_size, local_sizes };
        let remainder = [0, 1, 2].map(|axis| {
            (size[axis] as u32).wrapping_sub(whole_groups[axis].wrapping_mul(group_size[axis]))
        });
        let has_swapped_axes = child.record.dimensions & AXES_SWAPPED != 0;
        self.uniform_record_units =
            if remainder == [0; 3] && !has_swapped_axes { child.record.unit_count } else { 0 };
        let widen = |sizes: [u32; 3]| sizes.map(|size| size as usize);
        for region in split_range(widen(whole_groups), widen(group_size), widen(remainder)) {
            key.group_size = region.group_size.map(|size| size as u32);
            if has_swapped_axes {
                key.group_size.reverse();
            }
            let counts = region.group_count.iter();
            let group_count =
                counts.fold(1_u32, |total, &count| total.saturating_mul(count as u32));
            self.add_member(&key, offset, group_count);
        }
        Ok(())
    }

    fn add_member(&mut self, key: &LaunchKey, offset: u32, group_count: u32) {
        let has_capacity = |builder: &BatchBuilder| {
            builder.group_count.saturating_add(group_count) <= MAX_GROUP_COUNT
        };
        let last = self.builders.get(self.last_used_index);
        if !last.is_some_and(|last| last.key == *key && has_capacity(last)) {
            self.last_used_index = match self.builder_indices.get(key) {
                Some(&index) if has_capacity(&self.builders[index]) => index,
                _ => {
                    self.builder_indices.insert(key.clone(), self.builders.len());
                    self.builders.push(BatchBuilder {
                        key: key.clone(),
                        group_count: 0,
                        members: Vec::new(),
                    });
                    self.builders.len() - 1
                }
            };
        }
        let builder = &mut self.builders[self.last_used_index];
        builder
            .members
            .push(BatchMember { first_group: builder.group_count, record_offset: offset });
        builder.group_count += group_count;
    }

    /// The size in units of the only child's record, if there is one child and it can extend a
    /// chain.
    pub fn get_single_child_units(&self) -> Option<u32> {
        let is_single_child = matches!(&self.builders[..], [builder] if builder.members.len() == 1);
        Some(self.uniform_record_units).filter(|&units| is_single_child && units > 0)
    }

    /// Returns the launches, and the bytes to upload before them.
    pub fn take_launches(&mut self) -> (Vec<CoalescedLaunch>, Vec<u8>) {
        let mut upload = std::mem::take(&mut self.upload);
        self.builder_indices.clear();
        let build_launch = |builder: BatchBuilder| {
            let batch = builder.to_strided_batch().unwrap_or_else(|| {
                let (start, members) = (upload.len() as u32, builder.members.len() as u32);
                upload.extend_from_slice(bytemuck::cast_slice(&builder.members));
                Batch { start_offset: start, stride: 0, groups_per_child: 0, member_count: members }
            });
            CoalescedLaunch { key: builder.key, group_count: builder.group_count, batch }
        };
        (self.builders.drain(..).map(build_launch).collect(), upload)
    }
}

impl BatchBuilder {
    /// Children of equal size at a constant stride need no member list.
    fn to_strided_batch(&self) -> Option<Batch> {
        let (start, members) = (self.members[0].record_offset, self.members.len() as u32);
        let stride =
            self.members.get(1).map_or(0, |second| second.record_offset.wrapping_sub(start));
        let groups_each = self.group_count / members;
        let expected = (0..members).map(|index| BatchMember {
            first_group: index * groups_each,
            record_offset: start.wrapping_add(index.wrapping_mul(stride)),
        });
        (groups_each * members == self.group_count && expected.eq(self.members.iter().copied()))
            .then_some(Batch {
                start_offset: start,
                stride,
                groups_per_child: groups_each,
                member_count: members,
            })
    }
}
