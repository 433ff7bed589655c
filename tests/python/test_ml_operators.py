"""The operators of ai.onnx.ml but for trees, and the strings and maps at a model's ends."""

import pickle
import re

import numpy as np
import pytest
from onnx import TensorProto, defs, helper, numpy_helper

import burnish
from burnish.ort.capi import onnxruntime_pybind11_state as state
from ml_models import ML, apply, assert_alike, assert_as_onnxruntime, assert_node, ml_model, ml_node, session_of

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(9, 3)).astype(np.float32)
WHOLE = np.int64([[1, 0, -4], [2, 7, 0]])
WORDS = np.array([["b", "", "é"], ["other", "a", "b"]], object)
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
KERNELS = [("LINEAR", 0.0), ("POLY", 2.0), ("POLY", 3.0), ("POLY", 4.0), ("RBF", 0.0), ("SIGMOID", 0.0)]


def reals(count):
    return np.random.default_rng(count).normal(size=count).tolist()


def map_of(key, value):
    return helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, []))


def refusal(source):
    with pytest.raises(burnish.ModelError) as caught:
        burnish.InferenceSession(source)
    return str(caught.value)


@pytest.mark.parametrize("opset", range(1, 6))
def test_exactly_the_attributes_of_other_versions_are_refused(opset):
    schemas = [schema for schema in defs.get_all_schemas_with_history() if schema.domain == ML]
    nodes, want = [], set()
    for name in {schema.name for schema in schemas}:
        versions = sorted((one for one in schemas if one.name == name), key=lambda one: one.since_version)
        current = [versions[0], *(one for one in versions if one.since_version <= opset)][-1]
        given = {attribute for one in versions for attribute in one.attributes} | {"mystery"}
        nodes.append(ml_node(name, outputs=name, **dict.fromkeys(given, 1)))
        want |= {(attribute, name) for attribute in given - set(current.attributes)}
    message = refusal(ml_model(nodes, {"x": X}, opset))
    assert set(re.findall(r"attribute (\w+), which (\w+) does not have", message)) == want


@pytest.mark.parametrize(
    ("op_type", "x", "attributes"),
    [
        *(("Scaler", x, {"offset": reals(3), "scale": [2, 0.5, -3.0]}) for x in (X, X[0], X.astype(float), WHOLE)),
        ("Scaler", X, {"offset": [1.0], "scale": [2.0]}),
        *(("Normalizer", x, {"norm": norm}) for norm in ("MAX", "L1", "L2") for x in (X, X[0], WHOLE * [[1], [0]])),
        ("Imputer", np.where(X > 0, np.nan, X), {"imputed_value_floats": reals(3), "replaced_value_float": np.nan}),
        ("Imputer", np.float32(WHOLE), {"imputed_value_floats": [5.0], "replaced_value_float": 7.0}),
        ("Imputer", WHOLE, {"imputed_value_int64s": [8, 9, 2**60 + 1], "replaced_value_int64": 0}),
        ("Binarizer", X, {"threshold": float(X[0, 0])}),
        *(("OneHotEncoder", x, {"cats_int64s": [2, 0, 1, 2]}) for x in (WHOLE, X * 2, WHOLE[0])),
        ("OneHotEncoder", WORDS, {"cats_strings": ["é", "b", ""]}),
        *(("CategoryMapper", x, {"cats_strings": ["b", "é", "z"], "cats_int64s": [7, 0, 7]}) for x in (WORDS, WHOLE)),
        ("LabelEncoder", WORDS, {"keys_strings": ["b", "a", "b"], "values_floats": [1.5, 2, 3]}),
        ("LabelEncoder", WORDS, {"keys_strings": ["b", ""], "values_strings": ["", "c"], "default_string": "d"}),
        ("LabelEncoder", WHOLE, {"keys_int64s": [-4, 0], "values_strings": ["x", "y"]}),
        ("LabelEncoder", WHOLE, {"keys_int64s": [-4, 0], "values_int64s": [2**60 + 1, 1], "default_int64": 5}),
        ("LabelEncoder", np.float32([0, -0.0, 0.5, 1]), {"keys_floats": [0, 0.5], "values_int64s": [3, 4]}),
        *(("FeatureVectorizer", x, {"inputdimensions": [width]}) for x in (X, WHOLE[0]) for width in (2, 3, 5)),
    ],
)
def test_as_onnxruntime(op_type, x, attributes):
    assert_node(op_type, x, **attributes)


