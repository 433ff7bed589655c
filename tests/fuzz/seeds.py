"""Writes fuzzers' first inputs, made of the test suite's own models and arrays: seeds.py FOLDER FUZZER..."""

import gzip
import hashlib
import io
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import pytest
from google.protobuf import text_format
from onnx import external_data_helper, helper, numpy_helper

import burnish
import data_seeds
import onnx_cases
import test_control_flow
import test_data
import test_operator_cases
import test_tokenizer
import toys
from small_graphs import function, model, node, one_node
from test_checkpoints import VERSION_1, VERSION_2
from test_random_graphs import RandomGraph
from training_models import TARGET_IS_GRADIENT, images, offsets, push, small_cnn

LARGEST = 16384


def backend_models() -> Iterator[onnx.ModelProto]:
    """All inputs but the first are stored, so that shapes, axes and indices keep values that make sense."""
    for case in onnx_cases.NODE_CASES + onnx_cases.MODEL_CASES:
        proto, given = case.model, onnx_cases.arrays(case.data_sets[0][0])
        for declared, array in zip(proto.graph.input[1:], given[1:], strict=False):
            proto.graph.initializer.append(numpy_helper.from_array(array, declared.name))
        del proto.graph.input[1:]
        yield proto


def other_storage() -> Iterator[onnx.ModelProto]:
    external, sparse, typed = (onnx.load_from_string(toys.line()) for _ in range(3))
    external_data_helper.set_external_data(external.graph.initializer[0], "weights.bin", offset=4, length=4)
    external.graph.initializer[0].ClearField("raw_data")
    values = helper.make_tensor("w", onnx.TensorProto.FLOAT, [1], [2])
    sparse.graph.ClearField("initializer")
    sparse.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([0])), [1, 1])
    )
    typed.graph.initializer[0].CopyFrom(helper.make_tensor("w", onnx.TensorProto.FLOAT, [1, 1], [2]))
    yield from (external, sparse, typed)


def own_models() -> Iterator[onnx.ModelProto]:
    for op_type, operands, options in (case.values for case in test_operator_cases.CASES):
        single, _ = one_node(op_type, *test_operator_cases.drawn(operands, np.float32), **options)
        yield single
    yield from (RandomGraph(seed).model() for seed in range(40))
    yield from (test_control_flow.for_loop(6), test_control_flow.counting_loop(9), test_control_flow.while_loop(70))
    yield from map(onnx.load_from_string, (toys.classifier(), small_cnn(dropout=0.5), small_cnn(dtype=np.float16)))
    functions = [function("F", [node("G", "a", "b", domain="own")]), function("G", [node("Relu", "a", "b")])]
    yield model([node("F", "x", domain="own")], {"x": test_control_flow.X}, functions=functions)


def models_of_tests(*names: str) -> list[bytes]:
    """Of those that these files of the test suite open sessions on, a few for each set of operators."""
    with mock.patch.object(burnish._core, "open_session", wraps=burnish._core.open_session) as opener:
        pytest.main(["-q", "-o", "pythonpath=", *(str(toys.ROOT / f"tests/python/test_{name}.py") for name in names)])
    by_operators: dict[frozenset[str], list[bytes]] = {}
    for source in (call.args[0] for call in opener.call_args_list):
        if isinstance(source, bytes) and len(source) <= LARGEST:
            operators = frozenset(one.op_type for one in onnx.load_from_string(source).graph.node)
            by_operators.setdefault(operators, []).append(source)
    return [source for alike in by_operators.values() for source in alike[:: 1 + len(alike) // 12]]


def models() -> Iterator[bytes]:
    yield from models_of_tests("ml_operators", "ml_trees", "microsoft_operators")
    yield from (proto.SerializeToString() for proto in (*backend_models(), *own_models(), *other_storage()))
    yield from (text_format.MessageToString(proto).encode() for proto in other_storage())


def trainers() -> Iterator[burnish.Trainer]:
    combined = burnish.SGD(0.1, 0.9, state="combined")
    adamw = burnish.AdamW(amsgrad=True, clip_groups=[("fc.*", 0.1)])
    for dtype, options in (
        (np.float32, {"optimizer": adamw, "schedule": burnish.PolynomialDecay(1, cycle=True)}),
        (np.float32, {"optimizer": combined, "schedule": burnish.ExponentialDecay(1, 0.5), "freeze": ["conv.*"]}),
        (np.float16, {"classes": ["a", "b", "c"], "class_weights": [1, 2, 3], "warmup": 2}),
    ):
        trainer = burnish.Trainer(small_cnn(dropout=0.3, dtype=dtype), accumulate=2, steps_per_epoch=3, **options)
        for step in range(3):
            trainer.step(*images(step, dtype=dtype))
        yield trainer
    trainer = burnish.Trainer(offsets(w=[0.0]), loss=TARGET_IS_GRADIENT, optimizer=burnish.SGD(momentum=0.9))
    push(trainer, [5])
    yield trainer


def checkpoints() -> Iterator[bytes]:
    yield from (VERSION_1.read_bytes(), VERSION_2.read_bytes())
    for trainer in trainers():
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            trainer.save(file.name)
            yield Path(file.name).read_bytes()


def arrays() -> Iterator[bytes]:
    for index, code in enumerate([*test_data.TYPE_CODES, "c8", "U2", "O", "i1,f4"]):
        array = np.ones([(2, 3, 2), (3, 2), (), (0, 4)][index % 4], code, order="CF"[index % 3 == 1])
        npy, npz = io.BytesIO(), io.BytesIO()
        np.lib.format.write_array(npy, array, version=(1 + index % 3, 0))
        (np.savez_compressed if index % 2 else np.savez)(npz, x=array, target=np.arange(2))
        yield from (npy.getvalue(), npz.getvalue())


def idx_files() -> Iterator[bytes]:
    for shape in ((5,), (2, 3, 4), (0, 28, 28)):
        content = test_data.idx(np.ones(shape))
        yield from (content, gzip.compress(content, mtime=0), gzip.compress(content, compresslevel=0, mtime=0))


def tokenizer_files() -> Iterator[bytes]:
    for rng in map(random.Random, range(200)):
        yield f"{test_tokenizer.random_file(rng)}\0{test_tokenizer.random_text(rng)}".encode()


def main(root: Path, names: list[str]) -> None:
    kinds = {"model": models, "checkpoint": checkpoints, "arrays": arrays, "idx": idx_files}
    kinds |= {"tokenizer": tokenizer_files} | data_seeds.KINDS
    for name in names:
        (root / name).mkdir(parents=True, exist_ok=True)
        for seed in kinds[name]():
            if len(seed) <= LARGEST:
                (root / name / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
