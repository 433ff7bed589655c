"""Tree ensembles, against ONNX Runtime and against a plain walk down each tree."""

import itertools
import operator

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

import burnish
from ml_models import apply, assert_alike, assert_as_onnxruntime, assert_node, ml_model, ml_node, session_of

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
# Few values, so that inputs often equal thresholds.
NUMBERS = np.float32([-np.inf, -2, -1e-40, -0.0, 0, 1e-40, 0.5, 1, np.nextafter(np.float32(1), 2), 3, np.inf])
FEATURES = 4
X = np.float32([[0], [1]])
STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.5, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}


def weighted(prefix, nodes, ids, weights, trees=None):
    lists = {"treeids": trees or [0] * len(nodes), "nodeids": nodes, "ids": ids, "weights": weights}
    return {f"{prefix}_{name}": list(values) for name, values in lists.items()}


REGRESSOR = STUMP | weighted("target", [1, 2], [0, 0], [1.0, 2.0]) | {"n_targets": 1}


def random_rows(random, count, dtype=np.float32):
    return random.choice([*NUMBERS, np.nan], (count, FEATURES)).astype(dtype)


def random_forest(random, prefix, targets, each_leaf):
    """Trees of uneven depth, with any numbers for themselves and their nodes."""
    nodes, weights = [], []

    def grow(tree, numbers, depth):
        number, place = next(numbers), len(nodes)
        nodes.append((tree, number, 0, 0.0, "LEAF", 0, 0, 0))
        if random.random() < 0.15 * depth + 0.05:
            chosen = random.choice(targets, each_leaf, replace=False)
            weights.extend((number, int(target), random.normal(), tree) for target in chosen)
        else:
            test = int(random.integers(FEATURES)), float(random.choice(NUMBERS)), str(random.choice(MODES))
            children = grow(tree, numbers, depth + 1), grow(tree, numbers, depth + 1)
            nodes[place] = (tree, number, *test, *children, int(random.integers(2)))
        return number

    for tree in random.permutation(50)[: random.integers(1, 20)].tolist():
        # ONNX Runtime needs the numbers of a tree's nodes to be below the count of all nodes.
        numbers = random.permutation(len(nodes)).tolist() if random.random() < 0.5 else []
        grow(tree, itertools.chain(numbers, itertools.count(len(numbers))), 0)
    names = "treeids nodeids featureids values modes truenodeids falsenodeids missing_value_tracks_true".split()
    lists = {f"nodes_{name}": list(values) for name, values in zip(names, zip(*nodes, strict=True), strict=True)}
    return lists | weighted(prefix, *zip(*weights, strict=True))


@pytest.mark.parametrize("seed", range(24))
def test_random_regressors(seed):
    random = np.random.default_rng(seed)
    targets = [1, 2, 9][seed % 3]
    each_leaf = random.choice([1, min(2, targets), targets])
    trees = random_forest(random, "target", targets, each_leaf)
    settings = {
        "aggregate_function": ["SUM", "AVERAGE", "MIN", "MAX"][seed % 4],
        "post_transform": str(random.choice(TRANSFORMS[:3])),
        # ONNX Runtime drops the base value of a target that gets no weight.
        "base_values": random.normal(size=targets).tolist() if each_leaf == targets else None,
    }
    node = ml_node("TreeEnsembleRegressor", n_targets=targets, **trees, **settings)
    batches = [{"x": random_rows(random, count)} for count in (1, 7, 8, 139)]
    assert_as_onnxruntime(ml_model([node], batches[0]), *batches)


