"""Classes and numbers from texts in a table. ONNX Runtime and `tokenizers` judge the written files."""

import csv
import html
import json
import re
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic
from scipy.special import softmax

import burnish
from test_mpi import mpirun
from toy_encoders import (
    POSITIONS,
    TABLE,
    TOPICS,
    WORDS,
    encoder,
    run_alone,
    scored_pairs,
    tickets,
    tokenizer,
    write_table,
)
from toys import COMMAND, command, command_json
from tuning import metadata, stored, train

NEW = tickets(15, seed=1)


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").write_bytes(encoder())
    Path("tokenizer.json").write_text(tokenizer())
    write_table("tickets.csv", tickets(), ["text", "topic"])
    write_table("new.csv", NEW, ["text", "topic"])


def accuracy(rows=NEW):
    labels = json.loads(metadata()["burnish.labels"])
    scores = run_alone([row[0] if len(row) == 2 else row[:2] for row in rows])
    return np.mean([labels[one.argmax()] == str(row[-1]) for one, row in zip(scores, rows, strict=True)])


def output_names():
    return [value.name for value in onnx.load("out.onnx").graph.output]


def test_a_bare_encoder_gains_a_head_and_carries_its_tokenizer():
    result = train("model.onnx", "tickets.csv", lr=0.01, optimizer="adamw")
    onnx.checker.check_model("out.onnx", full_check=True)
    assert (result["task"], result["labels"]) == ("classify", list(TOPICS))
    assert output_names() == ["last_hidden_state", "logits"]
    assert json.loads(metadata()["burnish.preprocess"]) == {"max_length": POSITIONS}
    assert metadata()["burnish.tokenizer"] == tokenizer()
    assert not any(name.startswith("burnish.") for name in stored())
    Path("tokenizer.json").unlink()
    assert burnish.evaluate("out.onnx", "new.csv", quiet=True)["accuracy"] == accuracy() > 0.95


