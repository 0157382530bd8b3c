//! `clutch install --replace` and `clutch run --bare`, in a temporary root with a dpkg database.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;

use serde_json::Value;

use super::*;

const REGISTRY: &str = "root/etc/OpenCL/vendors";
const VENDOR_NAME: &str = "Portable Computing Language";
const INSTALL: &[&str] = &["install", "--replace", "--prefix", "root"];
const UNINSTALL: &[&str] = &["uninstall", "--prefix", "root"];

/// The platform name and `is_clutch` of each device, sorted.
type DeviceList = Vec<(String, bool)>;

fn list_one_device(is_clutch: bool) -> DeviceList {
    vec![(VENDOR_NAME.into(), is_clutch)]
}

impl Sandbox {
    fn with_root() -> Self {
        let sandbox = Self::new();
        for directory in [REGISTRY, "root/var/lib/dpkg/updates", "root/etc/systemd/system"] {
            fs::create_dir_all(sandbox.get_path(directory)).unwrap();
        }
        fs::write(sandbox.get_path("root/var/lib/dpkg/status"), "").unwrap();
        sandbox
    }

    /// A command whose loader reads the temporary root's registry.
    fn create_root_command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = self.build_command(program, arguments);
        command.env_remove("CLUTCH_VENDORS").env_remove("OCL_ICD_FILENAMES");
        command.env("OCL_ICD_VENDORS", self.get_path(REGISTRY));
        command.env("LD_LIBRARY_PATH", self.get_path("root/usr/lib"));
        command
    }

    #[track_caller]
    fn run_in_root(&self, program: &str, arguments: &[&str]) -> String {
        expect_stdout(&self.create_root_command(program, arguments).output().unwrap())
    }

    /// `launcher` is empty, or the arguments of `clutch` that precede the program.
    fn list_devices(&self, launcher: &[&str]) -> DeviceList {
        let output = self.run_in_root("build/clutch", &[launcher, &["probe"]].concat());
        let report: Value = serde_json::from_str(&output).unwrap();
        let devices = report["devices"].as_array().unwrap().iter();
        let mut devices = Vec::from_iter(devices.map(|device| {
            (device["platform"].as_str().unwrap().into(), device["is_clutch"] == true)
        }));
        devices.sort();
        devices
    }

    /// A new name for the vendor's library, as an upgrade introduces. Removes the previous name.
    fn upgrade_vendor_library(&self, version: u32) -> String {
        let name = format!("libvendor.so.{version}");
        self.compile_c(
            "",
            &name,
            &["-shared", "-Wl,--no-as-needed", &format!("-l:{VENDOR_LIBRARY}")],
        );
        let library = self.get_path(&name);
        let _ = fs::remove_file(self.get_path(&format!("libvendor.so.{}", version - 1)));
        format!("{}\n", library.display())
    }

    #[track_caller]
    fn run_dpkg(&self, arguments: &[&str]) {
        let mut command = self.create_root_command("/usr/bin/dpkg", &["--log=dpkg.log"]);
        command.args([
            "--force-not-root",
            "--force-script-chrootless",
            "--force-bad-path",
            "--root",
        ]);
        expect_stdout(&command.arg(self.get_path("root")).args(arguments).output().unwrap());
    }

    /// Builds the directory `name` into a package and installs it.
    fn install_package(&self, name: &str, version: u32) {
        let control = format!(
            "Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: test\nDescription: test\n"
        );
        fs::write(self.get_path(&format!("{name}/DEBIAN/control")), control).unwrap();
        self.run_in_root("/usr/bin/dpkg-deb", &["-Znone", "--build", name, "package.deb"]);
        self.run_dpkg(&["--install", "package.deb"]);
    }

    fn write_file(&self, path: &str, text: &str) {
        fs::create_dir_all(self.get_path(path).parent().unwrap()).unwrap();
        fs::write(self.get_path(path), text).unwrap();
    }

    /// Returns the contents of the package's `.icd` file.
    fn install_vendor_package(&self, version: u32, is_conffile: bool) -> String {
        let contents = self.upgrade_vendor_library(version);
        self.write_file("vendor/etc/OpenCL/vendors/vendor.icd", &contents);
        let conffiles = if is_conffile { "/etc/OpenCL/vendors/vendor.icd\n" } else { "" };
        self.write_file("vendor/DEBIAN/conffiles", conffiles);
        self.install_package("vendor", version);
        contents
    }

    /// The mode and contents of each entry in the root, and the diversions.
    fn take_snapshot(&self) -> BTreeMap<PathBuf, (u32, String)> {
        let diversions = self.get_path("root/var/lib/dpkg/diversions");
        let mut paths = list_entries(&self.get_path("root"));
        paths.retain(|path| !path.starts_with(self.get_path("root/var")));
        let read_entry = |path: PathBuf| {
            let mode = path.symlink_metadata().unwrap().permissions().mode();
            (path.clone(), (mode, fs::read_to_string(path).unwrap_or_default()))
        };
        let mut snapshot = BTreeMap::from_iter(paths.into_iter().map(read_entry));
        snapshot
            .insert(diversions.clone(), (0, fs::read_to_string(diversions).unwrap_or_default()));
        snapshot
    }
}

