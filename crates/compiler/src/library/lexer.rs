//! Tokenises OpenCL C without preprocessing it.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// An identifier, a keyword or a number.
    Word(&'a [u8]),
    /// The contents of a string literal, without the quotes.
    String(&'a [u8]),
    /// One character of a punctuator, or a newline that is not escaped.
    Punctuator(u8),
}

pub fn tokenize_source(text: &[u8]) -> impl Iterator<Item = (Token<'_>, Range<usize>)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        loop {
            let rest = &text[offset..];
            let (token, length) = match *rest {
                [] => return None,
                [b'/', b'/', ..] => (None, memchr::memchr(b'\n', rest).unwrap_or(rest.len())),
                [b'/', b'*', ..] => (
                    None,
                    memchr::memmem::find(&rest[2..], b"*/").map_or(rest.len(), |end| end + 4),
                ),
                [b'\\', b'\n', ..] => (None, 2),
                [b'\\', b'\r', b'\n', ..] => (None, 3),
                [quote @ (b'"' | b'\''), ..] => {
                    let contents = get_quoted_text(&rest[1..], quote);
                    let is_closed = rest.get(contents.len() + 1) == Some(&quote);
                    let token = (quote == b'"').then_some(Token::String(contents));
                    (token, contents.len() + 1 + usize::from(is_closed))
                }
                [first, ..] if is_word_byte(first) => {
                    let length = rest.iter().take_while(|&&byte| is_word_byte(byte)).count();
                    (Some(Token::Word(&rest[..length])), length)
                }
                [first, ..] if first != b'\n' && first.is_ascii_whitespace() => (None, 1),
                [first, ..] => (Some(Token::Punctuator(first)), 1),
            };
            offset += length;
            if let Some(token) = token {
                return Some((token, offset - length..offset));
            }
        }
    })
}

pub fn split_words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| !is_word_byte(byte)).filter(|word| !word.is_empty())
}

/// Whether an escaped newline is between two characters of a word.
pub fn has_spliced_word(text: &[u8]) -> bool {
    memchr::memchr_iter(b'\\', text).any(|offset| {
        let (before, after) = (text[..offset].last(), &text[offset + 1..]);
        let next_line = after.strip_prefix(b"\r").unwrap_or(after).strip_prefix(b"\n");
        let is_continued = |&byte| is_word_byte(byte) || byte == b'\\';
        before.copied().is_some_and(is_word_byte)
            && next_line.and_then(<[u8]>::first).is_some_and(is_continued)
    })
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// An unterminated quote, as in `#error don't`, ends at the end of the line.
fn get_quoted_text(text: &[u8], quote: u8) -> &[u8] {
    let mut is_escaped = false;
    let end = text.iter().position(|&byte| {
        let is_terminator = !is_escaped && (byte == quote || byte == b'\n');
        is_escaped = !is_escaped && byte == b'\\';
        is_terminator
    });
    &text[..end.unwrap_or(text.len())]
}
