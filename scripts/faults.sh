#!/usr/bin/env bash
# The whole fault run, of which the test suite holds a quick subset. Options go to pytest, as in --seed 7.
exec "$(dirname "$0")/test.sh" tests/faults --full -n 0 --capture no "$@"