#[test]
fn replacement_survives_package_upgrade_and_is_reverted() {
    for is_conffile in [true, false] {
        let sandbox = Sandbox::with_root();
        sandbox.install_vendor_package(1, is_conffile);
        let mut expected = sandbox.take_snapshot();
        sandbox.run_in_root("build/clutch", INSTALL);
        assert_eq!(sandbox.list_devices(&[]), list_one_device(true));

        let contents = sandbox.install_vendor_package(2, is_conffile);
        assert_eq!(sandbox.list_devices(&[]), list_one_device(true));
        assert_eq!(sandbox.list_devices(&["run", "build/clutch"]), list_one_device(true));
        assert_eq!(
            sandbox.list_devices(&["run", "--bare", "build/clutch"]),
            list_one_device(false)
        );
        assert!(list_entries(&sandbox.get_path("tmp")).is_empty());

        sandbox.run_in_root("root/bin/clutch", UNINSTALL);
        expected.get_mut(&sandbox.get_path(REGISTRY).join("vendor.icd")).unwrap().1 = contents;
        assert_eq!(sandbox.take_snapshot(), expected);
        sandbox.install_vendor_package(3, is_conffile);
        assert_eq!(sandbox.list_devices(&[]), list_one_device(false));
    }
}

#[test]
fn purged_vendor_is_not_restored() {
    let sandbox = Sandbox::with_root();
    sandbox.install_vendor_package(1, true);
    sandbox.run_in_root("build/clutch", INSTALL);
    sandbox.run_dpkg(&["--purge", "vendor"]);
    sandbox.run_in_root("build/clutch", UNINSTALL);
    assert!(list_entries(&sandbox.get_path(REGISTRY)).is_empty());
}

#[test]
fn reinstalled_vendor_is_listed_once_and_replaced_again() {
    let sandbox = Sandbox::with_root();
    let vendor_icd = format!("{REGISTRY}/vendor.icd");
    sandbox.write_file(&vendor_icd, &sandbox.upgrade_vendor_library(1));
    sandbox.write_file(&format!("{REGISTRY}/other.icd"), "libabsent.so\r\n");
    let output = sandbox.run_in_root("build/clutch", INSTALL);
    assert!(output.contains("other.icd: libabsent.so: cannot open"), "{output}");
    fs::remove_file(sandbox.get_path(REGISTRY).join("other.icd")).unwrap();

    sandbox.write_file(&vendor_icd, &sandbox.upgrade_vendor_library(2));
    assert_eq!(sandbox.list_devices(&[]), list_one_device(false));
    let report = sandbox.run_in_root("build/clutch", &["doctor"]);
    assert!(report.contains("libvendor.so.2 was registered again"), "{report}");
    sandbox.run_in_root("root/bin/clutch", INSTALL);
    assert_eq!(sandbox.list_devices(&[]), list_one_device(true));

    let contents = sandbox.upgrade_vendor_library(3);
    sandbox.write_file(&vendor_icd, &contents);
    sandbox.run_in_root("build/clutch", UNINSTALL);
    assert_eq!(list_entries(&sandbox.get_path(REGISTRY)), [sandbox.get_path(&vendor_icd)]);
    assert_eq!(fs::read_to_string(sandbox.get_path(&vendor_icd)).unwrap(), contents);
}

#[test]
fn vendor_is_kept_if_driver_does_not_work() {
    let sandbox = Sandbox::with_root();
    sandbox.install_vendor_package(1, true);
    fs::remove_file(sandbox.get_path("build/libclutch.so")).unwrap();
    sandbox.write_file("build/libclutch.so", "not a library");
    assert_fails(&sandbox.run_clutch(INSTALL), 1, "can be replaced");
    assert_eq!(sandbox.list_devices(&[]), list_one_device(false));
}

#[test]
fn removing_clutch_package_restores_vendors() {
    let sandbox = Sandbox::with_root();
    sandbox.install_vendor_package(1, true);
    let expected = sandbox.take_snapshot();
    sandbox.write_file("clutch/etc/OpenCL/vendors/clutch.icd", include_str!("../../clutch.icd"));
    sandbox.write_file("clutch/DEBIAN/prerm", include_str!("../../prerm"));
    fs::set_permissions(sandbox.get_path("clutch/DEBIAN/prerm"), PermissionsExt::from_mode(0o755))
        .unwrap();
    for (directory, name) in [("clutch/usr/bin", "clutch"), ("clutch/usr/lib", "libclutch.so")] {
        fs::create_dir_all(sandbox.get_path(directory)).unwrap();
        fs::hard_link(sandbox.get_path("build").join(name), sandbox.get_path(directory).join(name))
            .unwrap();
    }
    sandbox.install_package("clutch", 1);
    sandbox.run_in_root("root/usr/bin/clutch", INSTALL);
    let service =
        sandbox.get_path("root/etc/systemd/system/multi-user.target.wants/clutch-replace.service");
    assert!(fs::read_to_string(service).unwrap().contains(" /usr/bin/clutch install --replace"));

    sandbox.install_package("clutch", 2);
    assert_eq!(sandbox.list_devices(&[]), list_one_device(true));
    sandbox.run_dpkg(&["--remove", "clutch"]);
    assert_eq!(sandbox.take_snapshot(), expected);
}

