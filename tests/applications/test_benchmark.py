"""The benchmark's results and its report. Its figures are not checked."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path
from statistics import geometric_mean
from xml.etree import ElementTree

import pytest

CHART = Path(__file__).parents[2] / "benches" / "chart"
# The vendor's side of such a row is still checked.
ONLY_ON_NVIDIA = [
    f"Clutch: needs {what}" for what in ("cl_khr_subgroups", "cl_khr_fp16", "an NVIDIA GPU")
]


def test_quick_rows_are_correct_and_charted(run_bare, build_directory, tmp_path):
    results, chart = tmp_path / "results.json", tmp_path / "chart.svg"
    # The suite has its own test, and device enqueue is timed against CUDA or a vendor's own.
    skips = ["--skip", "applications", "--skip", "device enqueue", "--skip", "CUDA"]
    table = run_bare(build_directory / "clutch-bench", "--quick", *skips, "--json", results)
    assert not re.search(r"(?i)\b(target|missed|faster|slower)\b", table), table
    report = json.loads(results.read_text())
    assert report["clutch"]["platform"] == report["vendor"]["platform"]
    assert report["clutch"]["is_clutch"]
    unmeasured = [row for row in report["rows"] if row["verdict"] not in ("met", "missed")]
    assert [row for row in unmeasured if row["reason"] not in ONLY_ON_NVIDIA] == []

    run_bare(CHART, "--all", results, chart)
    labels = set(ElementTree.parse(chart).getroot().itertext())
    speedup_rows = [row for row in report["rows"] if row["target"]["kind"] == "speedup"]
    assert labels >= {row["name"] for row in speedup_rows}


def test_targets_appear_only_on_request(run_bare, build_directory):
    command = [build_directory / "clutch-bench", "--filter", "launch + clFinish", "--row-ms", "1"]
    table = run_bare(*command)
    assert re.search(r"\dx  (faster|slower|no difference)\n", table), table
    assert "target" not in table
    assert "rows," not in table, "a progress bar was written to a pipe"
    assert re.search(r"\dx +[\d.]+x  (met|MISSED)\n", run_bare(*command, "--targets"))


@pytest.mark.requires("script")
def test_terminal_shows_progress_bar(run_bare, build_directory):
    program = str(build_directory / "clutch-bench")
    command = shlex.join([program, "--quick", "--filter", "launch + clFinish"])
    output = run_bare("env", "TERM=xterm", "script", "--return", "-qc", command, "/dev/null")
    assert re.search(r"░+ 0/\d+ rows", output), output


def test_application_suite_reports_geometric_mean_and_worst_row(
    run_bare, build_directory, tmp_path
):
    results = tmp_path / "results.json"
    # The other programs are large downloads, or take minutes to compile their kernels.
    rows = ["PyOpenCL, steps", "PyOpenCL, upload", "GROMACS, step with PME"]
    filters = [f"--filter=applications: {row}" for row in rows]
    options = ["--skip", "large", "--targets", "--json", results]
    table = run_bare(build_directory / "clutch-bench", *filters, *options)
    report = json.loads(results.read_text())
    ratios = {row["name"]: row["ratio"] for row in report["rows"] if "ratio" in row}
    assert len(ratios) >= 2, table
    summary = report["application_suite"]
    assert (summary["row_count"], summary["measured_row_count"]) == (3, len(ratios))
    assert summary["geometric_mean"]["ratio"] == pytest.approx(geometric_mean(ratios.values()))
    assert summary["worst_row_name"] == min(ratios, key=ratios.get)
    assert re.search(r"worst row +[\d.]+x \(target [\d.]+x, (met|MISSED)\)", table), table
    if not report["vendor"]["is_gpu"]:
        assert "not run: vendor: needs a GPU" in table


def test_missing_program_is_not_run(run_bare, build_directory, tmp_path):
    (tmp_path / "python3").symlink_to(Path(sys.executable).resolve())
    # PoCL links each kernel with the system's linker.
    (tmp_path / "ld").symlink_to(shutil.which("ld"))
    command = [build_directory / "clutch-bench", "--quick", "--filter", "applications: hashcat"]
    table = run_bare("env", f"PATH={tmp_path}", *command)
    assert table.count("not run: vendor: needs hashcat") == 2, table
