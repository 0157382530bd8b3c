//! Collects the identifiers in a program's source, options and included files.
//!
//! The source is not preprocessed, because only the vendor knows its predefined macros. The result
//! is a hint that avoids rebuilds; `selection.rs` has the vendor's compiler verify it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::{CStr, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::lexer::{Token, has_spliced_word, split_words, tokenize_source};
use super::printf;
use crate::options::{QuoteStyle, split_options};

/// Far above typical sizes. Names in files beyond this limit are recovered from the build log.
const MAX_INCLUDED_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct IdentifierScan {
    pub words: FxHashSet<Box<[u8]>>,
    /// The names that the program declares at file scope or defines as macros, except under a
    /// preprocessor condition that tests an extension.
    pub declared_names: FxHashSet<Box<[u8]>>,
    /// The macros that the options define.
    pub option_macros: Vec<String>,
    /// The string literals that would need a rewrite as `printf` formats.
    pub formats: BTreeSet<Vec<u8>>,
    /// Whether the program may form identifiers with `##`.
    pub uses_token_pasting: bool,
    /// Whether an escaped newline may join two of `words` into one identifier.
    pub has_spliced_word: bool,
    /// Whether an included file could not be read.
    pub is_partial: bool,
}

pub(super) struct SourceFile {
    /// `None` for the program's source and its embedded headers.
    pub path: Option<PathBuf>,
    pub text: Vec<u8>,
    /// The span of each included file's name, and that file's index.
    pub includes: Vec<(Range<usize>, usize)>,
}

impl IdentifierScan {
    /// `headers` are the embedded headers, which are scanned whether or not `source` includes them.
    pub fn from_source(source: &[u8], headers: &[(&CStr, &[u8])], options: &str) -> Self {
        let mut scan = Self::default();
        scan.scan_files(source, headers, options);
        scan
    }

    /// Returns `source`, then `headers`, then each file that they include.
    pub(super) fn scan_files(
        &mut self,
        source: &[u8],
        headers: &[(&CStr, &[u8])],
        options: &str,
    ) -> Vec<SourceFile> {
        let include_directories = self.scan_options(options);
        let texts = [source].into_iter().chain(headers.iter().map(|header| header.1));
        let mut worklist: VecDeque<_> = texts.map(|text| (None, text.to_vec())).collect();
        let (mut file_indices, mut remaining_bytes) = (BTreeMap::new(), MAX_INCLUDED_BYTES);
        let mut files = Vec::new();
        while let Some((path, text)) = worklist.pop_front() {
            let directory = path.as_deref().and_then(Path::parent);
            let mut includes = Vec::new();
            for span in self.scan_text(&text) {
                let name = &text[span.clone()];
                if headers.iter().any(|header| header.0.to_bytes() == name) {
                    continue;
                }
                let search_directories =
                    directory.into_iter().chain(include_directories.iter().map(PathBuf::as_path));
                let mut candidates =
                    search_directories.map(|directory| directory.join(OsStr::from_bytes(name)));
                let file = candidates.find(|file| file.is_file());
                let file_index = file.and_then(|file| file.canonicalize().ok()).and_then(|file| {
                    *file_indices.entry(file.clone()).or_insert_with(|| {
                        let text = read_within_limit(&file, &mut remaining_bytes)?;
                        worklist.push_back((Some(file), text));
                        Some(files.len() + worklist.len())
                    })
                });
                self.is_partial |= file_index.is_none();
                includes.extend(file_index.map(|file_index| (span, file_index)));
            }
            files.push(SourceFile { path, text, includes });
        }
        files
    }

    pub fn contains_word(&self, word: &str) -> bool {
        self.words.contains(word.as_bytes())
    }

    /// Whether the program may contain `word`, including in files that were not scanned.
    pub fn may_contain_word(&self, word: &str) -> bool {
        self.is_partial || self.contains_word(word)
    }

    fn add_word(&mut self, word: &[u8]) {
        if !self.words.contains(word) {
            self.words.insert(word.into());
        }
    }

    /// Returns the include directories.
    fn scan_options(&mut self, options: &str) -> Vec<PathBuf> {
        split_words(options.as_bytes()).for_each(|word| self.add_word(word));
        self.uses_token_pasting = options.contains("##");
        let mut include_directories = vec![PathBuf::new()];
        let split_at_whitespace = |_| options.split_whitespace().map(str::to_owned).collect();
        let mut options = split_options(options, QuoteStyle::Shell)
            .unwrap_or_else(split_at_whitespace)
            .into_iter();
        while let Some(option) = options.next() {
            let Some((kind @ ("-D" | "-I"), value)) = option.split_at_checked(2) else { continue };
            let value = if value.is_empty() { options.next() } else { Some(value.to_owned()) };
            let value = value.unwrap_or_default();
            if kind == "-I" {
                include_directories.push(value.into());
            } else if let Some(name) = split_words(value.as_bytes()).next() {
                self.add_word(name);
                self.declared_names.insert(name.into());
                self.option_macros.push(String::from_utf8_lossy(name).into_owned());
            }
        }
        include_directories
    }

