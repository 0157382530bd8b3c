//! Files as version 0.1.0 wrote them.

use super::*;

#[test]
fn manifest_of_version_0_1_0_uninstalls_every_entry() {
    let sandbox = Sandbox::new();
    let prefix = sandbox.get_path("prefix");
    let text = include_str!("../samples/installed-0.1.0.json");
    let text = text.replace("/tmp/clutch-sample", prefix.to_str().unwrap());
    let manifest: serde_json::Value = serde_json::from_str(&text).unwrap();
    let list_paths =
        |key: &str| manifest[key].as_array().unwrap().iter().map(|path| path.as_str().unwrap());
    list_paths("folders").for_each(|directory| fs::create_dir(directory).unwrap());
    list_paths("files").for_each(|file| fs::write(file, "").unwrap());
    fs::write(prefix.join("share/clutch/installed.json"), &text).unwrap();

    let output = expect_stdout(&sandbox.run_clutch(&["uninstall", "--prefix", "prefix"]));
    assert_eq!(output.lines().count(), 6, "{output}");
    assert!(!prefix.exists());
}

#[test]
fn trace_of_version_0_1_0_keeps_its_totals() {
    let trace = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/trace-0.1.0.json");
    let summary = expect_stdout(&Sandbox::new().run_clutch(&["summary", trace]));
    assert!(summary.starts_with(include_str!("../samples/trace-0.1.0.txt")), "{summary}");
    assert!(summary.ends_with("The program is bound by builds.\n"), "{summary}");
}