@pytest.mark.parametrize("seed", range(8))
def test_random_classifiers(seed):
    random = np.random.default_rng(seed)
    labels = {"classlabels_strings": list("éacbd")} if seed % 2 else {"classlabels_int64s": [7, -1, 2**60, 0, 3]}
    trees = random_forest(random, "class", 5, [1, 5][seed // 4])
    trees["base_values"] = random.normal(size=5).tolist()
    x = random_rows(random, 50, [np.float32, np.float64][seed % 3 == 0])
    assert_node("TreeEnsembleClassifier", x, "label scores", post_transform=TRANSFORMS[seed % 4], **trees, **labels)


def test_a_row_scores_the_same_in_any_batch_and_on_any_threads():
    random = np.random.default_rng(0)
    x = random_rows(random, 3001)
    node = ml_node("TreeEnsembleRegressor", n_targets=3, **random_forest(random, "target", 3, 2))
    one, two = (session_of(ml_model([node], {"x": x}), threads=threads) for threads in (1, 2))
    (whole,) = one.run(None, {"x": x})
    for count in (3001, 9, 1, 0):
        np.testing.assert_array_equal(two.run(None, {"x": x[:count]})[0], whole[:count])
    np.testing.assert_array_equal(apply("TreeEnsembleRegressor", np.float32([1]), **REGRESSOR)[0], [[2]])


@pytest.mark.parametrize("transform", TRANSFORMS[:3])
@pytest.mark.parametrize("base_values", [None, [0.1], [0.1, 0.15]])
@pytest.mark.parametrize("weights", [[0.2, 0.7], [-0.2, 0.3]])
def test_two_classes_with_weights_for_one(weights, base_values, transform):
    common = STUMP | {"classlabels_int64s": [5, 7], "post_transform": transform, "base_values": base_values}
    assert_node("TreeEnsembleClassifier", X, "label scores", **common, **weighted("class", [1, 2], [0, 0], weights))
    if len(base_values or []) < 2:
        assert_node("TreeEnsembleClassifier", X, "label scores", **common, **weighted("class", [1, 2], [1, 1], weights))


@pytest.mark.parametrize("base_values", [None, [0.1]])
def test_two_classes_with_weights_for_both(base_values):
    trees = STUMP | weighted("class", [1, 1, 2, 2], [0, 1, 0, 1], [0.2, -0.2, -0.3, 0.3])
    options = {"classlabels_strings": ["no", "yes"], "post_transform": "LOGISTIC", "base_values": base_values}
    assert_node("TreeEnsembleClassifier", X, "label scores", **trees, **options)


def test_each_of_two_classes_has_its_own_weights_and_base_value():
    """CatBoost writes a bias so. ONNX Runtime gives the second class the first's weights, and so the other label."""
    trees = STUMP | weighted("class", [1, 1, 2, 2], [0, 1, 0, 1], [2.0, -2.0, -3.0, 3.0])
    options = {"classlabels_int64s": [5, 7], "base_values": [-0.5, 0.5]}
    label, scores = apply("TreeEnsembleClassifier", X, "label scores", **trees, **options)
    assert (label.tolist(), scores.tolist()) == ([5, 7], [[1.5, -1.5], [-3.5, 3.5]])


def test_the_label_of_two_scores_is_that_of_the_greater():
    """ONNX Runtime gives 1 for both rows, which is not even a class."""
    trees = STUMP | weighted("class", [1, 1, 2, 2], [0, 1, 0, 1], [0.8, 0.2, 0.3, 0.7])
    assert apply("TreeEnsembleClassifier", X, "label scores", **trees, classlabels_int64s=[5, 7])[0].tolist() == [5, 7]


def test_a_target_without_weights_has_its_base_value():
    trees = REGRESSOR | {"n_targets": 2, "target_ids": [0, 1], "base_values": [10.0, 20.0], "aggregate_function": "MAX"}
    assert apply("TreeEnsembleRegressor", X, **trees)[0].tolist() == [[11, 20], [10, 22]]


def test_probit_and_integer_inputs():
    trees = REGRESSOR | {"target_weights": [0.2, 0.97]}
    assert_node("TreeEnsembleRegressor", X, **trees, post_transform="PROBIT")
    trees = STUMP | weighted("class", [1, 2], [0, 0], [0.2, 0.7]) | {"classlabels_int64s": [0, 1]}
    for dtype in (np.int32, np.int64):
        assert_node("TreeEnsembleClassifier", X.astype(dtype), "label scores", **trees)


def test_thresholds_of_float64_are_not_rounded():
    trees = {name: values for name, values in REGRESSOR.items() if name not in ("nodes_values", "target_weights")}
    doubles = {"nodes_values": [0.1, 0, 0], "target_weights": [1, 2], "base_values": [10]}
    trees |= {f"{name}_as_tensor": numpy_helper.from_array(np.float64(values)) for name, values in doubles.items()}
    x = np.float64([[0.1], [np.nextafter(0.1, 1)]])
    assert_node("TreeEnsembleRegressor", x, **trees)
    assert apply("TreeEnsembleRegressor", x, **trees)[0].tolist() == [[11], [12]]
    assert apply("TreeEnsembleRegressor", np.float32([[0.1]]), **trees)[0].tolist() == [[12]]


def test_two_forests_on_one_input_stay_apart():
    nodes = [
        ml_node("TreeEnsembleRegressor", outputs="y", **REGRESSOR),
        ml_node("TreeEnsembleRegressor", outputs="z", **REGRESSOR | {"target_weights": [3.0, 4.0]}),
    ]
    assert_as_onnxruntime(ml_model(nodes, {"x": X}, outputs=["y", "z"]), {"x": X})


def linked_attributes(branches, leaves, roots, dtype):
    """A branch is (mode, feature, threshold or members, missing, if true, if false), and leaf i is the link ~i."""
    modes, features, tests, missing, *sides = zip(*branches, strict=True)
    members = [value for mode, test in zip(modes, tests, strict=True) if mode == 6 for value in [*test, np.nan]]
    attributes = {
        "nodes_modes": numpy_helper.from_array(np.uint8(modes)),
        "nodes_featureids": features,
        "nodes_splits": numpy_helper.from_array(np.array([test[0] for test in tests], dtype)),
        "nodes_missing_value_tracks_true": missing,
        "membership_values": numpy_helper.from_array(np.array(members, dtype)) if members else None,
        "leaf_targetids": [target for target, _ in leaves],
        "leaf_weights": numpy_helper.from_array(np.array([weight for _, weight in leaves], dtype)),
        "tree_roots": roots,
    }
    for name, links in zip(("true", "false"), sides, strict=True):
        attributes[f"nodes_{name}leafs"] = [int(link < 0) for link in links]
        attributes[f"nodes_{name}nodeids"] = [max(link, ~link) for link in links]
    return attributes


def leaf_of(branches, link, row):
    tests = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
    while link >= 0:
        mode, feature, test, missing, if_true, if_false = branches[link]
        passes = row[feature] in test if mode == 6 else tests[mode](row[feature], test[0])
        link = if_true if passes or (missing and np.isnan(row[feature])) else if_false
    return ~link


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(0, 3), st.sampled_from([np.float32, np.float64]))
def test_linked_trees_with_sets_and_shared_subtrees(seed, count, aggregate, dtype):
    random = np.random.default_rng(seed)
    leaves = [(int(random.integers(3)), int(random.integers(-9, 9)) / 4) for _ in range(12)]
    branches = []
    for index in range(count):
        test = random.choice(NUMBERS, random.integers(1, 8)).tolist()
        choices = [int(random.integers(limit)) for limit in (7, FEATURES, 2)]
        branches.append((*choices[:2], test, choices[2], *random.integers(-len(leaves), index, 2).tolist()))
    roots, x = random.integers(count, size=11).tolist(), random_rows(random, 19, dtype)
    want = np.zeros((len(x), 3), dtype)
    for row, scores in zip(x, want, strict=True):
        reached = [leaves[leaf_of(branches, root, row)] for root in roots]
        for target in range(3):
            weights = [weight for own, weight in reached if own == target] or [0]
            scores[target] = [sum(weights) / len(roots), sum(weights), min(weights), max(weights)][aggregate]
    attributes = linked_attributes(branches, leaves, roots, dtype)
    assert_alike(apply("TreeEnsemble", x, opset=5, n_targets=3, aggregate_function=aggregate, **attributes), [want])


@pytest.mark.parametrize("transform", range(5))
def test_the_transforms_of_linked_trees(transform):
    branches = [(0, 0, [0.5], 0, ~0, ~1), (6, 0, [1, 7], 0, ~2, ~3)]
    attributes = linked_attributes(branches, [(0, 0.2), (0, 0.9), (1, 0.3), (1, 0.6)], [0, 1], np.float32)
    got = apply("TreeEnsemble", X, opset=5, n_targets=2, post_transform=transform, **attributes)
    # By its name, since ONNX Runtime's TreeEnsemble mixes up the numbers of SOFTMAX and LOGISTIC.
    same = STUMP | weighted("target", [1, 1, 2, 2], [0, 1, 0, 1], [0.2, 0.6, 0.9, 0.3])
    node = ml_node("TreeEnsembleRegressor", n_targets=2, post_transform=[*TRANSFORMS, "PROBIT"][transform], **same)
    assert_alike(got, session_of(ml_model([node], {"x": X}), onnxruntime).run(None, {"x": X}))


def test_a_tree_may_be_as_deep_as_it_is_large():
    depth = 100_000
    branches = [(0, 0, [level], 0, ~level, level + 1 if level + 1 < depth else ~depth) for level in range(depth)]
    attributes = linked_attributes(branches, [(0, leaf) for leaf in range(depth + 1)], [0], np.float32)
    x = np.float32([[0], [77_777], [1e9]])
    assert apply("TreeEnsemble", x, opset=5, n_targets=1, **attributes)[0].tolist() == [[0], [77_777], [depth]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "a tree has a cycle"),
        ({"nodes_modes": ["BRANCH_LEQ", "LEAF", "BRANCH_LT"], "nodes_truenodeids": [1, 0, 1]}, "a tree has a cycle"),
        ({"nodes_falsenodeids": [3, 0, 0]}, "tree 0 has no node 3"),
        ({"nodes_falsenodeids": [-1, 0, 0]}, "tree 0 has no node -1"),
        ({"nodes_nodeids": [0, 1, 1]}, "tree 0 has node 1 twice"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1 does not exist"),
        ({"nodes_featureids": [2**32, 0, 0]}, "feature 4294967296 does not exist"),
        ({"nodes_values": [0.5]}, "nodes_values has 1 values, where 3 are needed"),
        ({"nodes_missing_value_tracks_true": [1]}, "has 1 values, where 3 are needed"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, 'the mode "BRANCH"'),
        ({"target_ids": [0, 1]}, "target 1 does not exist"),
        ({"target_treeids": [0, 4]}, "tree 4 has no node 2"),
        ({"target_nodeids": [1]}, "target_nodeids has 1 values"),
        ({"base_values": [1.0, 2.0]}, "a base value for each target"),
        ({"n_targets": 0}, "n_targets cannot be 0"),
    ],
)
def test_damaged_trees_are_refused_at_load(change, cause):
    with pytest.raises(burnish.ModelError, match=cause):
        burnish.InferenceSession(ml_model([ml_node("TreeEnsembleRegressor", **REGRESSOR | change)], {"x": X}))


