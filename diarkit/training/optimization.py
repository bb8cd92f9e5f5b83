"""The optimizer and the training loop of all networks: on a CUDA GPU if torch has one, with checkpoints."""

import copy
import io
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from diarkit.errors import DiarkitError, InputError
from diarkit.formats.checkpoints import Checkpoint, CheckpointStore
from diarkit.training.architectures import BATCH_NORM_MOMENTUM

log = logging.getLogger(__name__)

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
IS_CUDA = DEVICE.type == "cuda"
CHECKPOINT_INTERVAL_SECONDS = 120
LEARNING_RATE = 3e-3
FINE_TUNING_LEARNING_RATE = 2e-4
WEIGHT_DECAY = 0.1
MIN_AVERAGING_RATE = 0.004


class TrainingRun(NamedTuple):
    """The schedule of one network, which ends after `step_count` batches or `max_seconds`, whichever is first."""

    step_count: int
    thread_count: int = 1
    checkpoints: CheckpointStore | None = None
    max_seconds: float = math.inf


def enable_bfloat16() -> torch.autocast:
    """Autocast to bfloat16 where the hardware is fast at it."""
    if IS_CUDA:
        is_supported = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_supported = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=is_supported, cache_enabled=False)


@contextmanager
def configure_torch(thread_count: int) -> Iterator[None]:
    """Seed torch and set its thread count, and restore both afterwards."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            yield
    finally:
        torch.set_num_threads(previous_thread_count)


def compile_function(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return torch.compile(function, dynamic=False) if IS_CUDA else function


def capture_graph(run_step: Callable[[], None]) -> Callable[[], None]:
    """Capture `run_step` in a CUDA graph. It must use static shapes and never synchronize with the host."""
    if not IS_CUDA:
        return run_step
    stream = torch.cuda.Stream()
    graph = torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            run_step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        run_step()
    return graph.replay


def orthogonalize(matrices: Tensor) -> Tensor:
    """Approximate the orthogonal factor of each (batch, rows, columns) matrix by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    matrices = matrices.bfloat16() if IS_CUDA else matrices
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices.float()


