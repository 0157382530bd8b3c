//! Splits a format into text and conversion specifiers, and locates each specifier's argument.

/// A larger field width or precision makes a specifier invalid, which bounds the size of the output.
const MAX_FIELD_SIZE: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Specifier<'a> {
    pub flags: &'a str,
    pub width: usize,
    pub precision: Option<usize>,
    pub conversion: char,
    /// 1 for a scalar.
    pub element_count: usize,
    /// The size of an element in the arguments. A scalar is promoted to `int` or `double`.
    pub element_size: usize,
    /// The size of the type that the length modifier names.
    pub value_size: usize,
    /// The offset of the argument in the block that the compiler passes to `vprintf`.
    pub offset: usize,
}

impl Specifier<'_> {
    /// The size and the alignment of the argument.
    pub fn get_argument_size(&self) -> usize {
        self.element_count.next_power_of_two() * self.element_size
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Segment<'a> {
    Text(&'a [u8]),
    Specifier(Specifier<'a>),
}

/// An invalid specifier and everything after it are text, as the later arguments cannot be located.
pub fn split_format(mut format: &[u8]) -> impl Iterator<Item = Segment<'_>> {
    let mut argument_end = 0usize;
    std::iter::from_fn(move || {
        let (segment, rest) = match format {
            [] => return None,
            [b'%', b'%', rest @ ..] => (Segment::Text(b"%"), rest),
            [b'%', rest @ ..] => match parse_specifier(rest) {
                Some((mut specifier, rest)) => {
                    let size = specifier.get_argument_size();
                    specifier.offset = argument_end.next_multiple_of(size);
                    argument_end = specifier.offset + size;
                    (Segment::Specifier(specifier), rest)
                }
                None => (Segment::Text(format), &[][..]),
            },
            _ => {
                let mut rest = format;
                (Segment::Text(take_while(&mut rest, |byte| byte != b'%')), rest)
            }
        };
        format = rest;
        Some(segment)
    })
}

fn take_while<'a>(input: &mut &'a [u8], accepts: impl Fn(u8) -> bool) -> &'a [u8] {
    let (prefix, rest) = input.split_at(input.iter().take_while(|&&byte| accepts(byte)).count());
    *input = rest;
    prefix
}

/// No digits are 0.
fn parse_number(input: &mut &[u8]) -> Option<usize> {
    take_while(input, |byte| byte.is_ascii_digit()).iter().try_fold(0, |number, digit| {
        Some(number * 10 + usize::from(digit - b'0')).filter(|&number| number <= MAX_FIELD_SIZE)
    })
}

/// Parses the text after a `%`.
fn parse_specifier(mut input: &[u8]) -> Option<(Specifier<'_>, &[u8])> {
    let flags = str::from_utf8(take_while(&mut input, |byte| b"-+ #0".contains(&byte))).ok()?;
    let width = parse_number(&mut input)?;
    let mut parse_after = |prefix: &[u8]| match input.strip_prefix(prefix) {
        Some(rest) => {
            input = rest;
            parse_number(&mut input).map(Some)
        }
        None => Some(None),
    };
    let (precision, vector_length) = (parse_after(b".")?, parse_after(b"v")?);
    let length_modifier = take_while(&mut input, |byte| b"hlztj".contains(&byte));
    let (&conversion, rest) = input.split_first()?;
    let value_size = match length_modifier {
        b"hh" => 1,
        b"h" => 2,
        b"" | b"hl" => 4,
        b"l" | b"ll" | b"z" | b"t" | b"j" => 8,
        _ => return None,
    };
    let (is_integer, is_float) =
        (b"diouxX".contains(&conversion), b"aAeEfFgG".contains(&conversion));
    let element_size = match (vector_length, conversion) {
        (Some(2 | 3 | 4 | 8 | 16), _) if is_integer || (is_float && value_size > 1) => value_size,
        (Some(_), _) => return None,
        (None, _) if is_integer => value_size.max(4),
        (None, _) if is_float => 8,
        (None, b's' | b'p') => 8,
        (None, b'c') => 4,
        (None, _) => return None,
    };
    let specifier = Specifier {
        flags,
        width,
        precision,
        conversion: conversion.into(),
        element_count: vector_length.unwrap_or(1),
        element_size,
        value_size,
        offset: 0,
    };
    Some((specifier, rest))
}
