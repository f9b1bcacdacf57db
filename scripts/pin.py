"""Resolves the dependencies anew, and writes the versions where pip and uv each look for them.

python scripts/pin.py [options for `uv pip compile`, such as --upgrade]
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
SECTION_HEADER = "# Written by scripts/pin.py: `uv sync` cannot read constraints.txt itself.\n"

# The old pins are taken out first, since uv would otherwise keep to them.
project = (ROOT / "pyproject.toml").read_text().partition(SECTION_HEADER)[0].rstrip()
(ROOT / "pyproject.toml").write_text(project + "\n")
options = ["--universal", "--python-version=3.11", "--extra=dev", "--no-header", "--no-annotate", "--quiet"]
subprocess.run(
    ["uv", "pip", "compile", "pyproject.toml", "-o", "constraints.txt", *options, *sys.argv[1:]],
    cwd=ROOT,
    check=True,
)
pins = re.findall(r"^\w.*", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
listed = "".join(f'    "{pin}",\n' for pin in pins)
(ROOT / "pyproject.toml").write_text(
    f"{project}\n\n{SECTION_HEADER}[tool.uv]\nconstraint-dependencies = [\n{listed}]\n"
)
