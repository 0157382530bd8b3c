//! Selects the library functions for one program. The program's own declarations take precedence.
//!
//! The identifier scan does not preprocess, so it yields only candidates. The vendor's compiler
//! checks them: in [`Mode::Guarded`], a program that declares a selected name cannot compile. After
//! any failure, [`Mode::OnDemand`] adds only the names that the compiler reports as missing.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};

use super::lexer::split_words;
use super::printf::{self, FormatRewrites};
use super::templates::{BuiltinTemplate, CATALOG};
use super::{AvailableBuiltins, IdentifierScan, NVPTX, build_log};
use crate::extension::{HALF, REQUIRED_SIZE};

const HELPER_PREFIX: &str = "__clutch_";

/// The feature that `float_atomics.cl` requires.
const FLOAT_ATOMICS_FEATURE: &str = "__opencl_c_ext_fp32_global_atomic_add";

const RESTRICT_REMOVAL: &str = "#define restrict\n#define __restrict\n#define __restrict__\n";

/// Turns every use of the attribute into a syntax error, also one that a macro generates.
const OVERLOADABLE_GUARD: &str = "#define overloadable 0\n#define __overloadable__ 0\n";

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// For generated source, which declares no library name.
    Unguarded,
    /// All scanned names. Any function declaration with one of them is a compile error.
    Guarded,
    /// The missing names, and the scanned ones for which [`overrides_vendor`] is true.
    OnDemand,
}

/// The subset of the library that is prepended to one program.
pub struct BuiltinSelection<'a> {
    available: AvailableBuiltins,
    scan: &'a IdentifierScan,
    mode: Mode,
    names: BTreeSet<&'static str>,
    /// The subset of `names` that a build in [`Mode::OnDemand`] reported as missing.
    required_names: BTreeSet<&'static str>,
    /// Overloads for `half` add compile time, and are unusable without the `cl_khr_fp16` pragma.
    has_half: bool,
    removes_restrict: bool,
    /// `None` if the vendor needs no rewrites, or the program does not compile with them.
    format_rewrites: Option<FormatRewrites>,
}

impl<'a> BuiltinSelection<'a> {
    pub fn for_application(available: AvailableBuiltins, scan: &'a IdentifierScan) -> Self {
        // The guard would reject such a program, so that build is skipped.
        let uses_overloads =
            scan.contains_word("overloadable") || scan.contains_word("__overloadable__");
        Self::new(available, scan, if uses_overloads { Mode::OnDemand } else { Mode::Guarded })
    }

    pub fn for_translator(available: AvailableBuiltins, scan: &'a IdentifierScan) -> Self {
        Self::new(available, scan, Mode::Unguarded)
    }

    /// Every name of the library, as if a program had used them all.
    pub fn with_all_names(available: AvailableBuiltins, scan: &'a IdentifierScan) -> Self {
        let mut selection = Self::new(available.clone(), scan, Mode::Guarded);
        selection.available = available;
        selection.has_half = selection.available.features.contains(&HALF);
        selection.add_candidates(CATALOG.names.keys().map(String::as_str));
        selection
    }

    fn new(mut available: AvailableBuiltins, scan: &'a IdentifierScan, mode: Mode) -> Self {
        // The integer atomics have the same names, and their programs need no library.
        let may_use_float_atomics = scan.uses_token_pasting
            || ["atomic_float", "atomic_double"].iter().any(|name| scan.may_contain_word(name));
        available.features.retain(|&name| may_use_float_atomics || name != FLOAT_ATOMICS_FEATURE);
        let rewrites_formats = available.features.contains(&NVPTX)
            && (scan.may_contain_word("printf") || scan.uses_token_pasting)
            && !scan.declared_names.contains(&b"printf"[..]);
        let mut selection = Self {
            has_half: available.features.contains(&HALF) && scan.contains_word(HALF),
            available,
            scan,
            mode,
            names: BTreeSet::new(),
            required_names: BTreeSet::new(),
            removes_restrict: false,
            format_rewrites: rewrites_formats.then(FormatRewrites::default),
        };
        if !selection.available.features.is_empty() {
            let words = scan.words.iter().filter_map(|word| str::from_utf8(word).ok());
            selection.add_candidates(
                words.flat_map(|word| find_completions(word, scan.uses_token_pasting)),
            );
        }
        if scan.contains_word("printf") {
            selection.add_formats(&scan.formats);
        }
        selection
    }

    /// Skips the names that the scan found declared, which avoids a failed build.
    fn add_candidates(&mut self, names: impl Iterator<Item = &'static str>) {
        self.names.extend(names.filter(|name| !self.scan.declared_names.contains(name.as_bytes())));
    }

