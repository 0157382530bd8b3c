//! Parses the records that kernels append to a log.

use clutch_device_abi::{LOG_UNIT_BYTES, Record};

use crate::cl::*;
use crate::error::{Error, Result};

const WORD_SIZE: usize = size_of::<u32>();

/// A record, and its location in a log.
pub struct LogEntry<'a> {
    pub record: Record,
    pub log: &'a [u8],
    pub offset: usize,
}

impl<'a> LogEntry<'a> {
    /// `None` at the end of the log.
    pub fn parse(log: &'a [u8], offset: usize, end: usize) -> Result<Option<Self>> {
        if offset + size_of::<Record>() > end {
            return Ok(None);
        }
        let entry = Self { record: read_value(log, offset), log, offset };
        let min_size = size_of::<Record>() + entry.record.wait_count as usize * WORD_SIZE;
        match entry.size() {
            0 => Ok(None),
            size if (min_size..=end - offset).contains(&size) => Ok(Some(entry)),
            _ => Err(create_corruption_error()),
        }
    }

    pub fn size(&self) -> usize {
        self.record.unit_count as usize * LOG_UNIT_BYTES as usize
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.log[self.offset..][..self.size()].to_vec()
    }

    pub fn iter_wait_list(&self) -> impl Iterator<Item = u32> {
        self.iter_trailing_words(self.record.wait_count as usize, 0)
    }

    /// The `count` words that precede the record's last `skipped_count` words.
    pub fn iter_trailing_words(
        &self,
        count: usize,
        skipped_count: usize,
    ) -> impl Iterator<Item = u32> {
        let end = self.offset + self.size() - skipped_count * WORD_SIZE;
        (1..=count).rev().map(move |distance| read_value(self.log, end - distance * WORD_SIZE))
    }
}

/// Reads a `T` at `offset`, which need not be aligned.
pub fn read_value<T: bytemuck::Pod>(bytes: &[u8], offset: usize) -> T {
    bytemuck::pod_read_unaligned(&bytes[offset..][..size_of::<T>()])
}

pub fn create_corruption_error() -> Error {
    error!(CL_OUT_OF_RESOURCES, "the device queue is corrupt; a kernel has overwritten it")
}
