"""A session that has seen other sizes gives what one gives whose model fixes the sizes, and seldom lowers it again."""

import concurrent.futures
import zlib

import numpy as np
import onnx
import pytest

import burnish
from onnx_cases import NODE_CASES, arrays
from small_graphs import assert_close, graph, model, node, one_node, run_in_onnxruntime
from test_operator_cases import CASES, drawn
from test_random_graphs import RandomGraph


def declaring(source, feeds, is_open):
    """A copy whose inputs have the feeds' sizes, but for the axes that `is_open`."""
    copy = onnx.ModelProto()
    copy.CopyFrom(source)
    for value in copy.graph.input:
        if value.name in feeds:
            sizes = [None if is_open(value.name, axis) else n for axis, n in enumerate(np.shape(feeds[value.name]))]
            value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, sizes))
    return copy


def session_of(source, **options):
    return burnish.InferenceSession(source.SerializeToString(), threads=1, **options)


def outcome(session, feeds):
    try:
        return session.run(None, feeds)
    except burnish.Error as error:
        return error


def assert_as_with_fixed_sizes(source, calls, tolerance=1e-4):
    session = session_of(declaring(source, calls[0], lambda *_: True))
    for feeds in calls:
        got, want = outcome(session, feeds), outcome(session_of(declaring(source, feeds, lambda *_: False)), feeds)
        assert isinstance(got, list) == isinstance(want, list), (got, want)
        for ours, expected in zip(got, want, strict=True) if isinstance(want, list) else ():
            assert_close(ours, expected, max(tolerance, 2e-3 if ours.dtype == np.float16 else 0), least_scale=0.1)


def resized(feeds, random):
    """Sizes that were equal stay so, which lets most operands still fit each other."""
    sizes = sorted({n for array in feeds.values() for n in array.shape if n > 1})
    changed = {n: n * int(random.integers(1, 3)) + int(random.choice([-2, -1, 0, 0, 0, 1, 4])) for n in sizes}
    return {name: np.resize(array, [changed.get(n, n) for n in array.shape]) for name, array in feeds.items()}


def calls_around(feeds, seed, count):
    random = np.random.default_rng(seed)
    return [feeds, *(resized(feeds, random) for _ in range(count))]


# Each of these has a twin that is one node, and they take most of the time.
SINGLE_NODES = [case for case in NODE_CASES if "_expanded" not in case.name and "image_decoder" not in case.name]


def check_backend_case(case, count):
    feeds = dict(zip((value.name for value in case.model.graph.input), arrays(case.data_sets[0][0]), strict=True))
    if all(array.size < 10_000 for array in feeds.values()):
        assert_as_with_fixed_sizes(case.model, calls_around(feeds, zlib.crc32(case.name.encode()), count))


@pytest.mark.parametrize("first", range(8))
def test_onnx_cases_at_other_sizes(first, subtests):
    for case in SINGLE_NODES[first::8]:
        with subtests.test(case.name):
            check_backend_case(case, 3)


@pytest.mark.slow
@pytest.mark.parametrize("case", [c for c in NODE_CASES if "image_decoder" not in c.name], ids=lambda case: case.name)
def test_all_onnx_cases_at_many_sizes(case):
    check_backend_case(case, 12)


