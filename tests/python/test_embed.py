"""Embedders. ONNX Runtime, SciPy and the losses' definitions are the judges."""

import html
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from scipy.special import logsumexp
from scipy.stats import spearmanr

import burnish
from toy_encoders import POSITIONS, encoder, scored_pairs, tokenizer, vectors, write_table
from toys import command, command_json, declare, model_of
from tuning import drawn, metadata, node, train

FAST = {"lr": 0.02, "optimizer": "adamw", "epochs": 4}
NEW = scored_pairs(90, seed=1)


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").write_bytes(encoder())
    Path("tokenizer.json").write_text(tokenizer())
    write_table("new.csv", NEW, ["sentence1", "sentence2", "score"])


def spearman(path, **pooling):
    firsts, seconds, scores = zip(*NEW, strict=True)
    return spearmanr((vectors(firsts, path, **pooling) * vectors(seconds, path, **pooling)).sum(1), scores)[0]


def evaluate(model, data, **options):
    return burnish.evaluate(model, data, quiet=True, **options)


@pytest.mark.parametrize("has_scores", [True, False])
def test_an_embedder_learns_and_keeps_its_outputs(has_scores):
    rows = scored_pairs() if has_scores else [row[:2] for row in scored_pairs(480) if row[2]]
    result = train("model.onnx", write_table("pairs.csv", rows), **FAST)
    assert result["task"] == metadata()["burnish.task"] == "embed"
    assert set(result["before"]) == ({"spearman"} if has_scores else {"mrr", "recall_at_1"})
    assert result["train_samples"] + result["validation"]["samples"] == len(rows)
    onnx.checker.check_model("out.onnx", full_check=True)
    assert onnx.load("out.onnx").graph.output == onnx.load("model.onnx").graph.output
    assert json.loads(metadata()["burnish.preprocess"]) == {"max_length": POSITIONS, "pooling": "mean"}
    assert spearman("out.onnx") > spearman("model.onnx") + 0.2
    assert evaluate("out.onnx", "new.csv")["metrics"]["spearman"] == pytest.approx(spearman("out.onnx"), abs=1e-3)


def test_retrieval_passes_over_a_texts_other_partners():
    rows = [row[:2] for row in NEW[:30]]
    rows += [(rows[0][0], rows[1][1]), (NEW[40][0], rows[2][1])]
    candidates = sorted({second for _, second in rows})
    cosines = vectors([first for first, _ in rows], "model.onnx") @ vectors(candidates, "model.onnx").T
    ranks = []
    for (first, second), row in zip(rows, cosines, strict=True):
        rivals = [cosine for cosine, text in zip(row, candidates, strict=True) if (first, text) not in rows]
        ranks.append(1 + sum(rival >= row[candidates.index(second)] for rival in rivals))
    scores = evaluate("model.onnx", write_table("pairs.csv", rows, ["question", "answer"]), report="page.html")
    want = {"mrr": np.mean(1 / np.array(ranks)), "recall_at_1": np.mean(np.equal(ranks, 1))}
    assert scores["metrics"] == pytest.approx(want)
    assert rows[np.argmax(ranks)][0] in html.unescape(Path("page.html").read_text())


