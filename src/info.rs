//! The result of a `clGet…Info` query, as the bytes that the application receives.

use bytemuck::{NoUninit, Pod};
use smallvec::SmallVec;

use crate::cl::*;
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Info(pub SmallVec<u8, 64>);

impl Info {
    pub fn from_value<T: NoUninit>(value: T) -> Self {
        Self::from_slice(&[value])
    }

    pub fn from_bool(value: bool) -> Self {
        Self::from_value(cl_bool::from(value))
    }

    pub fn from_count(value: usize) -> Self {
        Self::from_value(value as cl_uint)
    }

    pub fn from_slice<T: NoUninit>(values: &[T]) -> Self {
        Self(SmallVec::from(bytemuck::cast_slice::<_, u8>(values)))
    }

    pub fn from_values<T: NoUninit>(values: impl IntoIterator<Item = T>) -> Self {
        Self::from_slice(&values.into_iter().collect::<Vec<_>>())
    }

    pub fn from_text(text: impl AsRef<[u8]>) -> Self {
        let mut info = Self::from_slice(text.as_ref());
        info.0.push(0);
        info
    }

    /// Encodes `items` as an array of `cl_name_version`.
    pub fn from_name_versions<'a>(items: impl IntoIterator<Item = (&'a str, cl_version)>) -> Self {
        let mut bytes = SmallVec::new();
        for (name, version) in items {
            bytes.extend(version.to_ne_bytes());
            let name = name.bytes().take(CL_NAME_VERSION_MAX_NAME_SIZE - 1);
            bytes.extend(name.chain(std::iter::repeat(0)).take(CL_NAME_VERSION_MAX_NAME_SIZE));
        }
        Self(bytes)
    }

    pub fn to_value<T: Pod>(&self) -> Result<T> {
        bytemuck::try_pod_read_unaligned(&self.0).map_err(|_| {
            let (actual_size, expected_size) = (self.0.len(), size_of::<T>());
            error!(
                CL_OUT_OF_RESOURCES,
                "the backend returned {actual_size} bytes for a query, expected {expected_size}"
            )
        })
    }

    pub fn to_vec<T: Pod>(&self) -> Vec<T> {
        self.0.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
    }

    pub fn to_text(&self) -> String {
        decode_c_string(&self.0)
    }

    /// Decodes an array of `cl_name_version`.
    pub fn to_name_versions(&self) -> Vec<(String, cl_version)> {
        let (entries, _) = self.0.as_chunks::<{ size_of::<cl_name_version>() }>();
        let entries = entries.iter().map(|entry| entry.split_at(size_of::<cl_version>()));
        entries
            .map(|(version, name)| (decode_c_string(name), bytemuck::pod_read_unaligned(version)))
            .collect()
    }
}

fn decode_c_string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

pub fn create_unknown_query_error(param_name: cl_uint) -> Error {
    error!(CL_INVALID_VALUE, "invalid param_name {param_name:#x}")
}