@pytest.mark.parametrize(("op_type", "operands", "options"), CASES)
def test_operators_at_other_sizes(op_type, operands, options):
    source, feeds = one_node(op_type, *drawn(operands, np.float32), **options)
    assert_as_with_fixed_sizes(source, calls_around(feeds, 0, 8))


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_at_other_sizes(seed):
    sample = RandomGraph(seed)
    _, channels, rows, columns = sample.feeds["x"].shape
    shapes = [(2, rows, columns), (3, rows, columns), (7, rows, columns), (3, rows + 1, columns)]
    shapes += [(3, *sample.random.integers(2, 14, 2)) for _ in range(4)]
    calls = [{"x": sample.random.normal(size=(n, channels, h, w)).astype(np.float32)} for n, h, w in shapes]
    assert_as_with_fixed_sizes(sample.model(), calls, 5e-4)


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def mixing_sizes_and_data(seed):
    """Square matrices, some of which follow from the sizes alone, and which any later node may read."""
    random = np.random.default_rng(seed)
    nodes = [
        node("Shape", "x", "sizes"),
        node("Gather", "sizes zero", "n"),
        node("Range", "zero n one", "positions"),
        node("Unsqueeze", "positions second", "column"),
        node("Less", "column positions", "is_later"),
        node("Cast", "is_later", "mask", to=onnx.TensorProto.FLOAT),
        node("Slice", "table origin sizes", "part"),
        node("EyeLike", "x", "eye"),
    ]
    values = ["x", "mask", "part", "eye"]
    for i in range(10):
        a, b = random.choice(values, 2)
        c, y = f"inner{i}", f"v{i}"
        choices = [
            [node(random.choice(["Add", "Sub", "Mul", "Max"]), f"{a} {b}", y)],
            [node(random.choice(["Softmax", "Transpose", "Tanh", "Trilu"]), a, y)],
            [node("MatMul", f"{a} {b}", c), node("Softsign", c, y)],
            [node(random.choice(["ReduceMax", "ReduceMean"]), f"{a} second", c), node("Sub", f"{b} {c}", y)],
            [node("Concat", f"{a} {b}", c, axis=i % 2), node("Split", c, f"unread{i} {y}", axis=i % 2, num_outputs=2)],
            [node("Pad", f"{a} margins", c), node("Slice", f"{c} origin sizes", y)],
            [node("Gather", f"{a} positions", y, axis=1)],
        ]
        nodes += choices[random.integers(len(choices))]
        values.append(y)
    stored = {"zero": 0, "one": 1, "second": [1], "origin": [0, 0], "margins": [1, 2, 0, 0], "table": normal(80, 80)}
    return model(nodes, {"x": normal(5, 5)}, " ".join(values[-4:]), **stored)


@pytest.mark.parametrize("seed", range(40))
def test_what_follows_from_the_sizes_may_be_read_by_any_node(seed):
    assert_as_with_fixed_sizes(mixing_sizes_and_data(seed), [{"x": normal(n, n)} for n in (5, 2, 70, 1, 9)])


def decoder():
    """Keys that grow, a position that follows from their count, and a causal mask."""
    nodes = [
        node("Shape", "past", "seen", start=2, end=3),
        node("Gather", "table seen", "position"),
        node("Add", "x position", "placed"),
        node("MatMul", "placed w", "mixed"),
        node("Reshape", "mixed heads", "split"),
        node("Transpose", "split", "q", perm=[0, 2, 1, 3]),
        node("Concat", "past q", "keys", axis=2),
        node("Transpose", "keys", "columns", perm=[0, 1, 3, 2]),
        node("MatMul", "q columns", "scores"),
        node("Shape", "scores", "square", start=2),
        node("ConstantOfShape", "square", "low", value=onnx.numpy_helper.from_array(np.float32([-1e9]))),
        node("Squeeze", "seen", "diagonal"),
        node("Trilu", "low diagonal", "mask"),
        node("Add", "scores mask", "masked"),
        node("Softmax", "masked", "weights"),
        node("MatMul", "weights keys", "y"),
    ]
    stored = {"table": normal(300, 24), "w": normal(24, 24) / 5, "heads": [0, -1, 3, 8]}
    return nodes, "y keys", stored, lambda n: {"x": normal(1, 1, 24), "past": normal(1, 3, n, 8)}, {"past": [2]}


def pyramid():
    """Strides, and ways up again by a whole scale and by sizes."""
    nodes = [
        node("Pad", "x margins", "padded", mode="reflect"),
        node("Conv", "padded w", "small", strides=[2, 2]),
        node("GlobalAveragePool", "small", "gate"),
        node("Mul", "small gate", "gated"),
        node("Resize", "gated - scales", "doubled"),
        node("ConvTranspose", "doubled up", "large", strides=[2, 2]),
        node("Shape", "x", "sizes"),
        node("Resize", "large - - sizes", "back", mode="linear"),
        node("Add", "back x", "y"),
    ]
    stored = {"w": normal(8, 3, 3, 3), "up": normal(8, 3, 2, 2), "scales": np.float32([1, 1, 2, 2])}
    return nodes, "y", stored | {"margins": [0, 0, 1, 1] * 2}, lambda n: {"x": normal(1, 3, n, n + 5)}, {"x": [2, 3]}


