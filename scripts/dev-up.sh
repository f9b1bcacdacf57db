#!/usr/bin/env bash
# Sets everything up and serves on 127.0.0.1:8001. Options, such as --demo, go to `quoth serve`.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh
setup
exec .venv/bin/quoth serve "$@"
