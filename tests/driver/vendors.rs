//! Vendor discovery, and the platforms, devices and extensions that the driver exposes.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::{env, fs};

use clutch_discovery::find_vendor_libraries;

use crate::devices::create_two_device_setup;
use crate::harness::*;

fn configure_vendors(setup: Setup, vendor_paths: impl IntoIterator<Item = OsString>) -> Setup {
    let setup = setup.with_variable("CLUTCH_LOG", "info");
    setup.with_variable("CLUTCH_VENDORS", env::join_paths(vendor_paths).unwrap())
}

#[test]
fn unloadable_vendor_is_skipped_and_logged() {
    let test = isolate_test(|| {
        Fixture::run_with_fixture(|fixture| {
            let data = fixture.create_counters()?;
            fixture.queue.launch(&fixture.create_advance_kernel(&data, 1)?, COUNTER_COUNT)?;
            fixture.assert_advanced(&data, [1]);
            Ok(())
        })
    });
    let directory = tempfile::tempdir().unwrap();
    let (missing, corrupt) =
        (directory.path().join("libmissing.so"), directory.path().join("libcorrupt.so"));
    fs::write(&corrupt, "not a library").unwrap();
    let invalid_libraries = [missing.into(), corrupt.into(), OsString::from("libm.so.6")];
    let vendor_paths = invalid_libraries.iter().cloned().chain(find_vendor_libraries());
    let log = test.run(&configure_vendors(Setup::plain(), vendor_paths));
    for library in invalid_libraries {
        assert!(log.contains(library.to_str().unwrap()), "{library:?}:\n{log}");
    }
}

#[test]
fn no_vendor_yields_no_platform() {
    let test = isolate_test(|| {
        assert_eq!(Platform::list_all()?, []);
        Ok(())
    });
    test.run(&configure_vendors(Setup::plain(), ["libmissing.so".into()]));
}

#[test]
fn duplicate_vendor_entries_yield_each_device_once() {
    let test = isolate_test(|| {
        let list_device_names = |is_clutch| -> Result<Vec<String>> {
            let names = list_devices(is_clutch)?.into_iter().map(|device| device.name());
            let mut names = names.collect::<Result<Vec<_>>>()?;
            names.sort();
            Ok(names)
        };
        assert!(!list_device_names(true)?.is_empty());
        assert_eq!(list_device_names(true)?, list_device_names(false)?);
        Ok(())
    });
    let directory = tempfile::tempdir().unwrap();
    let driver_copy = directory.path().join("libcopy.so");
    fs::copy(get_driver_path(), &driver_copy).unwrap();
    for (index, library) in find_vendor_libraries().into_iter().enumerate() {
        let line = [library.as_encoded_bytes(), b"\r\n"].concat();
        fs::write(directory.path().join(format!("{index}.icd")), line).unwrap();
    }
    let vendor_paths =
        [get_driver_path(), driver_copy, directory.path().into()].map(OsString::from);
    let vendor_paths = vendor_paths.into_iter().chain(find_vendor_libraries());
    test.run(&configure_vendors(Setup::with_vendor_platforms(), vendor_paths));
}

#[test]
fn extension_can_be_hidden_or_pinned() {
    let extension_edits = "-cl_khr_byte_addressable_store,cl_khr_command_buffer=0.9.8";
    run_with_setups(
        [Setup::plain().with_variable("CLUTCH_EXTENSIONS", extension_edits)],
        |fixture| {
            let hidden_extension = "cl_khr_byte_addressable_store";
            assert!(!fixture.device.has_extension(hidden_extension)?);
            assert_eq!(fixture.device.get_extension_version(hidden_extension)?, None);
            let pinned_version = fixture.device.get_extension_version("cl_khr_command_buffer")?;
            assert_eq!(pinned_version, Some((0, 9, 8)));
            Ok(())
        },
    );
}

#[test]
fn pin_to_incompatible_version_is_rejected_and_logged_once() {
    const PINS: [(&str, &str, (u32, u32, u32)); 4] = [
        ("cl_khr_command_buffer", "0.9.0", (1, 0, 0)),
        ("cl_khr_command_buffer_mutable_dispatch", "0.9.0", (0, 9, 5)),
        ("cl_khr_command_buffer_multi_device", "1.0.0", (0, 9, 2)),
        ("cl_khr_throttle_hints", "1.1.0", (1, 0, 0)),
    ];
    let test = isolate_test(|| {
        for (extension, _, expected) in PINS {
            assert_eq!(Device::list_all()?[0].get_extension_version(extension)?, Some(expected));
        }
        Ok(())
    });
    let pins = PINS.map(|(extension, version, _)| format!("{extension}={version}"));
    let log = test.run(&Setup::plain().with_variable("CLUTCH_EXTENSIONS", pins.join(",")));
    for pin in pins {
        assert_eq!(log.matches(&format!("ignoring {pin} ")).count(), 1, "{log}");
    }
}

#[test]
fn platform_name_depends_on_visible_vendors_and_setting() {
    let test = isolate_test(|| {
        for platform in Platform::list_all()? {
            eprintln!("is_clutch={} name={}", platform.is_clutch()?, platform.name()?);
        }
        Ok(())
    });
    let list_names = |setup: Setup, is_clutch: bool| {
        let (log, prefix) = (test.run(&setup), format!("is_clutch={is_clutch} name="));
        let names = log.lines().filter_map(|line| Some(line.split_once(&prefix)?.1.to_owned()));
        BTreeSet::from_iter(names)
    };
    let vendor_names = list_names(Setup::with_vendor_platforms(), false);
    assert!(!vendor_names.is_empty());
    assert_eq!(list_names(Setup::plain(), true), vendor_names);
    let forced_setup =
        Setup::with_vendor_platforms().with_variable("CLUTCH_PLATFORM_NAME", "vendor");
    assert_eq!(list_names(forced_setup, true), vendor_names);

    let clutch_names = list_names(Setup::with_vendor_platforms(), true);
    assert_eq!(clutch_names.len(), vendor_names.len());
    for name in &clutch_names {
        assert!(name.starts_with("Clutch ("), "{name}");
        assert!(!vendor_names.iter().any(|vendor_name| name.contains(vendor_name)), "{name}");
    }
    let forced_setup = Setup::plain().with_variable("CLUTCH_PLATFORM_NAME", "clutch");
    assert_eq!(list_names(forced_setup, true), clutch_names);
}

#[test]
fn only_selected_devices_are_listed() {
    run_with_setups([create_two_device_setup().with_variable("CLUTCH_DEVICES", "0")], |fixture| {
        assert_eq!(Device::list_all()?, [fixture.device]);
        Ok(())
    });
}

#[test]
fn invalid_setting_is_logged_and_ignored() {
    let test = isolate_test(|| Fixture::run_with_fixture(|_| Ok(())));
    let setup = Setup::plain().with_variable("CLUTCH_DEVICES", "first");
    let log = test.run(&setup.with_variable("CLUTCH_DEVISES", "0"));
    assert!(log.contains("CLUTCH_DEVICES") && log.contains("CLUTCH_DEVISES"), "{log}");
}