def recurrent():
    nodes = [node("LSTM", "x w r", "y", hidden_size=5, direction="bidirectional")]
    stored = {"w": normal(2, 20, 4), "r": normal(2, 20, 5)}
    return nodes, "y", stored, lambda n: {"x": normal(n, n + 3, 4)}, {"x": [0, 1]}


def found_in_the_data():
    """A count of hits, and a length that the data gives, both as sizes of what follows."""
    nodes = [
        node("Greater", "x zero", "is_hit"),
        node("NonZero", "is_hit", "places"),
        node("Transpose", "places", "rows"),
        node("GatherND", "x rows", "hits"),
        node("ReduceSum", "hits", "total", keepdims=0),
        node("Cast", "total", "length", to=onnx.TensorProto.INT64),
        node("Range", "start length step", "y"),
    ]
    stored = {"zero": np.float32(0), "start": np.int64(0), "step": np.int64(2)}
    return nodes, "y hits", stored, lambda n: {"x": normal(n, 7)}, {"x": [0]}


def suppressed():
    nodes = [node("Sigmoid", "logits", "scores"), node("NonMaxSuppression", "boxes scores most overlap", "y")]
    stored = {"most": [1000], "overlap": np.float32([0.3])}
    axes = {"boxes": [1], "logits": [2]}
    return nodes, "y", stored, lambda n: {"boxes": normal(1, n, 4), "logits": normal(1, 2, n)}, axes


def branching():
    """One branch up to 30 entries, and another beyond."""
    branches = {"then_branch": graph([node("Neg", "x")]), "else_branch": graph([node("Exp", "x")])}
    nodes = [
        node("Size", "x", "count"),
        node("Less", "count limit", "is_short"),
        node("If", "is_short", "z", **branches),
    ]
    return nodes, "z", {"limit": np.int64(30)}, lambda n: {"x": normal(n)}, {"x": [0]}


def built(make):
    nodes, outputs, stored, feeds_of, axes = make()
    source = model(nodes, feeds_of(9), outputs, **stored)
    return declaring(source, feeds_of(9), lambda name, axis: axis in axes.get(name, ())), feeds_of


@pytest.mark.parametrize(
    ("make", "lowerings"),
    [(decoder, 1), (pyramid, 2), (recurrent, 1), (found_in_the_data, 1), (suppressed, 2), (branching, 2)],
)
def test_new_sizes_need_no_lowering(make, lowerings):
    source, feeds_of = built(make)
    session = session_of(source)
    for n in range(9, 60):
        for got, want in zip(session.run(None, feeds_of(n)), run_in_onnxruntime(source, feeds_of(n)), strict=True):
            assert_close(got, want)
    assert session._session.lowerings() <= lowerings


@pytest.mark.parametrize("make", [decoder, pyramid, recurrent, found_in_the_data])
def test_results_depend_neither_on_earlier_calls_nor_on_other_threads(make):
    source, feeds_of = built(make)
    session, sizes = session_of(source), [int(n) for n in np.random.default_rng(0).integers(3, 40, 60)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: session.run(None, feeds_of(n)), sizes))
    for n, result in zip(sizes[:15], results, strict=False):
        for got, want in zip(result, session_of(source).run(None, feeds_of(n)), strict=True):
            np.testing.assert_array_equal(got, want)


def test_opencl_binds_new_sizes_too():
    source, feeds_of = built(decoder)
    session = session_of(source, device="opencl")
    for n in (9, 34):
        assert_close(session.run(None, feeds_of(n))[0], run_in_onnxruntime(source, feeds_of(n))[0])
    assert session._session.lowerings() == 1


def test_a_size_that_does_not_fit_is_refused_after_others_that_did():
    source, feeds_of = built(decoder)
    session = session_of(source)
    session.run(None, feeds_of(5))
    with pytest.raises(burnish.Error, match="index 300 is out of range"):
        session.run(None, feeds_of(300))
    assert_close(session.run(None, feeds_of(299))[0], run_in_onnxruntime(source, feeds_of(299))[0])


def test_results_keep_their_numbers_while_the_memory_of_others_is_used_again():
    session = session_of(model([node("Neg", "x")], {"x": normal(200, 200)}))
    kept = {}
    for number in range(12):
        (result,) = session.run(None, {"x": np.full((200, 200), number, np.float32)})
        if number % 3 == 0:
            kept[number] = result
    del session
    assert all((result == -number).all() for number, result in kept.items())
