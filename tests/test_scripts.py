import os
import subprocess
import sys

from tests.support.processes import ROOT


def test_scripts_keep_their_line_ends_where_git_converts_them(tmp_path):
    command = [
        "git",
        "-c",
        "core.autocrlf=true",
        "checkout-index",
        f"--prefix={tmp_path}/",
        "scripts/setup.sh",
        ".ci/run",
    ]
    subprocess.run(command, cwd=ROOT, check=True)
    assert all(b"\r" not in (tmp_path / name).read_bytes() for name in command[-2:])


def test_asking_for_containers_with_no_engine_fails(tmp_path):
    environment = {**os.environ, "DOCKER_HOST": f"unix://{tmp_path}/none.sock", "TEST_DATABASE_URL": ""}
    command = [sys.executable, "-m", "pytest", "--containers", "-x", "tests/jobs"]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode and "needs a Docker engine" in result.stdout


def test_a_mac_with_no_wheel_is_told_so_before_anything_is_installed():
    intel = "uname() { [[ $1 == -s ]] && echo Darwin || echo x86_64; }; source scripts/setup.sh; check_mac"
    result = subprocess.run(["bash", "-c", intel], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 1 and "Apple silicon" in result.stderr