class Optimizer:
    """Muon (Jordan et al., 2024) for the convolution kernels, Adam for the rest, and a moving average of the weights.

    All state is in tensors that are updated in place, so `step` can be captured in a CUDA graph.
    """

    def __init__(self, network: nn.Module, is_fine_tuning: bool) -> None:
        self.network = network.to(DEVICE).train()
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.is_fine_tuning = is_fine_tuning
        self.peak_learning_rate = FINE_TUNING_LEARNING_RATE if is_fine_tuning else LEARNING_RATE
        self.learning_rate = torch.zeros((), device=DEVICE)
        self.averaging_rate = torch.ones((), device=DEVICE)
        self.loss = torch.zeros((), device=DEVICE)  # a moving average, for the log
        kernels_by_shape = defaultdict[torch.Size, list[Tensor]](list)
        self.vectors: list[Tensor] = []
        for parameter in network.parameters():
            (kernels_by_shape[parameter.shape] if parameter.ndim == 4 else self.vectors).append(parameter)
        self.kernel_groups = list(kernels_by_shape.values())
        self.kernel_momenta = [torch.zeros(len(group), *group[0].shape, device=DEVICE) for group in self.kernel_groups]
        self.vector_moments = torch.zeros(2, sum(vector.numel() for vector in self.vectors), device=DEVICE)

    def get_state(self) -> list[Tensor]:
        weights = [tensor for module in (self.average, self.network) for tensor in module.state_dict().values()]
        return [*weights, *self.kernel_momenta, self.vector_moments, self.loss]

    @torch.no_grad()
    def step(self, loss: Tensor) -> None:
        """Update the weights along the gradient of `loss`."""
        self.network.zero_grad()
        with torch.enable_grad():
            loss.backward()
        for kernels, momentum in zip(self.kernel_groups, self.kernel_momenta, strict=True):
            gradients = torch.stack([_get_gradient(kernel) for kernel in kernels])
            updates = orthogonalize(gradients.lerp(momentum.lerp_(gradients, 0.05), 0.95).flatten(2))
            updates = updates * (0.2 * max(updates.shape[1:]) ** 0.5)
            for kernel, update in zip(kernels, updates, strict=True):
                kernel.sub_(self.learning_rate * torch.add(update.reshape(kernel.shape), kernel, alpha=WEIGHT_DECAY))
        gradient = torch.cat([_get_gradient(vector).flatten() for vector in self.vectors])
        mean = self.vector_moments[0].lerp_(gradient, 0.1)
        mean_square = self.vector_moments[1].lerp_(gradient.square(), 0.02)
        updates = self.learning_rate * mean / (mean_square.sqrt() + 1e-8)
        for vector, update in zip(
            self.vectors, updates.split([vector.numel() for vector in self.vectors]), strict=True
        ):
            vector.sub_(update.view(vector.shape))
        pairs = zip(self.average.state_dict().values(), self.network.state_dict().values(), strict=True)
        for average, current in pairs:
            if average.is_floating_point():
                average.lerp_(current, self.averaging_rate)
        self.loss.lerp_(loss, self.averaging_rate.clamp(min=0.02))

    def iterate_steps(
        self, run: TrainingRun, data: Sequence[np.ndarray], extra_state: Sequence[Tensor] = ()
    ) -> Iterator[tuple[int, float]]:
        """Yield each step's index and the progress from 0 to 1, with the learning rate set for that step.

        Args:
            run: the schedule. A checkpoint of the same run, initial weights and `data` is resumed.
            data: the arrays that identify the training data.
            extra_state: tensors to save and restore with the optimizer's.
        """
        state = [*self.get_state(), *extra_state]
        key = [np.array([run.step_count, run.max_seconds]), *(tensor.numpy(force=True) for tensor in state), *data]
        checkpoint = run.checkpoints.get_checkpoint(key) if run.checkpoints else None
        step, elapsed_seconds = _load_checkpoint(checkpoint, state) if checkpoint else (0, 0.0)
        save_time = time.monotonic()
        start_time = save_time - elapsed_seconds
        warmup_step_count = min(200, run.step_count / 10)
        report_count = 0
        while (progress := max(step / run.step_count, elapsed_seconds / run.max_seconds)) < 1:
            self.learning_rate.fill_(
                self.peak_learning_rate * min(get_decay_factor(progress), (step + 1) / warmup_step_count)
            )
            self.averaging_rate.fill_(max(MIN_AVERAGING_RATE, 10 / (step + 10)))
            if not IS_CUDA:  # a resumed run draws the same batches; a CUDA graph advances its own generator
                torch.manual_seed(step)
                for module in self.network.modules():  # a short run must forget the initial statistics
                    if isinstance(module, nn.BatchNorm2d) and not self.is_fine_tuning:
                        module.momentum = max(BATCH_NORM_MOMENTUM, 3 / (step + 3))
            yield step, progress
            step += 1
            if step % 10 == 1 and not self.loss.isfinite():
                raise DiarkitError(f"training diverged: the loss is {float(self.loss)} at step {step}")
            if 20 * progress >= report_count:
                log.info("step %d (%.0f%%): loss %.4f", step, 100 * progress, float(self.loss))
                report_count = int(20 * progress) + 1
            elapsed_seconds = time.monotonic() - start_time
            if checkpoint and time.monotonic() - save_time >= CHECKPOINT_INTERVAL_SECONDS:
                _save_checkpoint(checkpoint, state, step, elapsed_seconds)
                save_time = time.monotonic()
        if checkpoint:
            _save_checkpoint(checkpoint, state, step, elapsed_seconds)


def get_decay_factor(progress: float) -> float:
    """Return 1 until 30% of the run, then decay linearly to nearly 0."""
    return min(1, max(0.005, (0.98 - progress) / 0.68))


def _get_gradient(parameter: Tensor) -> Tensor:
    assert parameter.grad is not None
    return parameter.grad


def _save_checkpoint(checkpoint: Checkpoint, state: list[Tensor], step: int, elapsed_seconds: float) -> None:
    buffer = io.BytesIO()
    torch.save((step, elapsed_seconds, state), buffer)
    checkpoint.write(buffer.getvalue())


@torch.no_grad()
def _load_checkpoint(checkpoint: Checkpoint, state: list[Tensor]) -> tuple[int, float]:
    """Copy the saved tensors into `state`, and return the completed steps and the elapsed seconds."""
    content = checkpoint.read()
    if content is None:
        return 0, 0.0
    try:
        saved: Any = torch.load(io.BytesIO(content), "cpu", weights_only=True)
    except Exception:  # torch names no class for a damaged file
        raise InputError(f"{checkpoint.path}: the checkpoint is damaged; remove it to train from the start") from None
    step, elapsed_seconds, saved_state = saved
    for tensor, saved_tensor in zip(state, saved_state, strict=True):
        tensor.copy_(saved_tensor)
    log.info("resuming after step %d, from %s", step, checkpoint.path)
    return step, elapsed_seconds
