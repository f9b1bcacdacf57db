#!/usr/bin/env bash
# Sets everything up and runs the tests on real PostgreSQL. Options go to pytest: -n 0 runs them in one process.
#   TEST_DATABASE_URL=postgresql://...   use that server (the tests make and drop databases of their own)
#   TEST_CONTAINERS=1 or --containers    use testcontainers, if a Docker engine is there
#   otherwise                            use the embedded server, in a temporary folder
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh
setup dev
exec .venv/bin/python -m pytest -n auto --maxprocesses 4 "$@"
