//! The `CLUTCH_*` environment variables, read once.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::LazyLock;

use log::LevelFilter;

use crate::cl::{self, cl_version};

#[derive(Default)]
pub struct Settings {
    pub log: Option<LevelFilter>,
    /// Which devices to show and in what order, by their index in the unfiltered list.
    pub devices: Option<Vec<usize>>,
    pub extensions: Vec<ExtensionEdit>,
    pub translation: TranslationMode,
    pub backend: BackendMode,
    pub cache: CacheLocation,
    pub graphs: GraphMode,
    pub platform_name: PlatformNameMode,
    pub test_backend: Option<TestBackend>,
    pub trace: Option<PathBuf>,
}

impl Settings {
    /// Whether `CLUTCH_EXTENSIONS` has `+name`.
    pub fn is_requested(&self, name: &str) -> bool {
        self.extensions.contains(&ExtensionEdit::Request(name.to_owned()))
    }
}

/// Which programs go through Clutch's compiler.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TranslationMode {
    #[default]
    WhereNeeded,
    AllSpirv,
    AllPrograms,
}

/// Which backend runs a context of one NVIDIA GPU.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum BackendMode {
    #[default]
    Auto,
    OpenCl,
    Cuda,
}

/// Where the CUDA backend caches compiled programs.
#[derive(Default)]
pub enum CacheLocation {
    #[default]
    Default,
    Disabled,
    Directory(PathBuf),
}

/// When eligible commands run as a CUDA graph.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum GraphMode {
    #[default]
    Auto,
    Always,
    Never,
}

/// Which name `CL_PLATFORM_NAME` reports.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum PlatformNameMode {
    /// `Clutch` if the loader also lists the vendor's platform, and `Vendor` otherwise.
    #[default]
    Auto,
    Vendor,
    Clutch,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExtensionEdit {
    Hide(String),
    /// Enables a feature that is off by default.
    Request(String),
    Pin(String, cl_version),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TestBackend {
    pub discrete: bool,
    pub short: bool,
    pub delay_seed: Option<u64>,
    pub memory: Option<usize>,
    pub failing_call: Option<u64>,
}

struct Setting {
    name: &'static str,
    /// Completes the sentence "expected …".
    expected: &'static str,
    apply: fn(&mut Settings, &str) -> Option<()>,
}

const TABLE: &[Setting] = &[
    Setting {
        name: "CLUTCH_VENDORS",
        expected: "a colon-separated list of directories, .icd files or libraries",
        // `clutch-discovery` reads it, for the tools as well as for the driver.
        apply: |_, _| Some(()),
    },
    Setting {
        name: "CLUTCH_BACKEND",
        expected: "auto, opencl or cuda",
        apply: |settings, value| {
            settings.backend = match value {
                "auto" => BackendMode::Auto,
                "opencl" => BackendMode::OpenCl,
                "cuda" => BackendMode::Cuda,
                _ => return None,
            };
            Some(())
        },
    },
    Setting {
        name: "CLUTCH_CACHE",
        expected: "off, or the name of a directory in UTF-8",
        apply: |settings, value| {
            settings.cache = match value {
                "off" => CacheLocation::Disabled,
                _ if value.contains(char::REPLACEMENT_CHARACTER) => return None,
                _ => CacheLocation::Directory(value.into()),
            };
            Some(())
        },
    },
    Setting {
        name: "CLUTCH_DEVICES",
        expected: "device numbers, such as 1,0",
        apply: |settings, value| {
            settings.devices = Some(split_list(value).map(parse_value).collect::<Option<_>>()?);
            Some(())
        },
    },
    Setting {
        name: "CLUTCH_EXTENSIONS",
        expected: "a comma-separated list of -NAME, +NAME or NAME=1.2.3",
        apply: |settings, value| {
            settings.extensions =
                split_list(value).map(parse_extension_edit).collect::<Option<_>>()?;
            Some(())
        },
    },
    Setting {
        name: "CLUTCH_GRAPHS",
        expected: "auto, always or never",
        apply: |settings, value| {
            settings.graphs = match value {
                "auto" => GraphMode::Auto,
                "always" => GraphMode::Always,
                "never" => GraphMode::Never,
                _ => return None,
            };
            Some(())
        },
    },
    Setting {
        name: "CLUTCH_LOG",
        expected: "off, error, warn, info or debug",
        apply: |settings, value| parse_value(value).map(|level| settings.log = Some(level)),
    },
    Setting {
        name: "CLUTCH_PLATFORM_NAME",
        expected: "auto, vendor or clutch",
        apply: |settings, value| {
            settings.platform_name = match value {
                "auto" => PlatformNameMode::Auto,
                "vendor" => PlatformNameMode::Vendor,
                "clutch" => PlatformNameMode::Clutch,
                _ => return None,
            };
            Some(())
        },
    },
    Setting {
        name: "CLUTCH_SPIRV",
        expected: "auto, translate or translate-all",
        apply: |settings, value| {
            settings.translation = match value {
                "auto" => TranslationMode::WhereNeeded,
                "translate" => TranslationMode::AllSpirv,
                "translate-all" => TranslationMode::AllPrograms,
                _ => return None,
            };
            Some(())
        },
    },
    Setting {
        name: "CLUTCH_TEST_BACKEND",
        expected: "a comma-separated list of discrete, short, delay=SEED, memory=BYTES or fail=N",
        apply: |settings, value| {
            parse_test_backend(value).map(|test| settings.test_backend = Some(test))
        },
    },
    Setting {
        name: "CLUTCH_TRACE",
        expected: "the name of a file, in UTF-8",
        apply: |settings, value| {
            let is_intact = !value.contains(char::REPLACEMENT_CHARACTER);
            is_intact.then(|| settings.trace = Some(value.into()))
        },
    },
];

pub fn settings() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
        let variables = std::env::vars_os().filter_map(|(name, _)| {
            let name = name.into_string().ok().filter(|name| name.starts_with("CLUTCH_"))?;
            let value = clutch_discovery::get_secure_variable(&name)?;
            Some((name, value.to_string_lossy().into_owned()))
        });
        let (settings, errors) = parse_variables(variables);
        errors.iter().for_each(|error| eprintln!("clutch: {error}"));
        settings
    });
    &SETTINGS
}

