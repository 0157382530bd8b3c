//! Named selections of suites, and the tests that a built CTS contains for them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::harness::Harness;
use crate::outcome::{format_test_id, matches_any_pattern};

pub type Environment = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SelectionCatalog {
    pub selections: BTreeMap<String, Selection>,
    suites: BTreeMap<String, SuiteConfig>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    #[serde(rename = "about")]
    pub description: String,
    pub suites: Vec<String>,
    /// Patterns of tests that the selection does not run.
    #[serde(default, rename = "leave_out")]
    excluded_patterns: Vec<String>,
    /// Patterns of tests that a short run also excludes.
    #[serde(default, rename = "long")]
    long_patterns: Vec<String>,
    /// Patterns of tests that the CTS requires only of a CPU device.
    #[serde(default, rename = "cpu_only")]
    cpu_only_patterns: Vec<String>,
}

/// How to start a suite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SuiteConfig {
    /// Relative to the build's `test_conformance` directory.
    binary: PathBuf,
    #[serde(default)]
    pub arguments: Vec<String>,
    #[serde(default)]
    pub environment: Environment,
    #[serde(default, skip_serializing_if = "Harness::is_common")]
    pub harness: Harness,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suite {
    pub name: String,
    #[serde(rename = "recipe")]
    pub config: SuiteConfig,
    pub tests: Vec<String>,
    #[serde(rename = "left_out")]
    pub excluded_tests: Vec<String>,
    /// The binary does not exist, so `tests` is empty.
    #[serde(default, rename = "not_built", skip_serializing_if = "std::ops::Not::not")]
    pub is_unbuilt: bool,
}

impl SelectionCatalog {
    /// Reads `file`, or else the selections that are built in.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let Some(file) = file else {
            return Ok(toml::from_str(include_str!("../selections.toml"))?);
        };
        let parse = || anyhow::Ok(toml::from_str(&fs::read_to_string(file)?)?);
        parse().with_context(|| format!("cannot read {}", file.display()))
    }

    pub fn exclude_long_tests(&mut self) {
        for selection in self.selections.values_mut() {
            selection.excluded_patterns.append(&mut selection.long_patterns);
        }
    }

    pub fn exclude_cpu_only_tests(&mut self) {
        for selection in self.selections.values_mut() {
            selection.excluded_patterns.append(&mut selection.cpu_only_patterns);
        }
    }

    /// The suites of the selection `name`, restricted by `filters` if there are any.
    pub fn resolve_selection(
        &self,
        name: &str,
        filters: &[String],
        cts: &Cts,
    ) -> Result<Vec<Suite>> {
        let selection = self.selections.get(name).with_context(|| {
            let known = Vec::from_iter(self.selections.keys().cloned()).join(", ");
            format!("there is no selection `{name}`; there are: {known}")
        })?;
        let is_selected =
            |patterns: &[String], id: &str| filters.is_empty() || matches_any_pattern(patterns, id);
        // A suite that no filter can match need not have been built.
        let suite_filters = filters.iter().filter_map(|f| f.split('/').next());
        let suite_filters = Vec::from_iter(suite_filters.map(String::from));

        let mut suites = Vec::new();
        for name in selection.suites.iter().filter(|s| is_selected(&suite_filters, s)) {
            let config = self.suites.get(name).cloned();
            let config = config.with_context(|| format!("the suite `{name}` is not defined"))?;
            let is_unbuilt = !cts.get_binary_path(&config).exists();
            let listed_tests = if is_unbuilt { Vec::new() } else { cts.list_tests(&config)? };
            let (excluded_tests, tests) = (listed_tests.into_iter())
                .filter(|test| is_selected(filters, &format_test_id(name, test)))
                .partition(|test| {
                    matches_any_pattern(&selection.excluded_patterns, &format_test_id(name, test))
                });
            suites.push(Suite { name: name.clone(), config, tests, excluded_tests, is_unbuilt });
        }
        // Any filter could match a test of a suite that is not built.
        for filter in filters.chunks(1).filter(|_| suites.iter().all(|suite| !suite.is_unbuilt)) {
            let used = suites
                .iter()
                .flat_map(Suite::iter_test_ids)
                .any(|id| matches_any_pattern(filter, &id));
            ensure!(used, "no test of the selection `{name}` matches `{}`", filter[0]);
        }
        Ok(suites)
    }
}

impl Suite {
    pub fn iter_test_ids(&self) -> impl Iterator<Item = String> {
        self.tests.iter().map(|test| format_test_id(&self.name, test))
    }
}

/// A directory in which the CTS has been built.
pub struct Cts {
    build: PathBuf,
}

impl Cts {
    pub fn open(directory: &Path) -> Result<Self> {
        ensure!(
            directory.join("test_conformance").is_dir(),
            "{} is not a build of the OpenCL-CTS: it has no test_conformance directory",
            directory.display()
        );
        Ok(Self { build: directory.canonicalize()? })
    }

    pub fn get_binary_path(&self, config: &SuiteConfig) -> PathBuf {
        self.build.join("test_conformance").join(&config.binary)
    }

    /// The commit of the checkout that the build was configured from, if it still exists.
    pub fn read_commit(&self) -> Option<String> {
        let cache = fs::read_to_string(self.build.join("CMakeCache.txt")).ok()?;
        let key = "CMAKE_HOME_DIRECTORY:INTERNAL=";
        let source = cache.lines().find_map(|line| line.strip_prefix(key))?;
        let arguments = ["-C", source, "rev-parse", "--short=8", "HEAD"];
        let git = Command::new("git").args(arguments).output().ok()?;
        let commit = String::from_utf8(git.stdout).ok()?;
        git.status.success().then(|| commit.trim().into())
    }

    fn list_tests(&self, config: &SuiteConfig) -> Result<Vec<String>> {
        let binary = self.get_binary_path(config);
        let listing = Command::new(&binary).arg("--list").output();
        let listing = listing.with_context(|| format!("cannot run {}", binary.display()))?;
        let text = String::from_utf8_lossy(&listing.stdout);
        let names = text.lines().filter_map(|line| line.strip_prefix('\t'));
        let tests = Vec::from_iter(names.map(String::from));
        ensure!(
            listing.status.success() && !tests.is_empty(),
            "{} --list printed no tests ({}): {}",
            binary.display(),
            listing.status,
            String::from_utf8_lossy(&listing.stderr).trim()
        );
        Ok(config.harness.expand_tests(tests))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_selections_name_defined_suites() {
        let catalog = SelectionCatalog::load(None).unwrap();
        for suite in catalog.selections.values().flat_map(|s| &s.suites) {
            assert!(catalog.suites.contains_key(suite), "{suite}");
        }
    }
}
