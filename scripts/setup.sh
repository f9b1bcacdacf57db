# Sourced by the other scripts, from the project's root. `setup` makes or refreshes .venv, with uv if
# present and otherwise with venv and pip. `setup dev` adds the test and lint tools.

setup() {
    local extra=${1:-} wanted
    local stamp=".venv/.installed${extra:+-$extra}" target=".${extra:+[$extra]}"
    # The path counts too, because a virtual environment does not survive a move.
    wanted=$({ pwd -P; cat pyproject.toml constraints.txt; } | cksum)
    if [[ -x .venv/bin/quoth && -f $stamp && $(<"$stamp") == "$wanted" ]]; then
        return
    fi
    check_mac
    echo "Installing Quoth's Python packages into .venv" >&2
    rm -f "$stamp"
    if command -v uv >/dev/null; then
        .venv/bin/python -c '' 2>/dev/null || stoppable uv venv --quiet --clear .venv
        stoppable uv pip install --compile-bytecode --python .venv --constraint constraints.txt --editable "$target"
    else
        .venv/bin/python -m pip --version >/dev/null 2>&1 || make_venv
        stoppable .venv/bin/python -m pip install --constraint constraints.txt --editable "$target"
    fi
    echo "$wanted" | tee .venv/.installed >"$stamp"
}

# onnxruntime, which runs the embedding model, has no wheel for other Macs.
check_mac() {
    [[ $(uname -s) == Darwin ]] || return 0
    [[ $(uname -m) == arm64 && $(sw_vers -productVersion | cut -d. -f1) -ge 14 ]] ||
        fail "On a Mac, Quoth needs Apple silicon and macOS 14 or later. On another, run it in a container."
}

make_venv() {
    for python in python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            stoppable "$python" -m venv --clear .venv ||
                fail "Python cannot make a virtual environment. Install python3-venv, or uv."
            return
        fi
    done
    fail "Python 3.11 or later was not found. Install it, or install uv, which brings its own."
}

# Runs a command in a process group of its own, and ends that group if this script is told to stop.
stoppable() {
    local status=0
    set -m
    "$@" </dev/null >&2 &
    set +m
    trap "kill -- -$! 2>/dev/null; wait $! 2>/dev/null; exit 130" INT TERM HUP
    wait $! || status=$?
    trap - INT TERM HUP
    return $status
}

fail() {
    echo "quoth: $1" >&2
    exit 1
}