/// Sends the log to standard error at the level that `CLUTCH_LOG` selects.
pub fn start_log() {
    use std::io::Write;
    let mut logger = env_logger::Builder::new();
    logger.filter_level(settings().log.unwrap_or(LevelFilter::Error));
    logger.format(|out, record| writeln!(out, "clutch: {}", record.args()));
    // This fails only where the driver is linked into a Rust program with a logger of its own.
    let _ = logger.try_init();
}

fn parse_variables(variables: impl Iterator<Item = (String, String)>) -> (Settings, Vec<String>) {
    let mut settings = Settings::default();
    let mut errors = Vec::new();
    for (name, value) in variables {
        let value = value.trim();
        match TABLE.iter().find(|setting| setting.name == name) {
            Some(_) if value.is_empty() => {}
            Some(Setting { expected, apply, .. }) => {
                if apply(&mut settings, value).is_none() {
                    errors.push(format!("ignoring {name}={value:?}: expected {expected}"));
                }
            }
            None => {
                let names = TABLE.iter().map(|setting| setting.name);
                let nearest = names.min_by_key(|known| strsim::levenshtein(known, &name));
                let nearest = nearest.unwrap_or_default();
                errors.push(format!("{name} is not a setting; the nearest is {nearest}"));
            }
        }
    }
    (settings, errors)
}

fn split_list(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn parse_value<T: FromStr>(text: &str) -> Option<T> {
    text.trim().parse().ok()
}

fn parse_extension_edit(item: &str) -> Option<ExtensionEdit> {
    if let Some(name) = item.strip_prefix('-') {
        return Some(ExtensionEdit::Hide(name.to_owned()));
    }
    if let Some(name) = item.strip_prefix('+') {
        return Some(ExtensionEdit::Request(name.to_owned()));
    }
    let (name, version) = item.split_once('=')?;
    match version.split('.').map(parse_value).collect::<Option<Vec<u32>>>()?[..] {
        [major @ ..1024, minor @ ..1024, patch @ ..4096] => {
            Some(ExtensionEdit::Pin(name.trim().to_owned(), cl::make_version(major, minor, patch)))
        }
        _ => None,
    }
}

fn parse_test_backend(list: &str) -> Option<TestBackend> {
    let mut test = TestBackend::default();
    for item in split_list(list) {
        match item.split_once('=') {
            None if item == "discrete" => test.discrete = true,
            None if item == "short" => test.short = true,
            Some(("delay", seed)) => test.delay_seed = Some(parse_value(seed)?),
            Some(("memory", bytes)) => test.memory = Some(parse_value(bytes)?),
            Some(("fail", call)) => test.failing_call = Some(parse_value(call)?),
            _ => return None,
        }
    }
    Some(test)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_variable(name: &str, value: &str) -> (Settings, Vec<String>) {
        parse_variables([(name.to_owned(), value.to_owned())].into_iter())
    }

    #[test]
    fn lists_tolerate_spaces_and_line_ends() {
        let (settings, errors) = parse_variable("CLUTCH_EXTENSIONS", " -a , b = 0.9.8,\r\n");
        let pin = ExtensionEdit::Pin("b".into(), cl::make_version(0, 9, 8));
        assert_eq!(settings.extensions, [ExtensionEdit::Hide("a".into()), pin]);
        assert!(errors.is_empty());
    }

    #[test]
    fn plus_prefix_requests_feature() {
        let (settings, _) = parse_variable("CLUTCH_EXTENSIONS", "+a,-b");
        assert!(settings.is_requested("a") && !settings.is_requested("b"));
    }

    #[test]
    fn invalid_name_or_value_gives_one_error() {
        let (_, errors) = parse_variable("CLUTCH_DEVICE", "0");
        assert_eq!(errors, ["CLUTCH_DEVICE is not a setting; the nearest is CLUTCH_DEVICES"]);
        let (settings, errors) = parse_variable("CLUTCH_DEVICES", "0,gpu");
        assert_eq!(settings.devices, None);
        assert_eq!(
            errors,
            ["ignoring CLUTCH_DEVICES=\"0,gpu\": expected device numbers, such as 1,0"]
        );
    }

    #[test]
    fn manual_lists_every_setting() {
        let rows = include_str!("../docs/settings.md").lines();
        let names = rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next());
        let documented: Vec<_> = names.filter(|name| name.starts_with("CLUTCH_")).collect();
        assert_eq!(documented, TABLE.iter().map(|setting| setting.name).collect::<Vec<_>>());
    }
}
