"""The torch definitions of the detector, the speaker embedding and the resegmenter."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from diarkit.features.bands import BAND_COUNT
from diarkit.sad.overlap import COUNT_CLASSES

EMBEDDING_DIMS = 192
BATCH_NORM_MOMENTUM = 0.03


class Architecture(NamedTuple):
    channels: tuple[int, ...]  # of the 2-D stem: at its input resolution, then after each halving of the bands
    block_counts: tuple[int, ...]  # residual blocks after each halving
    tdnn_channels: int
    dilations: tuple[int, ...]  # of the TDNN blocks; 0 gives a pointwise block
    hidden_channels: int
    input_stride: int = 1  # over the bands, in the first layer

    @property
    def context_frames(self) -> int:
        """The 40 ms frames on each side that an output depends on."""
        return len(self.block_counts) + 2 * sum(self.block_counts) + sum(self.dilations)


STUDENT = Architecture((16, 32, 48, 64), (1, 1, 1), 288, (1, 1, 1, 0), 1024)
TEACHER = Architecture((32, 64, 128, 192), (2, 3, 2), 512, (1, 2, 2), 1536)
DETECTOR = Architecture((16, 32, 32), (1, 1), 144, (1, 2, 4, 8, 16, 24, 2), 144, input_stride=2)
RESEGMENTER_CHANNELS = 48
RESEGMENTER_DILATIONS = (1, 2, 4), (8, 16), (24, 4), (1,)  # of the blocks of each stage


def build_convolution(
    input_channels: int,
    output_channels: int,
    kernel: tuple[int, int],
    stride: tuple[int, int] = (1, 1),
    dilation: int = 1,
    padding: tuple[int, int] | None = None,
) -> nn.Sequential:
    """Build a convolution over (band, frame) with batch normalization. The default padding keeps the size."""
    padding = padding or ((kernel[0] - 1) // 2, dilation * ((kernel[1] - 1) // 2))
    convolution = nn.Conv2d(input_channels, output_channels, kernel, stride, padding, (1, dilation), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels, momentum=BATCH_NORM_MOMENTUM))


class ResidualBlock(nn.Module):
    def __init__(self, first: nn.Sequential, second: nn.Sequential) -> None:
        super().__init__()
        self.first = first
        self.second = second
        nn.init.constant_(second.get_parameter("1.weight"), 0.3)

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.second(self.first(features).relu())).relu()


def build_tdnn_block(channels: int, dilation: int) -> ResidualBlock:
    first = build_convolution(channels, channels, (1, 3 if dilation else 1), dilation=max(dilation, 1))
    return ResidualBlock(first, build_convolution(channels, channels, (1, 1)))


class Encoder(nn.Module):
    """A residual 2-D stem and a residual TDNN: (batch, channels, bands, 2 * frames) to (batch, hidden, 1, frames)."""

    def __init__(self, architecture: Architecture, input_channels: int) -> None:
        super().__init__()
        channels = architecture.channels
        band_count = BAND_COUNT // architecture.input_stride
        self.input_layer = build_convolution(input_channels, channels[0], (5, 3), (architecture.input_stride, 1))
        self.band_bias = nn.Parameter(torch.zeros(channels[0], band_count, 1))
        layers: list[nn.Module] = []
        for stage, block_count in enumerate(architecture.block_counts):
            kernel, stride = ((3, 4), (2, 2)) if stage == 0 else ((3, 3), (2, 1))
            width = channels[stage + 1]
            layers += [build_convolution(channels[stage], width, kernel, stride), nn.ReLU()]
            for _ in range(block_count):
                layers.append(ResidualBlock(*(build_convolution(width, width, (3, 3)) for _ in range(2))))
            band_count //= 2
        width = architecture.tdnn_channels
        layers += [build_convolution(channels[-1], width, (band_count, 1), padding=(0, 0)), nn.ReLU()]
        layers += [build_tdnn_block(width, dilation) for dilation in architecture.dilations]
        layers += [build_convolution(width, architecture.hidden_channels, (1, 1)), nn.ReLU()]
        self.layers = nn.Sequential(*layers)

    def forward(self, features: Tensor) -> Tensor:
        return self.layers((self.input_layer(features) + self.band_bias).relu())


class EmbeddingNetwork(nn.Module):
    """Maps (batch, 2 * frames, 64) relative log mel bands to (batch, frames, 192) vectors, for pooling by a sum."""

    def __init__(self, architecture: Architecture = STUDENT) -> None:
        super().__init__()
        self.context_frames = architecture.context_frames
        self.dims = EMBEDDING_DIMS
        self.encoder = Encoder(architecture, 1)
        # One gate channel, padded to a multiple of 8 for the convolution kernels.
        self.output_layer = build_convolution(architecture.hidden_channels, EMBEDDING_DIMS + 8, (1, 1))

    def forward(self, bands: Tensor) -> Tensor:
        outputs = self.output_layer(self.encoder(bands.transpose(1, 2)[:, None])).flatten(1, 2).transpose(1, 2).float()
        return outputs[..., :EMBEDDING_DIMS] * outputs[..., EMBEDDING_DIMS : EMBEDDING_DIMS + 1].sigmoid()


class CompactEmbeddingNetwork(nn.Module):
    """A smaller one, of 128 values: three convolutions over frequency and time, a residual TDNN and a frame gate."""

    def __init__(self) -> None:
        super().__init__()
        self.dims = 128
        self.context_frames = 9
        self.stem = nn.ModuleList(
            [
                nn.Conv2d(2, 16, (5, 3), (2, 1), (2, 1)),
                nn.Conv2d(16, 32, 3, (2, 1), 1),
                nn.Conv2d(32, 64, 3, (2, 1), 1),
                nn.Conv2d(64, 192, (BAND_COUNT // 8, 1)),
            ]
        )
        self.tdnn = nn.ModuleList(
            nn.Conv2d(192, 192, (1, 3), 1, (0, dilation), (1, dilation)) for dilation in (1, 2, 3)
        )
        self.output_layer = nn.Conv2d(192, self.dims, 1)
        # The network of 0.3.0 lacks these layers. They start as the identity.
        self.expansion = nn.Conv2d(192, 384, 1)
        self.projection = nn.Conv2d(384, 192, 1)
        self.gate = nn.Conv2d(192, 1, 1)
        nn.init.uniform_(self.expansion.weight, -0.07, 0.07, torch.Generator().manual_seed(0))
        for parameter in self.expansion.get_parameter("bias"), *self.projection.parameters(), *self.gate.parameters():
            nn.init.zeros_(parameter)

    def forward(self, bands: Tensor) -> Tensor:
        features = bands.reshape(bands.shape[0], -1, 2, BAND_COUNT).permute(0, 2, 3, 1)
        for layer in self.stem:
            features = layer(features).relu()
        for layer in self.tdnn:
            features = features + layer(features).relu()
        features = features + self.projection(self.expansion(features).relu())
        outputs = self.output_layer(features) * (2 * self.gate(features).sigmoid())
        return outputs.flatten(1, 2).transpose(1, 2).float()


class DetectorNetwork(nn.Module):
    """Maps (batch, 2 * frames, 2 * 64) bands, relative to two levels, to (batch, 2 * frames, 3) count logits."""

    def __init__(self) -> None:
        super().__init__()
        self.context_frames = DETECTOR.context_frames
        self.encoder = Encoder(DETECTOR, 2)
        self.output_layer = nn.Linear(DETECTOR.hidden_channels, 2 * COUNT_CLASSES)

    def forward(self, bands: Tensor) -> Tensor:
        hidden = self.encoder(torch.stack(bands.transpose(1, 2).split(BAND_COUNT, 1), 1))
        logits = self.output_layer(hidden.flatten(1, 2).transpose(1, 2)).float()
        return logits.reshape(bands.shape[0], -1, COUNT_CLASSES)


class ResegmenterNetwork(nn.Module):
    """Maps (speakers, frames, inputs) scores to (speakers, 2 * frames) logits of each speaker's activity.

    All speakers share the weights. Between blocks, each sees a soft maximum of the others' hidden features.
    """

    def __init__(self, input_dims: int) -> None:
        super().__init__()
        width = RESEGMENTER_CHANNELS
        self.context_frames = sum(map(sum, RESEGMENTER_DILATIONS))
        self.input_layer = build_convolution(input_dims, width, (1, 1))
        self.stages = nn.ModuleList(
            nn.Sequential(*(build_tdnn_block(width, dilation) for dilation in dilations))
            for dilations in RESEGMENTER_DILATIONS
        )
        self.query_layers = nn.ModuleList(build_convolution(width, 16, (1, 1)) for _ in RESEGMENTER_DILATIONS[1:])
        self.mixing_layers = nn.ModuleList(build_convolution(16, width, (1, 1)) for _ in RESEGMENTER_DILATIONS[1:])
        self.output_layer = nn.Linear(width, 2)

    def forward(self, scores: Tensor, is_same_meeting: Tensor | None = None) -> Tensor:
        """`is_same_meeting` is a (speakers, speakers) matrix of 0 and 1, for a batch of several meetings."""
        hidden = self.stages[0](self.input_layer(scores.transpose(1, 2)[:, :, None]).relu())
        for index, (query_layer, mixing_layer) in enumerate(zip(self.query_layers, self.mixing_layers, strict=True)):
            weights = query_layer(hidden).float().clamp(-6, 6).exp()
            if is_same_meeting is None:
                totals = weights.sum(0, keepdim=True)
            else:
                with torch.autocast(weights.device.type, enabled=False):  # the subtraction below needs float32
                    totals = torch.tensordot(is_same_meeting, weights, 1)
            hidden = self.stages[index + 1](hidden + mixing_layer((totals - weights + 0.05).log()))
        return self.output_layer(hidden.flatten(1, 2).transpose(1, 2)).flatten(1).float()