def test_answers_keep_their_order_and_do_not_depend_on_padding():
    train("model.onnx", "tickets.csv", epochs=1)
    texts = [text for text, _ in NEW]
    chances = softmax(run_alone(texts), 1)
    want = [list(TOPICS)[row.argmax()] for row in chances]
    session = burnish.InferenceSession("out.onnx")
    answers = session.predict(iter(texts))
    assert [answer[0].label for answer in answers] == want
    np.testing.assert_allclose([answer[0].probability for answer in answers], chances.max(1), atol=1e-5)
    assert len(session.predict(texts[0], top=3)[0]) == 3
    assert command_json("run", "out.onnx", "--text", texts[0])[0]["predictions"][0]["label"] == want[0]

    write_table("asked.csv", [(texts[0], 1), ("", 2), *((text, 3) for text in texts[1:])], ["text", "day"])
    assert "row 3" in command("run", "out.onnx", "asked.csv", "-o", "answers.csv").stderr
    with Path("answers.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["input"], row["label"]) for row in csv.DictReader(file)]
    assert rows.pop(1) == ("", "")
    assert rows == list(zip(texts, want, strict=True))
    command("run", "out.onnx", "new.csv", "-o", "all.npz")
    np.testing.assert_allclose(np.load("all.npz")["logits"], run_alone(texts), atol=1e-4)
    # The first row of a list without a header is a text too.
    write_table("list.csv", [[text] for text in texts])
    assert [reply["input"] for reply in command_json("run", "out.onnx", "list.csv")] == texts


def test_only_the_rows_of_used_tokens_learn_and_they_learn_as_in_a_whole_table():
    options = {"epochs": 2, "val_fraction": 0, "optimizer": "adamw", "lr": 0.01, "weight_decay": 0}
    train("model.onnx", "tickets.csv", "split.onnx", **options)
    # A table that another node reads too is trained whole.
    shared = onnx.load("model.onnx")
    shared.graph.node.append(onnx.helper.make_node("ReduceSum", [TABLE], ["total"], keepdims=0))
    shared.graph.output.append(onnx.helper.make_tensor_value_info("total", onnx.TensorProto.FLOAT, []))
    onnx.save(shared, "shared.onnx")
    train("shared.onnx", "tickets.csv", "whole.onnx", checkpoint="whole.run.onnx", **options)
    assert len(stored("whole.run.onnx")[TABLE]) == len(WORDS)
    for name in (TABLE, "wq", "head.weight"):
        np.testing.assert_allclose(stored("split.onnx")[name], stored("whole.onnx")[name], atol=2e-5)
    moved = (stored("split.onnx")[TABLE] != stored("model.onnx")[TABLE]).any(1)
    assert list(moved) == [not word.startswith(("rare", "[PAD]", "[UNK]")) for word in WORDS]


def test_a_run_resumes_to_the_same_file_and_its_checkpoint_answers_for_any_token():
    options = {"epochs": 3, "val_fraction": 0}
    train("model.onnx", "tickets.csv", "whole.onnx", **options)
    train("model.onnx", "tickets.csv", checkpoint="run.onnx", callback=lambda _: False, **options)
    assert len(stored("run.onnx")[TABLE]) == len(WORDS) - 21
    texts = ["rare3 card rare7 unknown"]
    np.testing.assert_allclose(run_alone(texts, "run.onnx"), run_alone(texts), atol=1e-5)
    Path("tokenizer.json").unlink()
    train("model.onnx", "tickets.csv", checkpoint="run.onnx", resume=True)
    assert Path("out.onnx").read_bytes() == Path("whole.onnx").read_bytes()


def test_epochs_dwell_on_the_hard_samples_of_easy_data_and_resume_so():
    write_table("many.csv", tickets(850), ["text", "topic"])
    words = ["train", "model.onnx", "many.csv", "--threads", 1, "-o"]
    assert "hardest samples, and 408 of the others" in command(*words, "whole.onnx", "--val-fraction", 0.2).stderr
    assert "hardest" not in command(*words, "out.onnx", "--epochs", 1).stderr
    train("model.onnx", "many.csv", "whole.onnx", val_fraction=0)
    train("model.onnx", "many.csv", checkpoint="run.onnx", callback=lambda _: False, val_fraction=0)
    assert 0.3 < burnish.Trainer.resume("run.onnx").updates / (2550 / 32) < 0.6
    train("model.onnx", "many.csv", checkpoint="run.onnx", resume=True)
    assert Path("out.onnx").read_bytes() == Path("whole.onnx").read_bytes()
    assert accuracy() > 0.95


@pytest.mark.skipif(shutil.which("mpirun") is None, reason="needs Open MPI")
def test_ranks_give_what_one_process_gives():
    write_table("pairs.csv", scored_pairs(60))
    for data, flags in (("tickets.csv", ["--val-fraction", 0]), ("pairs.csv", ["--batch-size", 15])):
        words = ["train", "model.onnx", data, "--epochs", 2, "--threads", 1, *flags, "--json", "-o"]
        alone = json.loads(command(*words, "alone.onnx").stdout)
        finished = mpirun("-n", 2, COMMAND, *words, "out.onnx")
        assert finished.returncode == 0, finished.stderr
        if data == "pairs.csv":  # each rank compares only its own pairs, so just the start is the same
            assert json.loads(finished.stdout)["before"] == pytest.approx(alone["before"])
        else:
            np.testing.assert_allclose(stored()[TABLE], stored("alone.onnx")[TABLE], atol=1e-4)


def quantized():
    quantize_dynamic("model.onnx", "int8.onnx", op_types_to_quantize=["MatMul", "Gather"])
    assert "MatMulInteger" in {one.op_type for one in onnx.load("int8.onnx").graph.node}
    return Path("int8.onnx").read_bytes()


@pytest.mark.parametrize(
    "make, names",
    [
        (lambda: encoder(shape=(1, 20)), ["last_hidden_state", "logits"]),
        (lambda: encoder(names=("input.1", "onnx::Cast_1", "input.3")), ["last_hidden_state", "logits"]),
        (lambda: encoder(head="sequence", labels=5), ["logits"]),
        (lambda: encoder(head="tokens", labels=len(WORDS)), ["last_hidden_state", "logits"]),
        (quantized, ["last_hidden_state", "logits"]),
    ],
    ids=["fixed sizes", "unnamed inputs", "classifier", "language model", "quantized"],
)
def test_models_as_exporters_write_them(make, names):
    Path("model.onnx").write_bytes(make())
    train("model.onnx", "tickets.csv", lr=0.02, optimizer="adamw", epochs=8)
    onnx.checker.check_model("out.onnx", full_check=True)
    assert output_names() == names
    assert {array.dtype.name for array in stored().values()} == {"float32", "int64"}
    answers = burnish.InferenceSession("out.onnx").predict([text for text, _ in NEW])
    assert (
        np.mean([answer[0].label == topic for answer, (_, topic) in zip(answers, NEW, strict=True)]) == accuracy() > 0.9
    )


def test_a_second_round_keeps_the_head_and_head_only_keeps_the_encoder():
    train("model.onnx", "tickets.csv", "first.onnx", head_only=True)
    np.testing.assert_array_equal(stored("first.onnx")["wq"], stored("model.onnx")["wq"])
    said = command("train", "first.onnx", "new.csv", "-o", "out.onnx", "--epochs", 1).stderr
    assert "keeps its head" in said
    assert output_names() == ["last_hidden_state", "logits"]


def test_a_cross_encoder_reads_two_columns_and_keeps_its_score():
    Path("model.onnx").write_bytes(encoder(head="sequence", labels=1))
    rows = scored_pairs(60)
    pairs = [row[:2] for row in rows]
    untouched = burnish.InferenceSession("model.onnx").predict(pairs)
    np.testing.assert_allclose(untouched, run_alone(pairs, "model.onnx"), atol=1e-5)

    result = train("model.onnx", write_table("pairs.csv", rows, ["query", "passage", "label"]), epochs=1)
    assert (result["task"], result["labels"]) == ("classify", ["0", "1"])
    scores = np.concatenate(run_alone(pairs))
    right = np.mean((scores > 0) == [row[2] for row in rows])
    assert burnish.evaluate("out.onnx", "pairs.csv", quiet=True)["accuracy"] == right
    replies = command_json("run", "out.onnx", "--text", pairs[0][0], "--text-pair", pairs[0][1], "--text-pair", "box")
    assert len(replies) == 2
    assert replies[0]["predictions"][0]["probability"] == pytest.approx(1 / (1 + np.exp(-abs(scores[0]))), abs=1e-5)
    assert "two texts" in command("run", "out.onnx", "--text", "box", status=1).stderr


def test_numbers_and_several_labels():
    worth = {"card": 1.5, "parcel": 20.25, "refund": -7.5}
    rows = [(worth[topic], text) for text, topic in tickets()]
    result = train("model.onnx", write_table("worth.csv", rows, ["price", "review"]), lr=0.01, optimizer="adamw")
    assert result["task"] == "regress"
    assert result["validation"]["metrics"]["r2"] > 0.8
    texts = [text for text, _ in NEW]
    np.testing.assert_allclose(burnish.InferenceSession("out.onnx").predict(texts), run_alone(texts), atol=1e-3)

    rows = [(f"{a} {b}", f"{first}|{second}") for (a, first), (b, second) in zip(tickets(), NEW[:43] * 3, strict=False)]
    result = train("model.onnx", write_table("tags.csv", rows, ["text", "tags"]), lr=0.02, optimizer="adamw")
    assert metadata()["burnish.loss"] == "bce"
    assert result["validation"]["metrics"]["macro_f1"] > 0.8


@pytest.mark.filterwarnings("ignore:.*held-out")
def test_a_regression_quantizes_and_trains_again_as_float():
    rows = [(text, 1.5 * list(TOPICS).index(topic)) for text, topic in tickets()]
    train("model.onnx", write_table("worth.csv", rows, ["text", "price"]), "float.onnx", epochs=1)
    result = burnish.quantize("float.onnx", "worth.csv", "int8.onnx", quiet=True)
    assert result["after"]["metrics"]["r2"] > result["before"]["metrics"]["r2"] - 0.01
    assert TABLE not in stored("int8.onnx")
    train("int8.onnx", "worth.csv", epochs=1, val_fraction=0)
    assert {array.dtype.name for array in stored().values()} == {"float32", "int64"}
    texts = [text for text, _ in NEW]
    np.testing.assert_allclose(run_alone(texts), run_alone(texts, "float.onnx"), atol=0.1)


def test_tables_as_people_save_them_give_the_clean_result():
    rows = [(f'"{text}' if index % 7 == 0 else text, topic) for index, (text, topic) in enumerate(tickets(10))]
    Path("label first.tsv").write_text("".join(f"{topic}\t{text}\n" for text, topic in rows))
    Path("lines.jsonl").write_text("".join(json.dumps({"label": b, "body": a}) + "\n" for a, b in rows))
    write_table("no header.csv", rows)
    write_table("line breaks.csv", [(text.replace(" ", "\n", 1), topic) for text, topic in rows], ["v1", "v2"])
    write_table("gaps.csv", [*rows, ("", "card"), ("my card", "")], ["text", "topic"])
    more = [(i, f"Ann Smith{i}", text, f"2020-01-{i + 1:02}", topic) for i, (text, topic) in enumerate(rows)]
    write_table("more columns.csv", more, ["ticket_id", "author", "message", "date", "intent"])
    options = {"epochs": 1, "val_fraction": 0}
    train("model.onnx", write_table("clean.csv", rows, ["text", "topic"]), "clean.onnx", **options)
    for name in ("label first.tsv", "lines.jsonl", "no header.csv", "line breaks.csv", "more columns.csv"):
        assert train("model.onnx", name, **options)["train_samples"] == len(rows), name
        np.testing.assert_array_equal(stored()["head.weight"], stored("clean.onnx")["head.weight"], name)
    with pytest.warns(RuntimeWarning, match="skipped 1 row without a"):
        assert train("model.onnx", "gaps.csv", **options)["skipped"] == 2
    np.testing.assert_array_equal(stored()["head.weight"], stored("clean.onnx")["head.weight"])


def columns_taken(rows, header):
    """The task, and what `train` says of the columns."""
    words = ["train", "model.onnx", write_table("table.csv", rows, header), "-o", "out.onnx", "--epochs", 1, "--json"]
    finished = command(*words)
    said = finished.stderr.partition("Columns of table.csv: ")[2].splitlines()[0]
    return json.loads(finished.stdout)["task"], re.sub(r' \(".*?"\)', "", said)


LONG_NAMES = {"card": "Debit or prepaid cards", "parcel": "Mail that came late or never at all", "refund": "Money back"}
GRADED = ["very bad", "bad", "fair", "good", "very good"]


@pytest.mark.parametrize(
    "header, cells, target",
    [
        (
            ["text", "sentiment", "sentiment_confidence", "tweet_created"],
            lambda i, topic: (topic, 0.5 + i / 99, f"2015-02-24 11:35:{i:02} -0800"),
            2,
        ),
        (["text", "label", "label_text"], lambda _, topic: (list(TOPICS).index(topic), topic), 3),
        (["v1", "v2", ""], lambda i, topic: (topic, "" if i % 30 else "cut off"), 2),
        (None, lambda i, topic: (1 + list(TOPICS).index(topic), f"e{i:04x}z"), 2),
        (["Consumer complaint narrative", "Product"], lambda _, topic: (LONG_NAMES[topic],), 2),
        (["image_caption", "label"], lambda _, topic: (topic,), 2),
        (["text", "sentiment"], lambda i, _: (GRADED[i % 5],), 2),
    ],
    ids=["dates", "name and number", "stray cells", "unnamed ids", "long names", "captions", "qualified names"],
)
def test_the_class_is_found_among_other_columns(header, cells, target):
    rows = [(text, *cells(i, topic)) for i, (text, topic) in enumerate(tickets(20))]
    assert columns_taken(rows, header) == ("classify", f"inputs from 1; classes from {target}")


@pytest.mark.parametrize(
    "header, cell, said",
    [
        (["question", "answer", "views"], lambda i: 97 * i, "pairs from 1, 2"),
        (["question", "answer", "year"], lambda i: 2019 + i % 3, "pairs from 1, 2"),
        (["answer", "question", "topic"], lambda i: "abc"[i % 3], "pairs from 1, 2"),
        (["query", "passage", "qid"], lambda i: i // 2, "pairs from 1, 2"),
        (["sentence1", "sentence2", "origin"], lambda _: "web", "pairs from 1, 2"),
        (["sentence1", "sentence2", "label"], lambda i: i % 6, "inputs from 1, 2; numbers from 3"),
        (None, lambda i: i % 6, "inputs from 1, 2; numbers from 3"),
        (["anchor", "target", "score"], lambda i: i % 5 / 4, "inputs from 1, 2; numbers from 3"),
    ],
    ids=["counts", "years", "notes", "ids", "one value", "grades", "unnamed grades", "a text named target"],
)
def test_an_embedder_tells_scores_from_other_columns(header, cell, said):
    rows = [(a, b, cell(i)) for i, (a, b, _) in enumerate(scored_pairs(60))]
    assert columns_taken(rows, header) == ("embed", said)


def test_no_pair_is_lost_to_stray_quotes_or_to_a_missing_header():
    rows = [(f'"{a}', f'{b}"', i) if i % 5 == 0 else (a, b, i) for i, (a, b, _) in enumerate(scored_pairs(30))]
    Path("quotes.tsv").write_text("".join(f"{a}\t{b}\t{score / 7}\n" for a, b, score in rows))
    Path("lists.jsonl").write_text("".join(json.dumps(row[:2]) + "\n" for row in rows))
    for name in ("quotes.tsv", "lists.jsonl"):
        assert train("model.onnx", name, epochs=1, val_fraction=0)["train_samples"] == len(rows), name


def test_two_columns_of_classes_are_no_regression():
    rows = [(text, i % 3, i % 9) for i, (text, _) in enumerate(tickets())]
    write_table("two.csv", rows, ["text", "coarse_label", "fine_label"])
    assert "--target-column" in command("train", "model.onnx", "two.csv", "-o", "out.onnx", status=1).stderr


def test_a_classifier_keeps_its_head_for_its_classes_in_another_letter_case():
    Path("model.onnx").write_bytes(encoder(head="sequence", labels=3))
    Path("config.json").write_text(json.dumps({"id2label": dict(enumerate(map(str.upper, TOPICS)))}))
    said = command("train", "model.onnx", "tickets.csv", "-o", "out.onnx", "--epochs", 1).stderr
    assert "keeps its head" in said
    assert "warning" not in said
    assert json.loads(metadata()["burnish.labels"]) == list(TOPICS)


def test_the_split_does_not_depend_on_how_unicode_spells_a_text():
    rows = [(f"caf\u00e9 {text}", topic) for text, topic in tickets()]
    train("model.onnx", write_table("clean.csv", rows), "clean.onnx", epochs=1)
    others = [(unicodedata.normalize("NFD", text).replace(" ", "\u00a0"), topic) for text, topic in rows]
    train("model.onnx", write_table("other.csv", others), epochs=1)
    np.testing.assert_array_equal(stored()["head.weight"], stored("clean.onnx")["head.weight"])


def test_the_report_and_the_suspects_show_the_texts():
    wrong = "card <b>pin</b> & chip / wallet card"
    write_table("tickets.csv", [*tickets(), (wrong, "parcel")], ["text", "topic"])
    result = train("model.onnx", "tickets.csv", epochs=1)
    assert result["suspects"][0]["sample"] == f'tickets.csv, row 122: "{wrong}"'
    write_table("new.csv", [*NEW, (wrong, "parcel")], ["text", "topic"])
    burnish.evaluate("out.onnx", "new.csv", report="page.html", quiet=True)
    page = Path("page.html").read_text()
    assert wrong in html.unescape(page.partition('id="mistakes"')[2])
    assert "<b>pin" not in page


def test_a_repeated_text_stays_on_one_side_whatever_its_class():
    rows = tickets(10)
    rows += [(text.upper(), "card") for text, _ in rows]
    result = train("model.onnx", write_table("twice.csv", rows, ["text", "topic"]), epochs=1)
    held_out = [figures["samples"] for figures in result["validation"]["classes"]]
    # Each text of another class brings one copy among the cards, and those of cards come in twos.
    assert sum(held_out) % 2 == 0
    assert held_out[0] >= held_out[1] + held_out[2] > 0


def test_long_texts_are_cut_and_counted():
    long = sum(len(text.split()) + 2 > 10 for text, _ in tickets())
    said = command("train", "model.onnx", "tickets.csv", "-o", "out.onnx", "--epochs", 1, "--max-length", 10).stderr
    assert f"{long} of 120 texts in tickets.csv were cut short" in said
    assert json.loads(metadata()["burnish.preprocess"]) == {"max_length": 10}
    with pytest.warns(RuntimeWarning, match="cut short"):
        assert burnish.evaluate("out.onnx", "new.csv", quiet=True)["accuracy"] == accuracy()


def test_refusals_name_the_cause():
    def refusal(*flags, data="tickets.csv"):
        return command("train", "model.onnx", data, "-o", "out.onnx", *flags, status=1).stderr

    assert f"takes {POSITIONS} tokens at most" in refusal("--max-length", 100)
    assert "--input-column" in refusal(data=write_table("numbers.csv", [(i, i % 2) for i in range(9)], ["a", "b"]))
    three = [(*row[:2], row[0] + " again", "card") for row in scored_pairs(12)]
    assert "could be in any of the columns" in refusal(data=write_table("three.csv", three, ["a", "b", "c", "label"]))
    assert "no head" in command("eval", "model.onnx", "tickets.csv", status=1).stderr
    assert "--text" in command("run", "model.onnx", "my card", status=1).stderr
    with pytest.raises(burnish.Error, match="input 2 is None"):
        burnish.InferenceSession("model.onnx").predict(["card", None])
    Path("other.json").write_text(tokenizer().replace('"rare0":', '"more":900,"rare0":'))
    assert "901 tokens" in refusal("--tokenizer", "other.json")
    Path("tokenizer.json").write_text("{")
    assert "tokenizer.json" in refusal()
    Path("tokenizer.json").unlink()
    assert "give --tokenizer" in refusal()


def test_a_wordy_header_above_classes_is_no_sample():
    write_table("survey.csv", tickets(), ["What can we help you with?", "Department"])
    result = command("train", "model.onnx", "survey.csv", "-o", "out.onnx", "--epochs", 1, "--json")
    assert "Department" not in json.loads(result.stdout)["labels"]
    assert "for a header; if it is a sample" in result.stderr
