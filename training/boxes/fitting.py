"""The network in PyTorch, and its training loop."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from levelseg.boxes.cues import CUE_COUNT
from levelseg.boxes.weigher import LAYERS, run_layers
from training.boxes.fields import Random
from training.boxes.samples import STORED_SCALE

_BATCH = 4
_STEPS_PER_SAVE = 100
_SIGNED_CUES = 2  # The first cues follow the image's sign, which is arbitrary.


class Network(torch.nn.Module):
    """Each 3 x 3 x 3 layer learns a change to the identity, which trains as a residual layer does and costs nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.matrices, self.biases = torch.nn.ParameterDict(), torch.nn.ParameterDict()
        for name, (outputs, inputs, size) in LAYERS.items():
            gain = 0.1 if name == "head" else {1: 0.5, 2: 1.4, 3: 0.35}[size]
            self.matrices[name] = torch.randn(outputs, size**3 * inputs) * gain / (size**3 * inputs) ** 0.5
            self.biases[name] = torch.zeros(outputs)

    def weights(self, name: str) -> torch.Tensor:
        outputs, inputs, size = LAYERS[name]
        matrix = self.matrices[name]
        if size == 3:
            matrix = matrix + functional.pad(torch.eye(outputs), (13 * inputs, 13 * inputs))
        return matrix.view(outputs, size, size, size, inputs).permute(0, 4, 1, 2, 3)

    def arrays(self) -> dict[str, np.ndarray]:
        """As `levelseg.boxes.weigher.Weigher` takes them."""
        tensors = {name: self.weights(name) for name in LAYERS} | {f"{n}_bias": b for n, b in self.biases.items()}
        return {name: tensor.detach().contiguous().numpy().astype(np.float16) for name, tensor in tensors.items()}

    def forward(self, cells: torch.Tensor) -> torch.Tensor:
        """Log-odds (batch, z, y, x, 8) for the cues of 2 x 2 x 2 cells, (batch, z, y, x, 8, cue)."""

        def layer(name: str, features: torch.Tensor, rectify: bool) -> torch.Tensor:
            size, bias = LAYERS[name][2], self.biases[name].to(cells.dtype)
            if size == 1 or name == "halve0":
                features = functional.linear(features, self.matrices[name].to(cells.dtype), bias)
            else:
                steps = {"stride": 2} if size == 2 else {"padding": 1}
                weights = self.weights(name).to(cells.dtype)
                features = functional.conv3d(features.movedim(-1, 1), weights, bias, **steps).movedim(1, -1)
            return features.relu() if rectify else features

        def merge(fine: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
            return fine + functional.interpolate(coarse.movedim(-1, 1), scale_factor=2).movedim(1, -1)

        head = run_layers(cells.flatten(-2), layer, merge)
        return _Weigh.apply(head, cells)


class _Weigh(torch.autograd.Function):
    """`levelseg.kernels.network.weigh` with its gradient; PyTorch's own reductions over eight values are slow."""

    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, head: torch.Tensor, cells: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(cells)
        by_voxel = torch.eye(8, dtype=cells.dtype).repeat_interleave(CUE_COUNT, 0)
        by_cue = torch.eye(CUE_COUNT, dtype=cells.dtype).repeat(8, 1)
        return head[..., :8] + (cells.flatten(-2) * (head[..., 8:] @ by_cue.T)) @ by_voxel

    @staticmethod
    def backward(context: torch.autograd.function.FunctionCtx, slope: torch.Tensor) -> tuple[torch.Tensor, None]:
        (cells,) = context.saved_tensors
        by_voxel = torch.eye(8, dtype=cells.dtype).repeat_interleave(CUE_COUNT, 0)
        by_cue = torch.eye(CUE_COUNT, dtype=cells.dtype).repeat(8, 1)
        return torch.cat([slope, (cells.flatten(-2) * (slope @ by_voxel.T)) @ by_cue], -1), None


def _batches(sources: Mapping[Path, float], rng: Random) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Cues and truth in cells, for samples of one shape, turned and mirrored. Each folder counts by its weight."""
    by_shape: dict[str, dict[Path, float]] = defaultdict(dict)
    for folder, weight in sources.items():
        paths = sorted(folder.glob("*.npy"))
        for path in paths:
            by_shape[path.stem.split("_")[1]][path] = weight / len(paths)
    groups = [(list(group), np.array(list(group.values()))) for group in by_shape.values()]
    totals = np.array([weights.sum() for _, weights in groups])
    while True:
        paths, weights = groups[rng.choice(len(groups), p=totals / totals.sum())]
        cues, truths = [], []
        for index in rng.choice(len(paths), _BATCH, p=weights / weights.sum()):
            stored = np.load(paths[index])
            order = np.argsort(stored.shape[:3] + rng.random(3))
            mirror = tuple(slice(None, None, step) for step in rng.choice([-1, 1], 3))
            # The eight cues of a voxel move as one 64-bit word.
            words = np.ndarray(stored.shape[:3], np.int64, stored, strides=stored.strides[:3])
            cues.append(_in_cells(words.transpose(order)[mirror]))
            truths.append(_in_cells(stored[..., -1].transpose(order)[mirror]))
        cells = torch.from_numpy(np.stack(cues).view(np.int8)).bfloat16()
        scales = torch.ones(_BATCH, 1, 1, 1, 8, CUE_COUNT) / STORED_SCALE
        scales[..., :_SIGNED_CUES] *= torch.from_numpy(rng.choice([-1, 1], (_BATCH, 1, 1, 1, 1, 1), p=[0.25, 0.75]))
        cells *= scales.flatten(-2).bfloat16()
        yield cells.unflatten(-1, (8, CUE_COUNT)), torch.from_numpy(np.stack(truths)) / STORED_SCALE


def _in_cells(array: np.ndarray) -> np.ndarray:
    z, y, x = (n // 2 for n in array.shape)
    return array.reshape(z, 2, y, 2, x, 2).transpose(0, 2, 4, 1, 3, 5).reshape(z, y, x, 8)


def _loss(logit: torch.Tensor, truth: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Cross-entropy and soft Dice, both relative to the structure's size."""
    logit, truth = logit.float().flatten(1), (2 * truth.flatten(1) - 0.5).clamp(0, 1)  # Undoes the blur of resizing.
    probability, size = logit.sigmoid(), truth.sum(1) + 1
    dice = 2 * (probability * truth).sum(1) / (probability.sum(1) + size)
    entropy = functional.binary_cross_entropy_with_logits(logit, truth, reduction="none").sum(1)
    return (1 - dice + 0.7 * entropy / (size + 0.02 * truth.shape[1])).mean(), dice.mean().detach()


def fit(checkpoint: Path, sources: Mapping[Path, float], steps: int, rate: float, start: Network | None) -> Network:
    """Train for `steps` batches, from `start` or from nothing. A stopped run goes on from `checkpoint`."""
    torch.manual_seed(0)
    network = Network()
    if start:
        network.load_state_dict(start.state_dict())
    hidden = [matrix for name, matrix in network.matrices.items() if name != "head"]
    optimisers = [
        torch.optim.Muon(hidden, rate, weight_decay=0.03, momentum=0.92),
        torch.optim.Adam([network.matrices["head"], *network.biases.values()], rate / 4, betas=(0.9, 0.98)),
    ]
    parts, done = [network, *optimisers], 0
    if checkpoint.exists():
        done, states = torch.load(checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    batches, scores = _batches(sources, np.random.default_rng([done, *checkpoint.name.encode()])), []
    for step in range(done, steps):
        share = min((step + 1) / 40, 1, 0.02 + (1 - step / steps) / 0.7)
        cells, truth = next(batches)
        # PyTorch's bfloat16 convolutions give NaN gradients where a map is thinner than their window.
        loss, dice = _loss(network(cells if cells.shape[1] > 8 else cells.float()), truth)
        loss.backward()
        if not torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0).isfinite():
            print(f"Skipped a batch of shape {tuple(truth.shape)}, whose gradient is not finite.")
            network.zero_grad()
            continue
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * share
            optimiser.step()
            optimiser.zero_grad()
        scores.append(float(dice))
        if (step + 1) % _STEPS_PER_SAVE == 0 or step + 1 == steps:
            torch.save((step + 1, [part.state_dict() for part in parts]), checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
            print(f"{checkpoint.stem} {step + 1}/{steps}: soft Dice {np.mean(scores):.3f}, {time.process_time():.0f} s")
            scores.clear()
    return network
