"""Tunes the default embedder on the corpus. It needs PyTorch: pip install ".[tune]"

python -m experiments.tuning [--out FILE] [--passes N] [--first-layer N] [--check] [--query-side]
"""

import argparse
from pathlib import Path

import torch

from app.models.tuning import TUNING_FILE
from experiments.driver import progress
from experiments.histories import CORPUS, load
from experiments.tuning import checks
from experiments.tuning.corpus import Line, read_lines
from experiments.tuning.network import Network
from experiments.tuning.training import train

_FIRST_LAYER, _RANK, _PASSES = 0, 9, 2


def _report(label: str, network: Network, left_out: list[Line]) -> None:
    with torch.no_grad():
        recalls, unseen = checks.on_histories(network, load(CORPUS / "fit")), checks.on_topics(network, left_out)
    print(
        f"{label}: recall@3 {recalls['all']:.3f}, of requests {recalls['request']:.3f}; "
        f"right statement first on topics left out {unseen:.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=TUNING_FILE, help="by default, the tuning that Quoth ships")
    parser.add_argument("--passes", type=int, default=_PASSES, help="how often to go through the corpus")
    parser.add_argument("--first-layer", type=int, default=_FIRST_LAYER, help="the lowest that is tuned; 9 is quick")
    parser.add_argument("--check", action="store_true", help="leave topics out, print figures, and write nothing")
    parser.add_argument("--query-side", action="store_true", help="as --check, with statements left untuned")
    options = parser.parse_args()
    torch.manual_seed(0)
    network, lines = Network(options.first_layer, _RANK, options.query_side), read_lines()
    left_out = [line for line in lines if checks.is_left_out(line)]
    if is_check := options.check or options.query_side:
        lines = [line for line in lines if not checks.is_left_out(line)]
        _report("Before", network, left_out)
    with progress() as bar:
        task = bar.add_task("Tuning")
        for step, steps, loss in train(network, lines, options.passes):
            bar.update(task, completed=step, total=steps, description=f"Loss {loss:.2f}")
    if is_check:
        _report("After", network, left_out)
    else:
        network.save(options.out)
        print(f"Wrote {options.out}. The ranking's weights go with the tuning, so fit them again.")


if __name__ == "__main__":
    main()
