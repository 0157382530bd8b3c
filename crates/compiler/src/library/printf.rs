//! Replaces the `printf` formats that NVIDIA does not support: the lengths `z` and `t` become `l`,
//! and a `half` vector is printed as a `float` vector.
//!
//! The source is not edited. A `printf` macro compares each call's format with a list of strings,
//! after preprocessing, so a listed string that is not a format has no effect.

use std::collections::BTreeMap;

use super::lexer::{Token, tokenize_source};
use crate::literal::format_string_literal;

/// The library function that converts a `half` vector to a `float` vector.
pub const TO_FLOAT_HELPER: &str = "__clutch_to_float";

/// Twice the 32 arguments that NVIDIA's `printf` reads.
const MAX_ARGUMENT_COUNT: usize = 64;

/// clang folds the comparison for a literal. The optimiser folds it for a `constant` array.
const COMPARISON_CODE: &str = "\
BUILT_IN int __clutch_is_equal(const __constant char *left, const __constant char *right) {
  while (*left && *left == *right) left++, right++;
  return *left == *right;
}
#define __clutch_is_format(f, text) __builtin_choose_expr(\
__builtin_constant_p(__builtin_strcmp(f, text)), !__builtin_strcmp(f, text), __clutch_is_equal(f, text))
";

const PROMOTION_CODE: &str = "\
#define __clutch_has_type(x, type) __builtin_types_compatible_p(__typeof__(x), type)
#define __clutch_is_half_vector(x) (__clutch_has_type(x, half2) || __clutch_has_type(x, half3) \
|| __clutch_has_type(x, half4) || __clutch_has_type(x, half8) || __clutch_has_type(x, half16))
#define __clutch_promote(x) __builtin_choose_expr(__clutch_is_half_vector(x), \
__clutch_to_float(__builtin_choose_expr(__clutch_is_half_vector(x), (x), (half)0)), (x))
#define __clutch_promote_0()
";

#[derive(Default)]
pub struct FormatRewrites {
    /// By original format.
    rewrites: BTreeMap<Vec<u8>, Rewrite>,
}

struct Rewrite {
    format: Vec<u8>,
    has_half_vector: bool,
}

impl FormatRewrites {
    /// Returns whether `format` is new and needs a rewrite.
    pub fn add_format(&mut self, format: &[u8]) -> bool {
        rewrite_format(format)
            .is_some_and(|rewrite| self.rewrites.insert(format.to_vec(), rewrite).is_none())
    }

    pub fn has_half_vectors(&self) -> bool {
        self.rewrites.values().any(|rewrite| rewrite.has_half_vector)
    }

    /// Defines the macro `printf`; empty without rewrites. `has_half` says whether the program has
    /// the `half` types. NVIDIA's compiler accepts only the GNU syntax for variadic macros.
    pub fn generate_code(&self, has_half: bool) -> String {
        if self.rewrites.is_empty() {
            return String::new();
        }
        let mut code = COMPARISON_CODE.to_owned();
        let mut arguments = ", ##arguments";
        if has_half && self.has_half_vectors() {
            code += &generate_promotion_macros();
            arguments = " __clutch_promote_all(f, ##arguments)";
        }
        code += "#define printf(f, arguments...) (";
        for (original, rewrite) in &self.rewrites {
            let [original, format] =
                [original, &rewrite.format].map(|format| format_string_literal(format));
            let arguments = if rewrite.has_half_vector { arguments } else { ", ##arguments" };
            code += &format!("__clutch_is_format(f, {original}) ? printf({format}{arguments}) : ");
        }
        code + "printf(f, ##arguments))\n"
    }
}

