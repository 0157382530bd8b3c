//! The buffer to which a converted kernel's `printf` calls append, and its formatter.
//!
//! | part | fields, little-endian |
//! | --- | --- |
//! | header | `u64` bytes reserved for records, which can exceed the capacity; `u64` capacity |
//! | record | `u32` size; `u32` format index; the arguments; each `%s` string with its zero; padding |
//!
//! A call that does not fit returns -1. If it starts inside the buffer, it writes a size of 0.

mod specifier;

use fish_printf::{Arg, locale::C_LOCALE, sprintf_locale};
use specifier::{Segment, Specifier, split_format};

pub const HEADER_SIZE: usize = 16;
pub(crate) const RECORD_HEADER_SIZE: usize = 8;
/// The alignment of the buffer and of each record.
pub const RECORD_ALIGNMENT: usize = 8;

/// The arguments that a format reads.
#[derive(Default)]
pub(crate) struct ArgumentLayout {
    pub size: usize,
    /// The offset of each `%s` argument.
    pub string_offsets: Vec<usize>,
}

impl ArgumentLayout {
    pub fn new(format: &[u8]) -> Self {
        let mut layout = Self::default();
        for segment in split_format(format) {
            if let Segment::Specifier(specifier) = segment {
                layout.size = specifier.offset + specifier.element_count * specifier.element_size;
                layout
                    .string_offsets
                    .extend((specifier.conversion == 's').then_some(specifier.offset));
            }
        }
        layout
    }
}

/// The first bytes of an empty buffer of `buffer_size` bytes.
pub fn create_header(buffer_size: usize) -> [u8; HEADER_SIZE] {
    let capacity = buffer_size.saturating_sub(HEADER_SIZE).min(u32::MAX as usize);
    (((capacity - capacity % RECORD_ALIGNMENT) as u128) << 64).to_le_bytes()
}

fn read_unsigned(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// The number of leading bytes that [`format_buffer`] needs of the buffer that starts with `header`.
pub fn get_used_size(header: &[u8]) -> usize {
    let read_field = |offset: usize| header.get(offset..offset + 8).map_or(0, read_unsigned);
    HEADER_SIZE.saturating_add(read_field(0).min(read_field(8)) as usize)
}

/// Appends the text of each record in `buffer` to `output`, up to the first malformed record.
pub fn format_buffer(buffer: &[u8], formats: &[Vec<u8>], output: &mut Vec<u8>) {
    let end = get_used_size(buffer).min(buffer.len());
    let mut records = buffer.get(HEADER_SIZE..end).unwrap_or_default();
    while let Some(rest) = format_record(records, formats, output) {
        records = rest;
    }
}

/// Formats the first of `records`, and returns the others.
fn format_record<'a>(
    records: &'a [u8],
    formats: &[Vec<u8>],
    output: &mut Vec<u8>,
) -> Option<&'a [u8]> {
    let (record, rest) = records.split_at_checked(read_unsigned(records.get(..4)?) as usize)?;
    let (header, data) = record.split_at_checked(RECORD_HEADER_SIZE)?;
    let format = formats.get(read_unsigned(&header[4..]) as usize)?;
    let (arguments, strings) = data.split_at_checked(ArgumentLayout::new(format).size)?;
    let mut strings = strings.split(|&byte| byte == 0);
    for segment in split_format(format) {
        match segment {
            Segment::Text(text) => output.extend_from_slice(text),
            Segment::Specifier(specifier) if specifier.conversion == 's' => {
                let string = strings.next()?;
                let length = string.len().min(specifier.precision.unwrap_or(usize::MAX));
                write_padded(&specifier, &string[..length], output);
            }
            Segment::Specifier(specifier) => {
                let elements = arguments[specifier.offset..].chunks(specifier.element_size);
                for (index, element) in elements.take(specifier.element_count).enumerate() {
                    output.extend((index > 0).then_some(b','));
                    format_element(&specifier, read_unsigned(element), output)?;
                }
            }
        }
    }
    Some(rest)
}

/// Pads to the field width in bytes, as C does. Strings need not be UTF-8.
fn write_padded(specifier: &Specifier, text: &[u8], output: &mut Vec<u8>) {
    let padding = vec![b' '; specifier.width.saturating_sub(text.len())];
    let parts = if specifier.flags.contains('-') { [text, &padding] } else { [&padding, text] };
    output.extend(parts.concat());
}

fn format_element(specifier: &Specifier, bits: u64, output: &mut Vec<u8>) -> Option<()> {
    let unused_bit_count = 64 - 8 * specifier.value_size;
    let argument = match (specifier.conversion, specifier.element_size) {
        ('c', _) => {
            write_padded(specifier, &[bits as u8], output);
            return Some(());
        }
        ('p', _) => {
            write_padded(specifier, format!("{bits:#x}").as_bytes(), output);
            return Some(());
        }
        ('d' | 'i', _) => {
            Arg::SInt((bits << unused_bit_count).cast_signed() >> unused_bit_count, 64)
        }
        ('o' | 'u' | 'x' | 'X', _) => Arg::UInt(bits << unused_bit_count >> unused_bit_count),
        (_, 2) => Arg::Float(half::f16::from_bits(bits as u16).into()),
        (_, 4) => Arg::Float(f32::from_bits(bits as u32).into()),
        _ => Arg::Float(f64::from_bits(bits)),
    };
    let Specifier { flags, width, precision, conversion, .. } = *specifier;
    let width = if width == 0 { String::new() } else { width.to_string() };
    let precision = precision.map(|precision| format!(".{precision}")).unwrap_or_default();
    let (format, mut text) = (format!("%{flags}{width}{precision}{conversion}"), String::new());
    sprintf_locale(&mut text, format.as_str(), &C_LOCALE, &mut [argument]).ok()?;
    output.extend(text.as_bytes());
    Some(())
}
