"""Conversion between torch modules and the arrays of a model file: the weights, and an ONNX graph without them."""

import io
import warnings
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from diarkit.models.frame_network import FrameNetwork
from diarkit.models.legacy_network import LegacyNetwork
from diarkit.models.onnx_network import CONTEXT_KEY, GRAPH_KEY, INPUT_NAME, OnnxNetwork
from diarkit.training.architectures import CompactEmbeddingNetwork, EmbeddingNetwork

Module = TypeVar("Module", bound=nn.Module)


def export_network(network: nn.Module, input_dims: int) -> OnnxNetwork:
    """Convert a network that takes (batch, frames, `input_dims`). Kernels are rounded to float16."""
    network = network.cpu().eval()
    weights = {
        name: (tensor.half() if tensor.ndim == 4 else tensor).contiguous().numpy()
        for name, tensor in network.state_dict().items()
        if tensor.is_floating_point()
    }
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the TorchScript exporter is deprecated, and needs no further package
        torch.onnx.export(
            network,
            (torch.zeros(2, 200, input_dims),),
            buffer,  # type: ignore[arg-type]
            export_params=False,
            do_constant_folding=False,
            input_names=[INPUT_NAME],
            output_names=["outputs"],
            dynamic_axes={INPUT_NAME: {0: "batch", 1: "input_frames"}, "outputs": {0: "batch", 1: "output_frames"}},
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    del model.graph.input[1:]
    for name, array in weights.items():
        tensor = model.graph.initializer.add(name=name, dims=array.shape, data_type=onnx.TensorProto.FLOAT)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=name)
    for node in list(model.graph.node):
        node.doc_string = ""
        if node.output[0] in weights:  # the exporter aliases weights that happen to be equal
            model.graph.node.remove(node)
    graph = np.frombuffer(model.SerializeToString(), np.uint8)
    return OnnxNetwork(
        weights | {GRAPH_KEY: graph, CONTEXT_KEY: np.array(network.context_frames)}, "the trained network"
    )


def load_weights(network: Module, weights: Mapping[str, np.ndarray]) -> Module:
    """Copy the `weights` of an exported network into `network`, and return it."""
    network.load_state_dict(network.state_dict() | {name: torch.from_numpy(array) for name, array in weights.items()})
    return network


def load_embedding(network: FrameNetwork) -> EmbeddingNetwork | CompactEmbeddingNetwork:
    """Return the torch module of an embedding of any released format."""
    if isinstance(network, OnnxNetwork):
        is_compact = "stem.0.weight" in network.weights
        return load_weights(CompactEmbeddingNetwork() if is_compact else EmbeddingNetwork(), network.weights)
    assert isinstance(network, LegacyNetwork)
    module = CompactEmbeddingNetwork()
    layers = [*module.stem, *module.tdnn, module.output_layer]
    for layer, kernel, bias in zip(layers, network.kernels, network.biases, strict=True):
        layer.load_state_dict(
            {"weight": torch.from_numpy(kernel.reshape(layer.weight.shape[::-1]).T), "bias": torch.from_numpy(bias)}
        )
    return module


@torch.no_grad()
def rotate_embedding(network: EmbeddingNetwork | CompactEmbeddingNetwork, rotation: np.ndarray) -> None:
    """Multiply the vectors of `network` by the (dims, dims) `rotation`, in its last layer."""
    layer = network.output_layer
    if isinstance(layer, nn.Sequential):  # move the batch normalization's scale into the kernel
        convolution, normalization = layer.eval()
        assert isinstance(convolution, nn.Conv2d) and isinstance(normalization, nn.BatchNorm2d)
        fused = fuse_conv_bn_eval(convolution, normalization)
        normalization.reset_parameters()
        normalization.get_buffer("running_var").sub_(normalization.eps)
        parameters = [convolution.weight.copy_(fused.weight), normalization.bias.copy_(fused.get_parameter("bias"))]
    else:
        parameters = [*layer.parameters()]
    for parameter in parameters:
        parameter[: network.dims] = torch.tensordot(torch.from_numpy(rotation).float(), parameter[: network.dims], 1)