/// `__clutch_promote_all(f, a, b)` expands to `, __clutch_promote(a), __clutch_promote(b)`.
fn generate_promotion_macros() -> String {
    let mut code = PROMOTION_CODE.to_owned();
    let (mut parameters, mut macro_names) = (String::new(), "__clutch_promote_0".to_owned());
    for count in 1..=MAX_ARGUMENT_COUNT {
        let previous = count - 1;
        code += &format!(
            "#define __clutch_promote_{count}(x, rest...) , __clutch_promote(x) \
             __clutch_promote_{previous}(rest)\n"
        );
        parameters += &format!("_{count}, ");
        macro_names.insert_str(0, &format!("__clutch_promote_{count}, "));
    }
    code + &format!(
        "#define __clutch_select_macro(f, {parameters}name, rest...) name\n\
         #define __clutch_promote_all(f, rest...) \
         __clutch_select_macro(f, ##rest, {macro_names})(rest)\n"
    )
}

pub fn is_unsupported_format(format: &[u8]) -> bool {
    rewrite_format(format).is_some()
}

/// `None` if NVIDIA supports `format` as it is.
fn rewrite_format(format: &[u8]) -> Option<Rewrite> {
    let mut rewrite = Rewrite { format: Vec::new(), has_half_vector: false };
    let mut rest = format;
    while let Some(index) = memchr::memchr(b'%', rest) {
        let is_modifier = |byte: &&u8| b"0123456789-+ #.vhl".contains(byte);
        let modifier_count = rest[index + 1..].iter().take_while(is_modifier).count();
        let (prefix, [letter, suffix @ ..]) = rest.split_at(index + 1 + modifier_count) else {
            break;
        };
        rewrite.format.extend(prefix);
        let is_half_vector = b"aAeEfFgG".contains(letter)
            && prefix[index..].contains(&b'v')
            && matches!(prefix, [.., b'0'..=b'9', b'h']);
        match letter {
            b'z' | b't' => rewrite.format.push(b'l'),
            _ if is_half_vector => rewrite.format.extend([b'l', *letter]),
            _ => rewrite.format.push(*letter),
        }
        rewrite.has_half_vector |= is_half_vector;
        rest = suffix;
    }
    rewrite.format.extend(rest);
    (rewrite.format != format).then_some(rewrite)
}

/// The string literals of `source` that would need a rewrite as formats. Listing them in advance
/// saves a second build.
pub fn find_unsupported_formats(source: &[u8]) -> Vec<Vec<u8>> {
    let (mut formats, mut literal) = (Vec::new(), Vec::new());
    let tokens = tokenize_source(source)
        .map(|(token, _)| token)
        .filter(|token| *token != Token::Punctuator(b'\n'));
    for token in tokens.chain([Token::Punctuator(b';')]) {
        if let Token::String(text) = token {
            append_unescaped(text, &mut literal);
        } else if !literal.is_empty() {
            let literal = std::mem::take(&mut literal);
            formats.extend(is_unsupported_format(&literal).then_some(literal));
        }
    }
    formats
}

/// Decodes the common escape sequences. Any other yields a string that matches no format.
fn append_unescaped(mut text: &[u8], output: &mut Vec<u8>) {
    while !text.is_empty() {
        let (byte, length) = match *text {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high & 3) << 6 | (middle & 7) << 3 | low & 7, 4)
            }
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', escaped, ..] => (escaped, 2),
            _ => (text[0], 1),
        };
        output.push(byte);
        text = &text[length..];
    }
}

#[test]
fn only_unsupported_conversions_are_rewritten() {
    let rewrite = rewrite_format(b"100%%z %zu %v2hd %5.2v4hf %v2hlf %td %").unwrap();
    assert_eq!(rewrite.format, b"100%%z %lu %v2hd %5.2v4hlf %v2hlf %ld %");
    assert!(rewrite.has_half_vector);
    assert!(rewrite_format(b"%%zu %hd %lu").is_none());
}

#[test]
fn adjacent_literals_are_one_format() {
    let formats = find_unsupported_formats(b"f(\"a %\"\n \"zu\\n\", \"%d\", \"%td\\012\"");
    assert_eq!(formats, [&b"a %zu\n"[..], b"%td\n"]);
}