    fn is_available(&self, template: &BuiltinTemplate) -> bool {
        template.required_feature.is_empty()
            || self.available.features.contains(&template.required_feature)
    }

    /// Whether scanned names are omitted until a log reports them as missing.
    pub fn is_on_demand(&self) -> bool {
        self.mode == Mode::OnDemand
    }

    /// Whether [`Self::add_formats`] can change the code.
    pub fn accepts_formats(&self) -> bool {
        self.format_rewrites.is_some()
    }

    /// Adds rewrites for those `strings` that are `printf` formats which NVIDIA does not support.
    /// Returns whether any is new.
    pub fn add_formats<'selection>(
        &mut self,
        strings: impl IntoIterator<Item = &'selection Vec<u8>>,
    ) -> bool {
        let Some(rewrites) = &mut self.format_rewrites else { return false };
        strings
            .into_iter()
            .fold(false, |is_changed, string| rewrites.add_format(string) | is_changed)
    }

    /// Adds the names that `log` reports as missing. Returns whether the code changed.
    pub fn add_missing_names(&mut self, log: &str) -> bool {
        let names = build_log::find_missing_names(log);
        !names.is_empty()
            && self.apply_change(|selection| {
                names.into_iter().for_each(|name| selection.add_missing_name(name));
            })
    }

    /// Updates the selection from the `log` of a failed build. Returns whether the code changed.
    pub fn recover_from_failure(&mut self, log: &str) -> bool {
        let has_restrict_error = self.has_half && log.contains(build_log::RESTRICT_LOAD_ERROR);
        // Conflicts are handled first, because one can make the program's own function appear
        // missing.
        self.apply_change(|selection| selection.removes_restrict |= has_restrict_error)
            || self.mode == Mode::OnDemand
                && self.apply_change(|selection| selection.remove_conflicts(log))
            || self.add_missing_names(log)
            || self.mode == Mode::Guarded
                && self.apply_change(|selection| selection.mode = Mode::OnDemand)
            || self.apply_change(|selection| selection.format_rewrites = None)
    }

    /// Returns whether `change` alters the code.
    fn apply_change(&mut self, change: impl FnOnce(&mut Self)) -> bool {
        let previous_code = self.generate_code();
        change(self);
        self.generate_code() != previous_code
    }

    fn remove_conflicts(&mut self, log: &str) {
        for name in build_log::find_conflicting_names(log) {
            // The attribute's macro is in a log because it rejects the program's size.
            let is_size_check =
                get_templates(name).any(|template| template.required_feature == REQUIRED_SIZE);
            if !self.required_names.contains(name) && !is_size_check {
                self.names.remove(name);
            }
        }
    }

    fn add_missing_name(&mut self, name: &'static str) {
        let available_templates =
            get_templates(name).filter(|template| self.is_available(template));
        let features: Vec<_> =
            available_templates.map(|template| template.required_feature).collect();
        if features.is_empty() || name.starts_with(HELPER_PREFIX) {
            return;
        }
        self.names.insert(name);
        self.has_half |= self.available.features.contains(&HALF)
            && (features.contains(&HALF) || self.scan.is_partial);
        if self.mode == Mode::OnDemand {
            self.required_names.insert(name);
        } else if self.scan.is_partial || self.scan.uses_token_pasting {
            // A log has a limited number of errors, and the scan may have missed more names.
            let is_related = |name: &&str| {
                get_templates(name).any(|template| features.contains(&template.required_feature))
            };
            self.add_candidates(CATALOG.names.keys().map(String::as_str).filter(is_related));
        }
    }

    /// Empty if the program needs no library code.
    pub fn generate_code(&self) -> String {
        let restrict_removal = if self.removes_restrict { RESTRICT_REMOVAL } else { "" };
        self.generate_functions() + restrict_removal
    }

    fn generate_functions(&self) -> String {
        let (definitions, guarded_names) = self.generate_definitions();
        let printf_macro =
            self.format_rewrites.as_ref().map(|rewrites| rewrites.generate_code(self.has_half));
        let mut code = definitions + &printf_macro.unwrap_or_default();
        if code.is_empty() {
            return code;
        }
        // clang allows one declaration of a name without the `overloadable` attribute.
        if !guarded_names.is_empty() {
            code += "struct __clutch_guard { int __clutch_unused; };\n";
        }
        code.extend(
            guarded_names.iter().map(|name| format!("void ({name})(struct __clutch_guard);\n")),
        );
        let mut prologue = format!(
            "#define SM {}\n#define BUILT_IN inline \
             __attribute__((overloadable, always_inline, internal_linkage))\n",
            self.available.compute_capability
        );
        let mut epilogue = "#undef SM\n#undef BUILT_IN\n".to_owned();
        if self.has_half {
            prologue += "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n";
        }
        // Under OpenCL C 1.1, leaving the extension enabled would make the program's constants
        // doubles.
        if code.contains("double") {
            prologue += "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
            epilogue += "#pragma OPENCL EXTENSION cl_khr_fp64 : disable\n";
        }
        if self.mode == Mode::Guarded && !guarded_names.is_empty() {
            epilogue += OVERLOADABLE_GUARD;
        }
        self.hide_option_macros(&[prologue, code, epilogue].concat())
    }

    /// Suspends the macros of options such as `-Dx=4`, which would otherwise apply to `code`.
    fn hide_option_macros(&self, code: &str) -> String {
        let identifiers: BTreeSet<_> = split_words(code.as_bytes()).collect();
        let names =
            self.scan.option_macros.iter().filter(|name| identifiers.contains(name.as_bytes()));
        let (push, pop): (String, String) = names
            .map(|name| {
                let push = format!("#pragma push_macro(\"{name}\")\n#undef {name}\n");
                (push, format!("#pragma pop_macro(\"{name}\")\n"))
            })
            .unzip();
        [&push, code, &pop].concat()
    }

    /// The code of the selected names and their helpers, and the function names that need a guard.
    fn generate_definitions(&self) -> (String, BTreeSet<String>) {
        let mut helpers = BTreeSet::new();
        if self.has_half
            && self.format_rewrites.as_ref().is_some_and(|rewrites| rewrites.has_half_vectors())
        {
            helpers.insert(printf::TO_FLOAT_HELPER);
        }
        let mut worklist: BTreeSet<_> =
            self.names.union(&helpers).flat_map(|&name| &CATALOG.names[name]).collect();
        let (mut sections, mut guarded_names) = (Vec::new(), BTreeSet::new());
        // In reverse order, so that each helper is requested before its template is visited.
        while let Some(&index) = worklist.pop_last() {
            let template = &CATALOG.templates[index];
            if !self.is_available(template) || template.required_feature == HALF && !self.has_half {
                continue;
            }
            let uses_scanned_names = self.mode != Mode::OnDemand || overrides_vendor(template);
            let names = if uses_scanned_names { &self.names } else { &self.required_names };
            let mut instances = template
                .instantiate_matching(|name| names.contains(name) || helpers.contains(name));
            instances.retain(|(_, code)| self.has_half || !code.contains("half"));
            let mut section = String::new();
            for (name, code) in instances {
                if self.needs_guard(&name) && !code.starts_with("#define") {
                    guarded_names.insert(name);
                }
                section += &code;
            }
            let used_helpers = split_words(section.as_bytes())
                .filter(|word| word.starts_with(HELPER_PREFIX.as_bytes()))
                .filter_map(|word| CATALOG.names.get_key_value(str::from_utf8(word).ok()?));
            for (name, indices) in used_helpers {
                if !self.names.contains(name.as_str()) && helpers.insert(name) {
                    worklist.extend(indices);
                }
            }
            sections.push(section);
        }
        sections.reverse();
        (sections.concat(), guarded_names)
    }

    fn needs_guard(&self, name: &str) -> bool {
        self.mode != Mode::Unguarded
            && !name.starts_with(HELPER_PREFIX)
            && !self.required_names.contains(name)
    }
}

