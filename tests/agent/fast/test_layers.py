"""Every implementation of `Layers` against plain fp32 autograd."""

from functools import cache, partial

import pytest
import torch
from conftest import seeded_network
from llvmlite.binding import get_host_cpu_features

from crlmaze.agent import hardware
from crlmaze.agent.fast import tiled_layers
from crlmaze.agent.fast.layers import Layers
from crlmaze.agent.fast.microkernel import AVX2, AVX512
from crlmaze.agent.fast.tiled_layers import TiledLayers
from crlmaze.envs.cores import Workers
from crlmaze.envs.frames import FRAME_SHAPE

FP32, BF16 = torch.float32, torch.bfloat16


def needs(feature):
    return pytest.mark.skipif(not get_host_cpu_features().get(feature), reason=f"no {feature}")


KINDS = {
    "torch-fp32": (partial(Layers, dtype=FP32), ()),
    "torch-bf16": (partial(Layers, dtype=BF16), ()),
    "avx2": (partial(TiledLayers, dtype=FP32, instructions=AVX2), needs("fma")),
    # Where registers are narrower, LLVM splits the vectors.
    "avx512": (partial(TiledLayers, dtype=FP32, instructions=AVX512), needs("fma")),
    "avx512-bf16": (partial(TiledLayers, dtype=BF16), needs("avx512bf16")),
}


@pytest.fixture(params=[pytest.param(k, id=name, marks=m) for name, (k, m) in KINDS.items()])
def kind(request):
    return request.param


@cache
def network(activation, dtype, seed=0):
    plain = seeded_network(activation, seed)
    if dtype == BF16:
        # Round what the reference multiplies. Otherwise the two would put some values on either
        # side of the activation's kink, and a tolerance that allowed for it would hide faults.
        plain.bfloat16().float()
        for layer in plain.convolutions:
            layer.register_forward_pre_hook(lambda _, x: x[0] + (x[0].bfloat16() - x[0]).detach())
    return plain


def load(layers, seed=0):
    plain = network("selu" if layers.selu else "relu", layers.dtype, seed)
    weights = [parameter.detach() for parameter in plain.convolutions.parameters()]
    layers.load(weights[::2], weights[1::2], plain.linear.weight.detach())
    return plain


def random_frames(count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(256, (count, *FRAME_SHAPE), dtype=torch.uint8, generator=generator)


def random_gradient(chunk):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(chunk.flat.shape, generator=generator).to(chunk.flat.dtype)


def error(actual, expected):
    assert actual.shape == expected.shape
    return ((actual - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize("count", [1, 4, 11])
@pytest.mark.parametrize("selu", [True, False], ids=["selu", "relu"])
def test_outputs_and_each_gradient(kind, selu, count):
    layers, frames = kind(selu), random_frames(count)
    plain = load(layers)
    chunk = layers.convolve(frames, keep=True)
    flat, gradient = plain.convolve(frames), random_gradient(chunk)
    expected = torch.autograd.grad(flat, list(plain.convolutions.parameters()), gradient.float())

    exact = layers.dtype == FP32
    assert error(chunk.flat, flat) < (5e-6 if exact else 0.01)
    features = layers.project(chunk.flat, Workers())
    assert error(features, flat @ plain.linear.weight.T) < (1e-5 if exact else 0.01)
    # In fp32 too, rounding can put a value or two on the other side of the kink.
    for ours, theirs in zip(layers.backpropagate(chunk, gradient), expected, strict=True):
        assert error(ours, theirs) < (5e-3 if exact else 0.05)


def test_a_chunk_outlasts_other_work_and_can_be_backpropagated_again(kind):
    layers = kind(True)
    load(layers)
    chunk = layers.convolve(random_frames(3), keep=True)
    first = layers.backpropagate(chunk, random_gradient(chunk))
    copies = [gradient.clone() for gradient in first]

    load(layers, seed=1)
    other = layers.convolve(random_frames(2, seed=1), keep=True)
    layers.backpropagate(other, random_gradient(other))
    load(layers)
    again = layers.backpropagate(chunk, random_gradient(chunk))
    assert all(map(torch.equal, first, copies)) and all(map(torch.equal, again, copies))


def test_neither_threads_nor_keeping_change_the_result(kind):
    layers, frames = kind(True), random_frames(11)
    load(layers)

    def results(threads, keep):
        workers = Workers(threads, prepare=partial(torch.set_num_threads, 1))
        parts = layers.split(frames, keep, threads)
        chunks = workers.map(partial(layers.convolve, keep=keep), parts)
        found = [layers.project(torch.cat([chunk.flat for chunk in chunks]), workers)]
        if keep:
            for each in workers.map(lambda c: layers.backpropagate(c, random_gradient(c)), chunks):
                found += each
        return found

    hardware.choose_hardware("cpu")
    alone = results(1, keep=True)
    assert all(torch.equal(*pair) for pair in zip(results(3, keep=True), alone, strict=True))
    assert torch.equal(results(3, keep=False)[0], alone[0])


@pytest.mark.parametrize("selu", [True, False], ids=["selu", "relu"])
def test_a_weight_that_is_not_a_number_reaches_the_output(kind, selu):
    layers = kind(selu)
    plain = load(layers)
    weights = [parameter.detach().clone() for parameter in plain.convolutions.parameters()]
    weights[0][0, 0, 0, 0] = torch.nan
    layers.load(weights[::2], weights[1::2], plain.linear.weight.detach())
    assert layers.convolve(random_frames(1), keep=False).flat.isnan().all()


@pytest.mark.parametrize(
    ("features", "in_fp32", "in_bf16"),
    [
        ("neon", False, False),
        ("avx", False, False),
        ("avx2 fma", True, False),
        ("avx2 fma avx512f avx512bf16", True, True),
        ("avx2 fma avx512f avx512bf16 amx-bf16", True, False),
    ],
)
def test_which_processors_get_the_tiled_layers(monkeypatch, features, in_fp32, in_bf16):
    found = dict.fromkeys(features.split(), True)
    monkeypatch.setattr(hardware, "get_host_cpu_features", lambda: found)
    chosen = [hardware.choose_hardware("cpu", name).tiled_layers for name in ("fp32", "bf16")]
    assert chosen == [in_fp32, in_bf16]


def test_bf16_without_its_instructions_is_refused(monkeypatch):
    monkeypatch.setattr(tiled_layers, "get_host_cpu_features", lambda: {"avx2": True})
    with pytest.raises(ValueError, match="AVX-512 bf16"):
        TiledLayers(True, BF16)