#[test]
fn plain_install_and_doctor_report_duplicate_devices() {
    let sandbox = Sandbox::with_root();
    sandbox.write_file(&format!("{REGISTRY}/vendor.icd"), VENDOR_LIBRARY);
    let warning = "Warning: listed twice, by the vendor and by Clutch: ";
    let output = sandbox.run_in_root("build/clutch", &["install", "--prefix", "root"]);
    assert!(output.contains(warning), "{output}");
    let report = sandbox.run_in_root("build/clutch", &["doctor"]);
    assert!(report.contains(warning) && !report.contains("No problems found"), "{report}");
    let expected = [("Clutch (PoCL)".into(), true), (VENDOR_NAME.into(), false)];
    assert_eq!(sandbox.list_devices(&[]), expected);
    assert_eq!(sandbox.list_devices(&["run", "--bare", "build/clutch"]), list_one_device(false));

    assert!(!sandbox.run_in_root("build/clutch", INSTALL).contains("Warning"));
    assert!(sandbox.run_in_root("build/clutch", &["doctor"]).ends_with("No problems found.\n"));
    sandbox.run_in_root("build/clutch", &[UNINSTALL, &["--restore-only"]].concat());
    assert_eq!(sandbox.list_devices(&[]), expected);
}

/// Kills `clutch ARGUMENTS` before each of its file system changes in turn. A device must remain,
/// and `uninstall` must then restore every file.
fn check_every_interruption(is_installed: bool, arguments: &[&str]) {
    let sandbox = Sandbox::with_root();
    sandbox.compile_c(include_str!("../interrupt.c"), "interrupt.so", &["-shared", "-fPIC"]);
    sandbox.install_vendor_package(1, true);
    // An empty directory remains if the interruption precedes the manifest or follows its removal.
    let list_files = || {
        let mut snapshot = sandbox.take_snapshot();
        snapshot.retain(|path, _| !path.is_dir());
        snapshot
    };
    let expected = list_files();
    for step in 1.. {
        if is_installed {
            sandbox.run_in_root("build/clutch", INSTALL);
        }
        sandbox.write_file("counter", "");
        let mut command = sandbox.create_root_command("build/clutch", arguments);
        command.env("LD_PRELOAD", "./interrupt.so").env("INTERRUPT_ROOT", sandbox.get_path("root"));
        command.env("INTERRUPT_COUNTER", "counter").env("INTERRUPT_STEP", step.to_string());
        let output = command.process_group(0).output().unwrap();
        assert!(!sandbox.list_devices(&[]).is_empty(), "no device after step {step}");
        sandbox.run_clutch(UNINSTALL);
        assert_eq!(list_files(), expected, "after step {step}");
        if output.status.signal() != Some(libc::SIGKILL) {
            assert!(output.status.success() && step > 10, "step {step}: {output:?}");
            break;
        }
    }
}

#[test]
fn interrupted_replacement_leaves_a_device() {
    check_every_interruption(false, INSTALL);
}

#[test]
fn interrupted_uninstall_leaves_a_device() {
    check_every_interruption(true, UNINSTALL);
}

#[test]
fn install_and_doctor_name_vendors_in_filenames_variable() {
    let sandbox = Sandbox::with_root();
    fs::write(sandbox.get_path(&format!("{REGISTRY}/vendor.icd")), VENDOR_LIBRARY).unwrap();
    let has_warning = |arguments: &[&str], libraries: &str| {
        let mut command = sandbox.create_root_command("build/clutch", arguments);
        let text = expect_stdout(&command.env("OCL_ICD_FILENAMES", libraries).output().unwrap());
        text.contains(&format!("stay visible with a loader that reads that variable: {libraries}"))
    };
    assert!(!has_warning(&["doctor"], VENDOR_LIBRARY));
    assert!(has_warning(INSTALL, VENDOR_LIBRARY));
    assert!(has_warning(&["doctor"], VENDOR_LIBRARY));
    assert!(!has_warning(INSTALL, "build/libclutch.so"));
    assert!(sandbox.run_in_root("build/clutch", INSTALL).contains("OCL_ICD_FILENAMES stays"));
}
