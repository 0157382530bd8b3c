//! Parses build options and partitions them between clang and the vendor's code generator.

use super::error::{Result, bail, ensure};

/// Code generation options, each with a flag that is true if it also affects the source's
/// semantics.
const CODEGEN_OPTIONS: [(&str, bool); 8] = [
    ("-cl-opt-disable", false),
    ("-cl-mad-enable", false),
    ("-cl-no-signed-zeros", false),
    ("-cl-denorms-are-zero", false),
    ("-cl-fp32-correctly-rounded-divide-sqrt", false),
    ("-cl-unsafe-math-optimizations", false),
    ("-cl-finite-math-only", true),
    ("-cl-fast-relaxed-math", true),
];
const FRONTEND_OPTIONS: [&str; 3] = ["-w", "-Werror", "-cl-single-precision-constant"];
/// Valid options that have no effect on a translated program.
const IGNORED_OPTIONS: [&str; 5] = [
    "-cl-kernel-arg-info",
    "-cl-strict-aliasing",
    "-cl-no-subgroup-ifp",
    "-enable-link-options",
    // The linker's spelling in OpenCL 1.2.
    "-cl-no-signed-zeroes",
];

/// The meaning of single quotes, on which vendors differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuoteStyle {
    /// Quotes group characters and are removed, as in NVIDIA's compiler.
    Shell,
    /// As `Shell`, except that a character constant such as `'a'` or `'\n'` keeps its quotes.
    CharacterConstants,
}

/// Splits `text` at whitespace outside quotes. A backslash escapes the next character; between
/// double quotes only `"` and `\`, and between single quotes none.
pub fn split_options(text: &str, quote_style: QuoteStyle) -> Result<Vec<String>> {
    let (mut words, mut word) = (Vec::new(), String::new());
    let (mut characters, mut open_quote) = (text.chars(), None);
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        match (open_quote, character) {
            (None, '\'')
                if quote_style == QuoteStyle::CharacterConstants
                    && let Some(length) = measure_character_constant(rest) =>
            {
                word.extend(["'", &rest[..length]]);
                characters = rest[length..].chars();
            }
            (None, '\'' | '"') => open_quote = Some(character),
            (None, '\\') => word.extend(characters.next().filter(|&next| next != '\n')),
            (None, _) if character.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            (Some('"'), '\\') if rest.starts_with(['"', '\\']) => word.extend(characters.next()),
            (Some(quote), _) if quote == character => open_quote = None,
            _ => word.push(character),
        }
    }
    if let Some(quote) = open_quote {
        bail!("the options have an unclosed {quote} quote");
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    Ok(words)
}

/// The length up to and including the closing quote, if `text` continues a character constant.
fn measure_character_constant(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [b'\\', _, rest @ ..] => {
            let digit_count = rest.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
            (rest.get(digit_count) == Some(&b'\'')).then_some(digit_count + 3)
        }
        [character, b'\'', ..] if *character != b'\'' => Some(2),
        _ => None,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// The value of `-cl-std`.
    pub standard: Option<String>,
    pub create_library: bool,
    /// Arguments for clang.
    pub frontend: Vec<String>,
    /// Options for the vendor's build of the emitted source.
    pub codegen: Vec<String>,
}

impl Options {
    pub const UNIFORM_OPTION: &str = "-cl-uniform-work-group-size";
    /// Stored with the code generation options, but used by `enqueue_kernel`, not by the vendor.
    pub const DEVICE_ENQUEUE_OPTIONS: [&str; 2] = ["-g", Self::UNIFORM_OPTION];

    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_with_style(text, QuoteStyle::CharacterConstants)
    }

    pub fn parse_with_style(text: &str, quote_style: QuoteStyle) -> Result<Self> {
        let mut words = split_options(text, quote_style)?.into_iter();
        let mut options = Self::default();
        while let Some(word) = words.next() {
            if word == "-D" || word == "-I" {
                let value = words.next().unwrap_or_default();
                ensure!(!value.is_empty(), "option {word} requires a value");
                // One argument, so that clang cannot parse the value as an option or a response
                // file.
                options.frontend.push(word + &value);
            } else {
                options.add_option(word)?;
            }
        }
        Ok(options)
    }

    /// The value of `-cl-std` in `text`, which may contain vendor-specific options.
    pub fn find_standard(text: &str) -> Option<&str> {
        text.split_whitespace().rev().find_map(|word| word.strip_prefix("-cl-std="))
    }

    pub fn add_codegen_options(&mut self, options: &[String]) {
        self.codegen.extend_from_slice(options);
        self.codegen.sort();
        self.codegen.dedup();
    }

    fn add_option(&mut self, word: String) -> Result<()> {
        let text = word.as_str();
        if let Some(standard) = text.strip_prefix("-cl-std=") {
            self.standard = Some(standard.to_owned());
        } else if text == "-create-library" {
            self.create_library = true;
        } else if text.starts_with("-D")
            || text.starts_with("-I")
            || FRONTEND_OPTIONS.contains(&text)
        {
            self.frontend.push(word);
        } else if let Some((_, changes_source)) =
            CODEGEN_OPTIONS.iter().find(|entry| entry.0 == text)
        {
            self.frontend.extend(changes_source.then(|| word.clone()));
            self.codegen.push(word);
        } else if text.starts_with("-cl-nv-") || Self::DEVICE_ENQUEUE_OPTIONS.contains(&text) {
            self.codegen.push(word);
        } else if !IGNORED_OPTIONS.contains(&text) {
            bail!("unknown option {text}");
        }
        Ok(())
    }
}