@pytest.mark.parametrize(
    ("branch", "change", "cause"),
    [
        ((0, 0, [0], 0, 0, ~0), {}, "a tree has a cycle"),
        ((0, 0, [0], 0, 1, ~0), {}, "node 1 does not exist"),
        ((0, 0, [0], 0, ~1, ~0), {}, "leaf 1 does not exist"),
        ((7, 0, [0], 0, ~0, ~0), {}, "mode 7 does not exist"),
        ((0, 0, [0], 0, ~0, ~0), {"tree_roots": [-1]}, "node -1 does not exist"),
        ((6, 0, [0], 0, ~0, ~0), {"membership_values": None}, "has 0 sets, where 1 are needed"),
    ],
)
def test_damaged_linked_trees_are_refused_at_load(branch, change, cause):
    node = ml_node("TreeEnsemble", n_targets=1, **linked_attributes([branch], [(0, 1)], [0], np.float32) | change)
    with pytest.raises(burnish.ModelError, match=cause):
        burnish.InferenceSession(ml_model([node], {"x": X}, 5))


def test_too_few_features_are_refused():
    with pytest.raises(burnish.Error, match="it takes at least 2 features"):
        apply("TreeEnsembleRegressor", X, **REGRESSOR | {"nodes_featureids": [1, 0, 0]})
