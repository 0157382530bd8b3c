//! Expectation files: the tests that are known not to pass on Clutch over one vendor, and why.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::outcome::Status;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpectationFile {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expect: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// More than one for a test whose outcome varies.
    pub status: Vec<Status>,
    pub reason: String,
    pub tests: Vec<String>,
}

#[derive(Default)]
pub struct Expectations(BTreeMap<String, Entry>);

impl Expectations {
    pub fn load(file: &Path) -> Result<Self> {
        let read = || Self::parse(&fs::read_to_string(file)?);
        read().with_context(|| format!("cannot use {}", file.display()))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut by_test = BTreeMap::new();
        for entry in toml::from_str::<ExpectationFile>(text)?.expect {
            for test in &entry.tests {
                ensure!(!entry.reason.trim().is_empty(), "the entry for {test} gives no reason");
                ensure!(!entry.status.is_empty(), "the entry for {test} gives no status");
                let earlier = by_test.insert(test.clone(), entry.clone());
                ensure!(earlier.is_none(), "{test} has two entries");
            }
        }
        Ok(Self(by_test))
    }

    pub fn get(&self, test: &str) -> Option<&Entry> {
        self.0.get(test)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENTRY: &str =
        "[[expect]]\r\n\r\n status = ['skip'] \r\nreason = 'why'\r\ntests = ['s/t']\r\n";

    fn get_parse_error(text: &str) -> String {
        Expectations::parse(text).err().unwrap().to_string()
    }

    #[test]
    fn file_with_bom_and_crlf_is_parsed() {
        let expectations = Expectations::parse(&format!("\u{feff}{ENTRY}")).unwrap();
        assert_eq!(expectations.get("s/t").unwrap().status, [Status::Skip]);
    }

    #[test]
    fn invalid_entry_errors_name_the_test() {
        assert_eq!(
            get_parse_error(&ENTRY.replace("why", " ")),
            "the entry for s/t gives no reason"
        );
        assert_eq!(get_parse_error(&ENTRY.repeat(2)), "s/t has two entries");
        assert!(get_parse_error(&ENTRY.replace("skip", "skipped")).contains("line 3"));
    }
}
