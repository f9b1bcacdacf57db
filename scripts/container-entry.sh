#!/bin/sh
# The container's entry point. Its arguments go to `quoth`.
set -eu
# Every caller comes from outside the container, so a server without a key would start and then refuse them all.
if [ "${1:-serve}" = serve ] && [ -z "$(printf %s "${QUOTH_API_KEY:-}" | tr -d '[:space:]')" ]; then
    echo "quoth: a container needs QUOTH_API_KEY. Set it to a long random value, as from: openssl rand -hex 32" >&2
    exit 1
fi
[ $# -gt 0 ] || set -- serve
exec quoth "$@"