def test_the_first_and_the_last_label_encoder():
    for x in (WORDS, WHOLE):
        assert_node("LabelEncoder", x, opset=1, classes_strings=["a", "b"], default_int64=-3, default_string="none")
    keys, values = numpy_helper.from_array(np.float64([np.nan, 0.1])), numpy_helper.from_array(np.array(["x", "y"]))
    default = numpy_helper.from_array(np.array(["z"]))
    x = np.float64([0.1, np.float32(0.1), -np.nan])
    assert_node("LabelEncoder", x, opset=4, keys_tensor=keys, values_tensor=values, default_tensor=default)


def test_features_are_picked_and_joined():
    for x in (X, X[0], X[None], WORDS):
        feeds = {"x": x, "i": np.int64([[2], [0]])}
        assert_as_onnxruntime(ml_model([ml_node("ArrayFeatureExtractor", "x i")], feeds), feeds)
    for index in (3, -1):
        with pytest.raises(state.InvalidArgument, match=f"index {index} is out of range"):
            session_of(ml_model([ml_node("ArrayFeatureExtractor", "x i")], feeds)).run(None, feeds | {"i": [[index]]})
    feeds = {"a": X, "b": X[:, :2, None].copy()}
    assert_as_onnxruntime(ml_model([ml_node("FeatureVectorizer", "a b", inputdimensions=[4, 1])], feeds), feeds)


def test_an_unknown_category_may_fail_the_run():
    assert_node("OneHotEncoder", WORDS[:, 2], cats_strings=["é", "b"], zeros=0)
    with pytest.raises(state.Fail, match='OneHotEncoder node "y": it has met a category that it does not know'):
        apply("OneHotEncoder", WORDS, cats_strings=["é", "b"], zeros=0)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("scores", [1, 2, 4])
def test_linear_models(scores, transform):
    weights = {"coefficients": reals(3 * scores), "intercepts": reals(scores), "post_transform": transform}
    assert_node("LinearRegressor", X, targets=scores, **weights)
    assert_node("LinearClassifier", X, "label scores", classlabels_strings=list("dcba")[: max(scores, 2)], **weights)
    assert_node("LinearClassifier", WHOLE, "label scores", classlabels_ints=[9, 4, 7, 1][: max(scores, 2)], **weights)


@pytest.mark.parametrize(("kernel", "degree"), KERNELS)
@pytest.mark.parametrize("counts", [[2, 3], [3, 0, 1, 2]])
def test_support_vector_machines(kernel, degree, counts):
    classes, vectors = len(counts), sum(counts)
    pairs = classes * (classes - 1) // 2
    common = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, degree], "support_vectors": reals(3 * vectors)}
    for one_class in (0, 1):
        own = {"n_supports": vectors, "coefficients": reals(vectors), "rho": [0.1], "one_class": one_class}
        assert_node("SVMRegressor", X, **common, **own)
    common |= {"vectors_per_class": counts, "coefficients": reals(vectors * (classes - 1)), "rho": reals(pairs)}
    for transform in TRANSFORMS[:3]:
        own = {"classlabels_ints": [5, 7, 1, 3][:classes], "post_transform": transform}
        assert_node("SVMClassifier", X, "label scores", **common, **own)
    own = {"classlabels_strings": list("abcd")[:classes], "prob_a": [-1.5] * pairs, "prob_b": reals(pairs)}
    assert_node("SVMClassifier", X, "label scores", **common, **own)


@pytest.mark.parametrize("classes", [2, 3])
def test_machines_without_support_vectors(classes):
    common = {"kernel_params": [0.0, 0, 0], "rho": [0.1]}
    assert_node("SVMRegressor", X, coefficients=reals(3), **common)
    labels = list(range(classes))
    assert_node("SVMClassifier", X, "label scores", coefficients=reals(3 * classes), classlabels_ints=labels, **common)


