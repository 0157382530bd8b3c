//! The `blend_*` kernels of `kernels.cl`: their arguments, and a reference implementation.

use clutch_client::Argument;

use super::model::View;
use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blend {
    Global,
    Const,
    Constant,
    Local,
    Struct,
}

#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub blend: Blend,
    pub destination: View,
    pub source: View,
    pub key: u32,
    pub is_slow: bool,
    pub dimensions: usize,
    pub groups: [usize; 3],
    /// At most 16 work-items.
    pub local: [usize; 3],
    pub offset: [usize; 3],
}

/// Iterates over a 3D range; the first axis varies fastest.
fn iterate_points([width, height, depth]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..width * height * depth)
        .map(move |index| [index % width, index / width % height, index / width / height])
}

impl Launch {
    pub fn get_kernel_name(&self) -> String {
        format!("blend_{:?}", self.blend).to_lowercase()
    }

    fn get_global_size(&self) -> [usize; 3] {
        std::array::from_fn(|axis| self.groups[axis] * self.local[axis])
    }

    pub fn to_range(self) -> NdRange {
        let [x, y, z] = self.get_global_size();
        let range = match self.dimensions {
            1 => NdRange::new([x]),
            2 => NdRange::new([x, y]),
            _ => NdRange::new([x, y, z]),
        };
        range.with_local_size(self.local).with_offset(self.offset)
    }

    /// A slow launch divides `iteration_count` delay iterations among its work-groups.
    pub fn create_arguments(
        &self,
        destination: Buffer,
        source: Buffer,
        iteration_count: u32,
    ) -> Vec<Box<dyn Argument>> {
        let groups = self.groups.iter().product::<usize>() as u32;
        let iteration_count = if self.is_slow { iteration_count / groups } else { 0 };
        let mut arguments: Vec<Box<dyn Argument>> = vec![
            Box::new(destination),
            Box::new(source),
            Box::new(self.key),
            Box::new(iteration_count),
        ];
        let (items, key) = (self.local.iter().product(), u64::from(self.key));
        match self.blend {
            Blend::Local => {
                arguments.extend([items, 4 * items].map(|index| Box::new(LocalMemory(index)) as _))
            }
            Blend::Struct => arguments.push(Box::new([key, key << 32, key >> 1])),
            _ => {}
        }
        arguments
    }

    pub fn apply(&self, destination: &mut [u32], source: &[u32]) {
        let global = self.get_global_size();
        for group in iterate_points(self.groups) {
            let get_global_id =
                |item: [usize; 3], axis: usize| group[axis] * self.local[axis] + item[axis];
            let get_index = |item| {
                (get_global_id(item, 2) * global[1] + get_global_id(item, 1)) * global[0]
                    + get_global_id(item, 0)
                    + self.offset[0]
            };
            let items: Vec<_> = iterate_points(self.local).collect();
            for (&item, &opposite) in items.iter().zip(items.iter().rev()) {
                let hash_axis = |axis: usize| {
                    get_global_id(item, axis)
                        + 3 * group[axis]
                        + 5 * self.groups[axis]
                        + 7 * self.local[axis]
                        + 12 * self.offset[axis]
                        + 13 * global[axis]
                };
                let geometry = (0..3).fold(self.dimensions, |sum, axis| sum * 31 + hash_axis(axis));
                let (own_value, opposite_value) =
                    (u64::from(source[get_index(item)]), u64::from(source[get_index(opposite)]));
                let key = u64::from(self.key);
                let value = match self.blend {
                    Blend::Local => {
                        (opposite_value & 0xff) + opposite_value + (opposite_value >> 1)
                    }
                    Blend::Struct => own_value + (key & 0xff) + key + (key >> 1),
                    _ => own_value,
                };
                let old = u64::from(destination[get_index(item)]);
                destination[get_index(item)] = (old * 33 + (value ^ key) + geometry as u64) as u32;
            }
        }
    }
}