/// Whether a call could compile without `template` and resolve to the wrong vendor function, so
/// that no diagnostic would request it.
fn overrides_vendor(template: &BuiltinTemplate) -> bool {
    [HALF, REQUIRED_SIZE].contains(&template.required_feature)
        || template.required_feature.starts_with("__opencl_c_")
}

fn get_templates(name: &str) -> impl Iterator<Item = &'static BuiltinTemplate> {
    CATALOG.names[name].iter().map(|&index| &CATALOG.templates[index])
}

/// The library names that equal `word`, or that `##` could form from it, as with `vload` and
/// `sub_group_reduce_`.
fn find_completions(word: &str, pastes_tokens: bool) -> impl Iterator<Item = &'static str> {
    let names = CATALOG.names.range::<str, _>((Included(word), Unbounded));
    let suffixes =
        names.map_while(move |(name, _)| Some((name.as_str(), name.strip_prefix(word)?)));
    let max_count = if pastes_tokens && !word.starts_with('_') { usize::MAX } else { 1 };
    suffixes.take(max_count).filter_map(move |(name, suffix)| {
        let is_pasted = word.ends_with('_') || suffix.starts_with(|c: char| c.is_ascii_digit());
        let is_match = suffix.is_empty() || pastes_tokens && is_pasted;
        (is_match && !name.starts_with(HELPER_PREFIX)).then_some(name)
    })
}