def test_many_rows_against_many_vectors():
    kernel = {"kernel_type": "RBF", "kernel_params": [0.3, 0, 0], "support_vectors": reals(3 * 37)}
    x = np.float32(reals(3 * 139)).reshape(-1, 3)
    assert_node("SVMRegressor", x, n_supports=37, coefficients=reals(37), rho=[0.0], **kernel)


def test_distances_keep_their_digits_far_from_the_origin():
    vectors = np.float32([[5000, -7000, 9000], [-4000, 100, 3000]])
    kernel = {"kernel_type": "RBF", "kernel_params": [0.3, 0, 0], "support_vectors": vectors.ravel().tolist()}
    assert_node("SVMRegressor", X + vectors[0], n_supports=2, coefficients=[1.0, 1], rho=[0.0], **kernel)


@pytest.mark.parametrize("keys", [{"classlabels_strings": list("béa")}, {"classlabels_int64s": [10, -2, 10]}])
def test_zip_map(keys):
    source = ml_model([ml_node("ZipMap", **keys)], {"x": X})
    assert_as_onnxruntime(source, {"x": X}, {"x": np.maximum(X[:4], 0)}, {"x": X[:0]})
    assert_node("ZipMap", X[0], **keys)


@pytest.mark.parametrize(
    ("node", "key", "value", "feed"),
    [
        (ml_node("DictVectorizer", string_vocabulary=list("cab")), "STRING", "FLOAT", {"b": 1.5, "z": 2, "c": -1}),
        (ml_node("DictVectorizer", int64_vocabulary=[5, -1]), "INT64", "FLOAT", {-1: 0.5, 3: 2.0}),
        (ml_node("CastMap"), "INT64", "FLOAT", {7: 0.5, 3: 2.0}),
        (ml_node("CastMap", map_form="SPARSE", max_map=5, cast_to="TO_INT64"), "INT64", "FLOAT", {3: 2.5, 0: 1.0}),
    ],
)
def test_a_map_as_an_input(node, key, value, feed):
    source = ml_model([node], {"x": map_of(getattr(TensorProto, key), getattr(TensorProto, value))})
    assert_as_onnxruntime(source, {"x": feed})
    for wrong in (X, {1.5: 1}):
        with pytest.raises(state.InvalidArgument, match="pass one dictionary"):
            session_of(source).run(None, {"x": wrong})


def test_the_integers_of_a_map_are_not_rounded():
    source = ml_model(
        [ml_node("DictVectorizer", string_vocabulary=["c", "a"])], {"x": map_of(TensorProto.STRING, TensorProto.INT64)}
    )
    assert session_of(source).run(None, {"x": {"a": 2**60 + 1}})[0].tolist() == [[0, 2**60 + 1]]


def test_strings_are_moved_compared_and_passed_on():
    nodes = [
        helper.make_node("Constant", [], ["gap"], value_string=""),
        helper.make_node("Equal", ["x", "gap"], ["is_gap"]),
        helper.make_node("Where", ["is_gap", "fill", "x"], ["filled"]),
        helper.make_node("Transpose", ["filled"], ["turned"]),
        helper.make_node("Cast", ["turned"], ["same"], to=TensorProto.STRING),
        helper.make_node("Concat", ["same", "turned"], ["y"], axis=0),
    ]
    source = ml_model(nodes, {"x": WORDS}, stored=[numpy_helper.from_array(np.array(["p", "q", "r"]), "fill")])
    feeds = [WORDS, WORDS.astype(str), WORDS.tolist(), np.array([[None, 1.5, ""]], object), WORDS[:0]]
    assert_as_onnxruntime(source, *({"x": feed} for feed in feeds))
    with pytest.raises(state.InvalidArgument, match="takes tensor.string."):
        session_of(source).run(None, {"x": WHOLE})
    with pytest.raises(burnish.Error, match="the model takes strings"):
        burnish.InferenceSession(source).run(None, {"x": WHOLE})


