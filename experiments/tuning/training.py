"""The loss, and the loop that lowers it."""

import random
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from app.models.tuning import BORDER_COSINE
from experiments.tuning import batches
from experiments.tuning.corpus import Line, Text
from experiments.tuning.network import Network

_SHARPNESS = 20
# The border makes a cosine mean the same for every question. Ranking alone would not need that, but telling strong
# from weak does.
_BORDER_WEIGHT = 0.3
_KINDS_WEIGHT = 0.7
_RATES = {"encoder": 2.5e-3, "statement": 2e-4, "kinds": 1e-2}
_WARM_UP_STEPS = 10


def train(network: Network, lines: list[Line], passes: int) -> Iterator[tuple[int, int, float]]:
    """Yields after each step: its number, the number of steps, and the loss."""
    rng = random.Random(0)
    plan = [batch for _ in range(passes) for batch in batches.one_pass(lines, rng)]
    groups = [
        {"params": [tensor for name, tensor in network.learnt.items() if name.startswith(part)], "lr": rate}
        for part, rate in _RATES.items()
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / _WARM_UP_STEPS, 1 - step / len(plan))
    )
    for step, texts in enumerate(plan, 1):
        loss = _loss(network, texts)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        yield step, len(plan), loss.item()


def _loss(network: Network, texts: list[Text]) -> Tensor:
    as_question, as_statement, kinds = network.read([text.text for text in texts])
    asked = [index for index, text in enumerate(texts) if batches.is_query(text)]
    labels = torch.from_numpy(batches.labels([texts[index] for index in asked], texts))
    logits = _SHARPNESS * (as_question[asked] @ as_statement.T - BORDER_COSINE)
    kind_loss = functional.cross_entropy(kinds, torch.tensor([text.kind.value for text in texts]))
    return _matching_loss(logits, labels) + _KINDS_WEIGHT * kind_loss


def _matching_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Each needed statement competes with all those that are not needed, and with the border, whose logit is 0."""
    rivals = functional.softplus(logits.masked_fill(labels != batches.NOT_NEEDED, -1e4).logsumexp(dim=1))
    needed = labels == batches.NEEDED
    counts = needed.sum(dim=1)
    losses = (functional.softplus(rivals[:, None] - logits) * needed).sum(dim=1) / counts.clamp(min=1)
    return losses[counts > 0].mean() + _BORDER_WEIGHT * rivals.mean()