    /// Returns the span of the name of each file that `text` includes.
    fn scan_text(&mut self, text: &[u8]) -> Vec<Range<usize>> {
        self.has_spliced_word |= has_spliced_word(text);
        self.formats.extend(printf::find_unsupported_formats(text));
        let (mut included, mut scope_tracker) = (Vec::new(), ScopeTracker::default());
        let mut tokens = tokenize_source(text);
        while let Some((token, _)) = tokens.next() {
            if token != Token::Punctuator(b'#') {
                if let Token::Word(word) = token {
                    self.add_word(word);
                    self.declared_names
                        .extend(scope_tracker.is_declaration_context().then(|| word.into()));
                }
                scope_tracker.process_token(token);
                continue;
            }
            let line = tokens.by_ref().take_while(|(token, _)| *token != Token::Punctuator(b'\n'));
            let (line, spans): (Vec<_>, Vec<_>) = line.unzip();
            for token in &line {
                match *token {
                    Token::Word(word) => self.add_word(word),
                    _ => self.uses_token_pasting |= *token == Token::Punctuator(b'#'),
                }
            }
            match line[..] {
                [Token::Word(b"include"), Token::String(name)] => {
                    included.push(spans[1].start + 1..spans[1].start + 1 + name.len());
                }
                [Token::Word(b"include"), Token::Punctuator(b'<'), .., Token::Punctuator(b'>')] => {
                    included.push(spans[1].end..spans[line.len() - 1].start);
                }
                [Token::Word(b"include"), ..] => self.is_partial = true,
                [Token::Word(b"define"), Token::Word(name), ..]
                    if scope_tracker.extension_condition_count == 0 =>
                {
                    self.declared_names.insert(name.into());
                }
                _ => scope_tracker.process_directive(&line),
            }
        }
        included
    }
}

/// Returns the file's contents, and deducts its size from `remaining_bytes`.
fn read_within_limit(file: &Path, remaining_bytes: &mut u64) -> Option<Vec<u8>> {
    *remaining_bytes = remaining_bytes.checked_sub(file.metadata().ok()?.len())?;
    std::fs::read(file).ok()
}

#[derive(Default)]
struct ScopeTracker {
    bracket_depth: usize,
    is_in_initializer: bool,
    /// For each open `#if`: the bracket depth at its start, and whether it tests an extension.
    conditions: Vec<(usize, bool)>,
    /// The number of open conditions that test an extension.
    extension_condition_count: usize,
}

impl ScopeTracker {
    fn is_declaration_context(&self) -> bool {
        self.bracket_depth == 0 && !self.is_in_initializer && self.extension_condition_count == 0
    }

    fn process_token(&mut self, token: Token) {
        match token {
            Token::Punctuator(b'(' | b'[' | b'{') => self.bracket_depth += 1,
            Token::Punctuator(b')' | b']' | b'}') => {
                self.bracket_depth = self.bracket_depth.saturating_sub(1)
            }
            Token::Punctuator(punctuator @ (b'=' | b';')) if self.bracket_depth == 0 => {
                self.is_in_initializer = punctuator == b'=';
            }
            _ => {}
        }
    }

    fn process_directive(&mut self, line: &[Token]) {
        let is_extension = |token: &Token| matches!(token, Token::Word(word) if word.starts_with(b"cl_khr_") || word.starts_with(b"__opencl_c_"));
        match line.first() {
            Some(Token::Word(b"if" | b"ifdef" | b"ifndef")) => {
                let tests_extension = line.iter().any(is_extension);
                self.conditions.push((self.bracket_depth, tests_extension));
                self.extension_condition_count += usize::from(tests_extension);
            }
            Some(Token::Word(b"elif" | b"else")) => {
                self.bracket_depth =
                    self.conditions.last().map_or(self.bracket_depth, |condition| condition.0);
            }
            Some(Token::Word(b"endif")) => {
                self.extension_condition_count -=
                    usize::from(self.conditions.pop().is_some_and(|condition| condition.1));
            }
            _ => {}
        }
    }
}