def test_the_own_session_has_strings_and_maps_too():
    nodes = [ml_node("OneHotEncoder", cats_strings=["a", "b"]), ml_node("ZipMap", "y", "z", classlabels_int64s=[4, 2])]
    nodes.append(helper.make_node("Identity", ["z"], ["maps"]))
    source = ml_model(nodes, {"x": WORDS[0]}, outputs=["maps", "x"])
    session = pickle.loads(pickle.dumps(burnish.InferenceSession(source)))
    assert [one.type for one in session.get_outputs()] == ["seq(map(int64,tensor(float)))", "tensor(string)"]
    want = [np.array(["b", "c"], object), [{2: 1.0, 4: 0.0}, {2: 0.0, 4: 0.0}]]
    assert_alike(session.run(["x", "maps"], {"x": ["b", b"c"]}), want)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("Cast", "words", {"to": TensorProto.INT64}),
        ("Cast", "numbers", {"to": TensorProto.STRING}),
        ("Add", "words words", {}),
        ("Equal", "words numbers", {}),
        ("Gather", "numbers words", {}),
        ("Unique", "words", {}),
        ("Scaler", "words", {"domain": ML}),
    ],
)
def test_nothing_computes_on_the_codes_of_strings(op_type, inputs, attributes):
    source = ml_model(
        [helper.make_node(op_type, inputs.split(), ["y"], **attributes)], {"words": WORDS, "numbers": WHOLE}
    )
    with pytest.raises(state.NotImplemented, match=f"strings in operator {op_type}"):
        session_of(source)


def test_maps_are_only_at_the_ends():
    nodes = [ml_node("ZipMap", classlabels_int64s=[0, 1, 2]), helper.make_node("Relu", ["y"], ["z"])]
    assert 'an output of a ZipMap: Relu node "z"' in refusal(ml_model(nodes, {"x": X}))
    vectorizer = ml_node("DictVectorizer", int64_vocabulary=[1])
    assert "a map that is neither" in refusal(ml_model([vectorizer], {"x": X}))
    assert 'input "x"' in refusal(ml_model([vectorizer], {"x": map_of(TensorProto.INT64, TensorProto.STRING)}))


SVM = {"classlabels_ints": [0, 1], "coefficients": [1.0, 1], "support_vectors": reals(6), "vectors_per_class": [1, 1]}


@pytest.mark.parametrize(
    ("op_type", "attributes", "cause"),
    [
        ("LinearRegressor", {"coefficients": reals(5), "targets": 2}, "do not make 2 rows"),
        ("LinearRegressor", {"coefficients": reals(2)}, "it takes 2 features"),
        ("LinearRegressor", {"coefficients": reals(3), "post_transform": "LOG"}, 'cannot be "LOG"'),
        ("LinearClassifier", {"coefficients": reals(3)}, "it needs class labels"),
        ("SVMClassifier", SVM, "rho needs a value for each pair"),
        ("SVMClassifier", SVM | {"rho": [0.0], "vectors_per_class": [3, -1]}, "a class cannot have 3 vectors"),
        ("SVMClassifier", SVM | {"rho": [0.0], "prob_a": [1.0]}, "prob_a and prob_b"),
        ("SVMClassifier", SVM | {"rho": [0.0], "kernel_params": [1.0]}, "needs 3 values"),
        ("SVMRegressor", {"coefficients": [1.0], "rho": [0.0], "n_supports": 2}, "for each support vector"),
        ("Scaler", {"scale": [1.0, 2]}, "one for each feature"),
        ("Imputer", {"imputed_value_int64s": [1]}, "imputed_value_floats needs one value"),
        ("LabelEncoder", {"keys_floats": [1.0], "values_int64s": [1, 2]}, "a value for each key"),
        ("LabelEncoder", {"keys_int64s": [1], "values_int64s": [1]}, "the type of its keys"),
        ("OneHotEncoder", {"cats_strings": ["a"]}, "its categories are string"),
        ("FeatureVectorizer", {"inputdimensions": [-1]}, "cannot have -1 features"),
        ("ZipMap", {"classlabels_int64s": [1]}, "it has 1 keys"),
    ],
)
def test_attributes_that_do_not_fit_are_refused(op_type, attributes, cause):
    with pytest.raises(burnish.Error, match=cause):
        apply(op_type, X, **attributes)
