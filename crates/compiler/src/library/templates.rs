//! Parses the library's `.cl` files: OpenCL C that `//@` directives divide into templates.
//!
//! ```text
//! //@ [cl_khr_fp16]                      the feature that the following templates require
//! //@ WIDTHS = - 2 4                     a list; `-` is the empty string
//! //@ f$OP; OP/SIGN = add/+ mul/*; N = $WIDTHS
//! BUILT_IN half$N $NAME(half$N a, half$N b) { return a $SIGN b; }
//! ```
//!
//! A template is instantiated for every combination of its variables' values. Each instance defines
//! the name before the first `;`, which is also available as `$NAME`. A template may have several
//! directives, and a directive continues on the next line if that line is indented.

use std::collections::BTreeMap;
use std::sync::LazyLock;

/// In dependency order: each file uses only earlier definitions.
const LIBRARY_SOURCES: [&str; 11] = [
    include_str!("lists.cl"),
    include_str!("bits.cl"),
    include_str!("dot.cl"),
    include_str!("clock.cl"),
    include_str!("float_atomics.cl"),
    include_str!("warp.cl"),
    include_str!("collectives.cl"),
    include_str!("sub_groups.cl"),
    include_str!("work_groups.cl"),
    include_str!("half.cl"),
    include_str!("half_math.cl"),
];

type StaticStr = &'static str;
type Bindings = Vec<(StaticStr, StaticStr)>;

pub struct BuiltinTemplate {
    /// The required extension or feature; empty if there is none.
    pub required_feature: StaticStr,
    name: StaticStr,
    /// Each group of variables that vary together, and its value tuples. Both are joined by `/`.
    variables: Vec<(StaticStr, Vec<StaticStr>)>,
    code: Vec<StaticStr>,
}

pub struct Catalog {
    pub templates: Vec<BuiltinTemplate>,
    /// The indices of the templates that define each name.
    pub names: BTreeMap<String, Vec<usize>>,
}

pub static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let templates = parse_templates();
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for (index, template) in templates.iter().enumerate() {
        for values in template.expand_bindings(Bindings::new(), true) {
            names.entry(substitute_variables(template.name, &values)).or_default().push(index);
        }
    }
    Catalog { templates, names }
});

fn parse_templates() -> Vec<BuiltinTemplate> {
    let (mut templates, mut lists, mut required_feature) =
        (Vec::<BuiltinTemplate>::new(), BTreeMap::new(), "");
    // The templates from this index on share the code that follows.
    let mut first_sharing_index = 0;
    let mut remaining_text: Vec<StaticStr> = LIBRARY_SOURCES.iter().rev().copied().collect();
    while let Some(text) = remaining_text.pop() {
        let is_end = |&(offset, _): &(usize, _)| !text[offset..].starts_with("\n//@  ");
        let end = text.match_indices('\n').find(is_end).map_or(text.len(), |(offset, _)| offset);
        remaining_text.extend(text.get(end + 1..));
        let Some(directive) = text[..end].strip_prefix("//@ ") else {
            let is_code = end > 0 && !text.starts_with("//");
            templates[first_sharing_index..]
                .iter_mut()
                .for_each(|template| template.code.extend(is_code.then_some(&text[..end])));
            continue;
        };
        let (name, variables) = directive.split_once(';').unwrap_or((directive, ""));
        if let Some(condition) = name.strip_prefix('[') {
            required_feature = condition.trim_end_matches(']');
        } else if let Some((name, items)) = parse_assignment(name, &lists) {
            lists.insert(name, items);
        } else {
            if templates.last().is_some_and(|last| !last.code.is_empty()) {
                first_sharing_index = templates.len();
            }
            let variables = variables.split(';').filter_map(|text| parse_assignment(text, &lists));
            templates.push(BuiltinTemplate {
                required_feature,
                name,
                variables: variables.collect(),
                code: Vec::new(),
            });
        }
    }
    templates
}

fn parse_assignment(
    text: StaticStr,
    lists: &BTreeMap<StaticStr, Vec<StaticStr>>,
) -> Option<(StaticStr, Vec<StaticStr>)> {
    let (names, items) = text.split_once(" = ")?;
    let expand_item =
        |item: StaticStr| item.strip_prefix('$').map_or(vec![item], |list| lists[list].clone());
    let items = items.split_whitespace().filter(|&item| item != "//@").flat_map(expand_item);
    Some((names.trim(), items.collect()))
}

impl BuiltinTemplate {
    /// The name and code of each instance whose name satisfies `is_requested`.
    pub fn instantiate_matching(
        &self,
        is_requested: impl Fn(&str) -> bool,
    ) -> Vec<(String, String)> {
        let (code, mut instances) = (self.code.join("\n") + "\n", Vec::new());
        for name_bindings in self.expand_bindings(Bindings::new(), true) {
            let name = substitute_variables(self.name, &name_bindings);
            if is_requested(&name) {
                let code = code.replace("$NAME", &name);
                let combinations = self.expand_bindings(name_bindings, false);
                instances.extend(
                    combinations
                        .iter()
                        .map(|values| (name.clone(), substitute_variables(&code, values))),
                );
            }
        }
        instances
    }

    /// Extends `bindings` with the variables that occur in the name, or with those that do not.
    fn expand_bindings(&self, bindings: Bindings, selects_name_variables: bool) -> Vec<Bindings> {
        let is_in_name = |name| split_placeholders(self.name).any(|(variable, _)| variable == name);
        let mut combinations = vec![bindings];
        for (names, items) in &self.variables {
            if names.split('/').any(is_in_name) == selects_name_variables {
                let add_bindings = |values: &Bindings, item: StaticStr| {
                    let parts = item.split('/').map(|part| if part == "-" { "" } else { part });
                    values.iter().copied().chain(names.split('/').zip(parts)).collect()
                };
                let extend_with_items =
                    |values| items.iter().map(move |&item| add_bindings(values, item));
                combinations = combinations.iter().flat_map(extend_with_items).collect();
            }
        }
        combinations
    }
}

/// Each variable in `text`, with the text that follows it up to the next variable.
fn split_placeholders(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split('$').skip(1).map(|part| {
        part.split_at(part.find(|c: char| !c.is_ascii_uppercase()).unwrap_or(part.len()))
    })
}

fn substitute_variables(text: &str, values: &Bindings) -> String {
    let mut result = text.split('$').next().unwrap_or_default().to_owned();
    for (variable, remaining_text) in split_placeholders(text) {
        let value = values.iter().find(|(name, _)| *name == variable);
        result.extend([
            value.expect("a template references an undefined variable").1,
            remaining_text,
        ]);
    }
    result
}
