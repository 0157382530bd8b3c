//! `clutch install` and `clutch uninstall`.

use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Error, Result, ensure};
use clap::Args;
use clap_complete::Shell;
use clutch_discovery::{DRIVER_FILE, find_driver, find_vendor_libraries};

use crate::manifest::{self, Contents, DATA_MODE, EXECUTABLE_MODE, File};
use crate::probe::{DUPLICATE_ADVICE, Probe};
use crate::replace::Root;
use crate::replace::filenames::{FILENAMES_ADVICE, describe_unhidden_vendors};
use crate::vendors::ensure_vendor_loads;

const SYSTEM_PREFIX: &str = "/usr/local";
const MANIFEST_PATH: &str = "share/clutch/installed.json";
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "share/bash-completion/completions/clutch"),
    (Shell::Fish, "share/fish/vendor_completions.d/clutch.fish"),
    (Shell::Zsh, "share/zsh/site-functions/_clutch"),
];

#[derive(Args)]
pub struct InstallOptions {
    #[command(flatten)]
    location: Location,
    /// Hide the vendors' own platforms, so that every program sees each device once, on Clutch
    #[arg(long)]
    replace: bool,
}

#[derive(Args)]
pub struct UninstallOptions {
    #[command(flatten)]
    location: Location,
    /// Only revert `install --replace`, and keep Clutch installed beside the vendors
    #[arg(long)]
    restore_only: bool,
}

#[derive(Args)]
struct Location {
    /// Use only this directory, which needs no root [default: /usr/local and /etc/OpenCL/vendors]
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
}

impl Location {
    /// The prefix is absolute, and its existing part is canonical, so that every path to a
    /// directory finds the same installation.
    fn resolve_prefix_and_root(&self) -> Result<(PathBuf, Root)> {
        let prefix = path::absolute(self.prefix.as_deref().unwrap_or(SYSTEM_PREFIX.as_ref()))?;
        let existing = prefix.ancestors().find(|path| path.exists()).unwrap_or(&prefix);
        let mut resolved = existing.canonicalize()?;
        resolved.extend(prefix.strip_prefix(existing)?);
        let root = if self.prefix.is_some() { resolved.clone() } else { "/".into() };
        Ok((resolved, Root(root)))
    }

    fn add_permission_advice(&self, error: Error) -> Error {
        let kind = error.downcast_ref().map(io::Error::kind);
        if self.prefix.is_none() && kind == Some(ErrorKind::PermissionDenied) {
            error.context("this needs root, or --prefix DIR")
        } else {
            error
        }
    }
}

/// Whether the running command belongs to a distribution package that registered the driver.
fn is_packaged(root: &Root) -> Result<bool> {
    Ok(env::current_exe()? == root.0.join("usr/bin/clutch") && root.get_clutch_icd_path().exists())
}

pub fn install(options: &InstallOptions, generate_completions: fn(Shell) -> Vec<u8>) -> Result<()> {
    let add_advice = |error| options.location.add_permission_advice(error);
    let (mut prefix, root) = options.location.resolve_prefix_and_root()?;
    if options.replace && is_packaged(&root)? {
        prefix = root.0.join("usr");
    } else {
        copy_files(&prefix, &root, generate_completions).map_err(add_advice)?;
    }
    let (command, library) = (prefix.join("bin/clutch"), prefix.join("lib").join(DRIVER_FILE));
    if options.replace {
        root.replace_vendors(&command).map_err(add_advice)?;
        match describe_unhidden_vendors() {
            Some(warning) => println!("\nWarning: {warning}\n  {FILENAMES_ADVICE}"),
            // `sudo` removes the variable from this process's environment.
            None => println!(
                "\nA vendor that a user names in OCL_ICD_FILENAMES stays visible. To check, run \
                 `clutch doctor` as that user."
            ),
        }
    }
    print_platforms(&command.to_string_lossy(), &library.to_string_lossy())
}

fn copy_files(
    prefix: &Path,
    root: &Root,
    generate_completions: fn(Shell) -> Vec<u8>,
) -> Result<()> {
    let library = prefix.join("lib").join(DRIVER_FILE);
    let library_text = library.to_str().filter(|text| !text.contains([':', '\n']));
    let library_text = library_text.with_context(|| {
        format!("the prefix {prefix:?} must be UTF-8 with no colon or line break")
    })?;

    let read_file = |source: &Path, path: PathBuf, mode| {
        let bytes =
            fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
        anyhow::Ok(File { path, contents: Contents::Regular { bytes, mode } })
    };
    let mut files = vec![
        read_file(&find_driver().context("the driver is missing")?, library.clone(), DATA_MODE)?,
        read_file(&env::current_exe()?, prefix.join("bin/clutch"), EXECUTABLE_MODE)?,
    ];
    files.extend(
        COMPLETIONS
            .map(|(shell, path)| File::with_data(prefix.join(path), generate_completions(shell))),
    );
    // Written last, so that no loader reads it before the library exists.
    files.push(File::with_data(root.get_clutch_icd_path(), format!("{library_text}\n")));
    manifest::install_files(&prefix.join(MANIFEST_PATH), &files)?;
    for file in &files {
        println!("installed {}", file.path.display());
    }
    Ok(())
}

fn print_platforms(command: &str, library: &str) -> Result<()> {
    if let Err(advice) = ensure_vendor_loads(&find_vendor_libraries()) {
        eprintln!("clutch: {advice}");
    }
    match Probe::for_devices().run_child(|_| Ok(())) {
        Ok(visible) => {
            match visible.devices.first() {
                Some(first) => {
                    println!("\nApplications see this platform first: {}", first.format_platform())
                }
                None => println!("\nApplications see no OpenCL platform."),
            }
            if let Some(warning) = visible.describe_duplicates() {
                println!("Warning: {warning}\n  {DUPLICATE_ADVICE}");
            }
        }
        Err(error) => println!("\nApplications see no OpenCL platform: {error:#}"),
    }
    let (command, library) = (shlex::try_quote(command)?, shlex::try_quote(library)?);
    println!("To make Clutch the only platform of one program:");
    println!("  {command} run -- PROGRAM");
    println!("or of every program that a shell starts:");
    println!("  export OCL_ICD_VENDORS={library} OCL_ICD_FILENAMES={library}");
    Ok(())
}

pub fn uninstall(options: &UninstallOptions) -> Result<()> {
    let add_advice = |error| options.location.add_permission_advice(error);
    let (prefix, root) = options.location.resolve_prefix_and_root()?;
    // The vendors are restored while Clutch is still registered, so OpenCL is always available.
    let restored_count = root.restore_vendors().map_err(add_advice)?;
    if options.restore_only {
        return Ok(());
    }
    let removed_paths = manifest::remove_files(&prefix.join(MANIFEST_PATH)).map_err(add_advice)?;
    ensure!(
        removed_paths.is_some() || restored_count > 0,
        "`clutch install` has installed nothing in {}; pass the same --prefix, or remove the \
         package with the package manager",
        prefix.display()
    );
    for path in removed_paths.into_iter().flatten() {
        println!("removed {}", path.display());
    }
    Ok(())
}
