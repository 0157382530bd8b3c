//! The tokens of PTX. Whitespace, including line breaks, only separates them.

use logos::Logos;

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\r\n\f]+")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
#[logos(skip r"/\*([^*]|\*+[^*/])*\*+/")]
pub enum Token {
    #[regex(r"[a-zA-Z_$%][a-zA-Z0-9_$]*")]
    Identifier,
    /// A directive, type, modifier or component: `.entry`, `.u32`, `.shared::cta`, `.x`.
    #[regex(r"\.[a-zA-Z0-9_]+(::[a-zA-Z0-9_]+)*")]
    Keyword,
    #[regex(r"[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?|[0-9]+U|0[xXbBfFdD][0-9a-fA-F]+U?")]
    Number,
    #[regex(r#""[^"\n]*""#)]
    String,
    #[regex(r"[-+*/&|^~!<>?:=@,;(){}\[\]]|<<|>>|<=|>=|==|!=|&&|\|\|")]
    Punctuation,
    /// Text that is not a token. The parser rejects it wherever it occurs.
    Invalid,
    End,
}
