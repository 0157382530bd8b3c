//! Local diversions, which make dpkg upgrade a packaged `.icd` file under its replaced name.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use clutch_discovery::{REPLACED_EXTENSION, SYSTEM_REGISTRY};

/// The package database of the system at `root`. Paths in arguments and results include `root`.
pub struct Dpkg {
    root: PathBuf,
}

impl Dpkg {
    pub fn find(root: &Path) -> Option<Self> {
        root.join("var/lib/dpkg/status").is_file().then(|| Self { root: root.into() })
    }

    pub fn is_packaged(&self, path: &Path) -> Result<bool> {
        let output =
            self.run_tool("dpkg-query", &["--search".into(), self.strip_root(path)?.into()])?;
        // Status 1 means that no package matches. A diversion is listed even without a package.
        ensure!(matches!(output.status.code(), Some(0 | 1)), "dpkg-query failed: {output:?}");
        let text = String::from_utf8_lossy(&output.stdout);
        let is_diversion =
            |line: &str| line.starts_with("local diversion ") || line.starts_with("diversion by ");
        Ok(text.lines().any(|line| !is_diversion(line)))
    }

    /// Idempotent. The caller renames the file.
    pub fn add_diversion(&self, path: &Path) -> Result<()> {
        self.update_diversion("--add", path)
    }

    /// Idempotent.
    pub fn remove_diversion(&self, path: &Path) -> Result<()> {
        self.update_diversion("--remove", path)
    }

    /// The original paths of the diversions that `add_diversion` added.
    pub fn list_diversions(&self) -> Result<Vec<PathBuf>> {
        let pattern = format!("{SYSTEM_REGISTRY}/*.{REPLACED_EXTENSION}");
        let output = self.run_tool("dpkg-divert", &["--list".into(), pattern.into()])?;
        ensure!(output.status.success(), "dpkg-divert --list failed: {output:?}");
        let text = String::from_utf8_lossy(&output.stdout);
        let paths = text
            .lines()
            .filter_map(|line| line.strip_prefix("local diversion of /")?.split_once(" to /"));
        Ok(paths.map(|(original, _)| self.root.join(original)).collect())
    }

    fn update_diversion(&self, action: &str, path: &Path) -> Result<()> {
        let original = self.strip_root(path)?;
        let replaced = original.with_added_extension(REPLACED_EXTENSION);
        let arguments = [
            "--local".into(),
            "--no-rename".into(),
            "--divert".into(),
            replaced.into(),
            action.into(),
            original.into(),
        ];
        let output = self.run_tool("dpkg-divert", &arguments)?;
        let message = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "dpkg-divert {action} {} failed: {}",
            path.display(),
            message.trim()
        );
        Ok(())
    }

    fn strip_root(&self, path: &Path) -> Result<PathBuf> {
        Ok(Path::new("/").join(path.strip_prefix(&self.root)?))
    }

    fn run_tool(&self, program: &str, arguments: &[OsString]) -> Result<Output> {
        let mut command = Command::new(program);
        command.arg("--admindir").arg(self.root.join("var/lib/dpkg")).args(arguments);
        // The output is parsed, so it must not be translated.
        command.env("LC_ALL", "C").output().with_context(|| format!("cannot run {program}"))
    }
}
