"""What can be known of the container without an engine."""

import re
import subprocess

import pytest
import yaml

from tests.support.processes import ROOT


def enter(tmp_path, *arguments, **variables):
    (tmp_path / "quoth").write_text('#!/bin/sh\necho "ran $*"')
    (tmp_path / "quoth").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:/usr/bin:/bin", **variables}
    return subprocess.run(
        [ROOT / "scripts/container-entry.sh", *arguments], env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("variables", [{}, {"QUOTH_API_KEY": ""}, {"QUOTH_API_KEY": " "}])
def test_the_entry_point_serves_only_with_a_key(tmp_path, variables):
    for arguments in ([], ["serve", "--demo"]):
        result = enter(tmp_path, *arguments, **variables)
        assert result.returncode == 1 and "QUOTH_API_KEY" in result.stderr and not result.stdout
    assert enter(tmp_path, "worker", **variables).stdout == "ran worker\n"
    assert enter(tmp_path, QUOTH_API_KEY="sesame").stdout == "ran serve\n"


def test_the_image_is_not_root_and_is_built_from_files_that_it_is_sent():
    dockerfile, sent = (ROOT / "Dockerfile").read_text(), (ROOT / ".dockerignore").read_text().split()
    assert re.findall(r"^USER (\d+)", dockerfile, re.MULTILINE) == ["10001"]
    copied = [name for line in re.findall(r"^COPY (?!--)(.*)", dockerfile, re.MULTILINE) for name in line.split()[:-1]]
    assert copied and all((ROOT / name).exists() and f"!{name}" in sent for name in copied)


def test_compose_publishes_on_loopback_and_requires_no_variable():
    text = (ROOT / "docker-compose.yml").read_text()
    ports = [port for service in yaml.safe_load(text)["services"].values() for port in service.get("ports", [])]
    assert len(ports) == 3 and all(port.startswith("127.0.0.1:") for port in ports)
    assert not re.search(r"\$\{\w+:?\?", text)
