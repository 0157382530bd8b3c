import re

import pytest

pytestmark = pytest.mark.requires("clinfo")


def find_fields(output, label):
    return re.findall(rf"^  {label}  +(.*)$", output, re.MULTILINE)


def test_every_query_succeeds(run_on_clutch):
    output = run_on_clutch("clinfo")
    # clinfo prints a failed query as <function:line: query : error N>, and a result of the wrong
    # size as <function:line: query : size mismatch ...>.
    assert re.findall(r"<\w+:\d+:.*", output) == []
    versions = find_fields(output, "Driver Version")
    assert versions
    assert all(" Clutch " in version for version in versions)


def test_vendor_devices_keep_their_names(run_bare, run_on_clutch):
    def list_devices(run):
        return set(re.findall(r"Device #\d+: (.*)", run("clinfo", "--list")))

    expected = list_devices(run_bare)
    assert expected
    assert list_devices(run_on_clutch) >= expected