@pytest.mark.parametrize("target", [np.float32([0.5, 3, 3, -1]), np.array([[1, 2], [3, 4], [1, 5], [6, 4]])])
def test_the_loss_and_its_gradient_follow_the_definition(target):
    def definition(weights):
        units = x @ weights / np.linalg.norm(x @ weights, axis=1, keepdims=True)
        logits = 20 * units[:4] @ units[4:].T
        own = logits.diagonal()
        if target.ndim == 1:
            return logsumexp([0, *(own[j] - own[i] for i, j in np.ndindex(4, 4) if target[i] > target[j])])
        allowed = [[i == j or not set(target[i]) & set(target[j]) for j in range(4)] for i in range(4)]
        return np.mean([logsumexp(logits, axis, b=allowed) - own for axis in (0, 1)])

    x, w = drawn(8, 5), drawn(5, 3, seed=1)
    model = model_of([node("MatMul", ["x", "w"], ["y"])], [declare("x", ["n", 5])], [declare("y", ["n", 3])], w=w)
    trainer = burnish.Trainer(model, loss="similarity")
    steps = 1e-6 * np.eye(w.size).reshape(-1, *w.shape)
    want = [(definition(w + step) - definition(w - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(trainer.gradients({"x": x}, target)["w"].ravel(), want, rtol=1e-3, atol=1e-3)
    assert trainer.step({"x": x}, target) == pytest.approx(definition(w.astype(np.float64)), rel=1e-4)


def test_vectors_in_every_form_and_the_pooling_that_a_model_comes_with():
    texts = [row[0] for row in NEW[:40]]
    want = vectors(texts, "model.onnx")
    np.testing.assert_allclose(burnish.InferenceSession("model.onnx").predict(texts), want, atol=1e-5)
    np.testing.assert_allclose(
        command_json("run", "model.onnx", "--text", texts[0])[0]["embedding"], want[0], atol=1e-5
    )
    assert f"{want[0, 0]:.4f}" in command("run", "model.onnx", "--text", texts[0]).stdout
    command("run", "model.onnx", "new.csv", "--input-column", "sentence1", "-o", "vectors.csv")
    written = np.loadtxt("vectors.csv", delimiter=",", skiprows=1, usecols=range(1, 17), encoding="utf-8-sig")
    np.testing.assert_allclose(written[:40], want, atol=1e-5)

    Path("1_Pooling").mkdir()
    Path("1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}')
    train("model.onnx", "new.csv", **FAST)
    Path("1_Pooling/config.json").unlink()
    assert json.loads(metadata()["burnish.preprocess"])["pooling"] == "cls"
    got = burnish.InferenceSession("out.onnx").predict(texts)
    np.testing.assert_allclose(got, vectors(texts, first_token=True), atol=1e-5)
    want = spearman("out.onnx", first_token=True)
    assert evaluate("out.onnx", "new.csv")["metrics"]["spearman"] == pytest.approx(want, abs=1e-3)


def test_the_split_keeps_linked_pairs_together():
    # Chains of three pairs, in which one pair's second text is the next one's first.
    texts = list(dict.fromkeys(row[0] for row in scored_pairs(200)))[:120]
    rows = [(texts[i], texts[i + 1]) for i in range(119) if i % 4 != 3]
    result = train("model.onnx", write_table("chains.csv", rows), epochs=1)
    assert result["validation"]["samples"] == 18
    assert not any("share a text" in line for line in result["advice"])
    # Where all pairs are linked, only the first texts can be kept apart, and the summary says so.
    rows = [(text, texts[-1 - i % 3], i % 2) for i, text in enumerate(texts[:30] * 2)]
    rows += [(text, texts[-1 - (i + 1) % 3], 1) for i, text in enumerate(texts[:30])]
    result = train("model.onnx", write_table("linked.csv", rows), epochs=1)
    assert result["validation"]["samples"] == 18
    assert any("18 of the validation's 18 pairs share a text" in line for line in result["advice"])


def test_a_run_resumes_to_the_same_file_and_a_classifier_can_follow():
    train("model.onnx", "new.csv", "whole.onnx", **FAST)
    train("model.onnx", "new.csv", checkpoint="run.onnx", callback=lambda _: False, **FAST)
    train("model.onnx", "new.csv", checkpoint="run.onnx", resume=True)
    assert Path("out.onnx").read_bytes() == Path("whole.onnx").read_bytes()
    rows = [(row[0], "ab"[i % 2] + "x") for i, row in enumerate(scored_pairs(40, seed=2))]
    assert train("whole.onnx", write_table("classes.csv", rows, ["text", "label"]), epochs=1)["task"] == "classify"
    assert json.loads(metadata()["burnish.preprocess"]) == {"max_length": POSITIONS}


@pytest.mark.parametrize(
    "header, beside, task",
    [
        (["question", "answer", "category"], lambda i: f"topic {i % 3}", "embed"),
        (["text_a", "text_b", "is_duplicate"], lambda i: i % 2, "embed"),
        (["text_a", "text_b", "score"], lambda i: i % 5, "embed"),
        (None, lambda i: i % 7 / 2, "embed"),
        (["premise", "hypothesis", "label"], lambda i: i % 3, "classify"),
        (["sentence1", "sentence2", "gold_label"], lambda i: ("follows", "neutral")[i % 2], "classify"),
        (["title", "body", "spam"], lambda i: i % 2, "classify"),
    ],
)
def test_what_stands_beside_two_texts_tells_the_task(header, beside, task):
    rows = [(*row[:2], beside(i)) for i, row in enumerate(NEW[:30])]
    assert train("model.onnx", write_table("pairs.csv", rows, header), epochs=1)["task"] == task


def test_class_weights_are_refused():
    with pytest.raises(burnish.Error, match="class_weights apply to cross_entropy and bce only"):
        train("model.onnx", "new.csv", class_weights=[1, 2])


@pytest.mark.parametrize(("verb", "flag"), [("train", "--output"), ("quantize", "--output"), ("eval", "--report")])
def test_the_given_tokenizer_is_never_written_over(verb, flag):
    words = (verb, "model.onnx", "new.csv", "--tokenizer", "tokenizer.json", flag, "tokenizer.json")
    assert f"--tokenizer and {flag} are both" in command(*words, status=1).stderr
