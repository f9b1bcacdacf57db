#!/usr/bin/env bash
# Sets everything up and runs the tests on real PostgreSQL. Options go to pytest: -n 0 runs them in one process.
#   TEST_DATABASE_URL=postgresql://...   use that server (the tests make and drop databases of their own)
#   TEST_CONTAINERS=1 or --containers    use testcontainers, which needs a Docker engine
#   otherwise                            use the embedded server, in a temporary folder
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh
setup dev
# Many tests start the command, and each start would otherwise compile the package where bytecode is not kept.
.venv/bin/python -m compileall -q app
# Three, even on two cores: the tests often wait for a process or a lease.
exec .venv/bin/python -m pytest -n 3 --dist worksteal "$@"
