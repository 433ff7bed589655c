"""Each character, through each part of a tokenizer that asks what it is. `tokenizers` is the reference."""

import functools
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from burnish._core import Tokenizer
from tokenizer_parts import (
    END_OF_WORD,
    NO_LIMIT,
    bert_normalizer,
    byte_level,
    part,
    precompiled,
    reference,
    tokenizer_json,
)

EXTENTS = ["most", pytest.param("all", marks=pytest.mark.slow)]


@functools.cache
def characters(extent):
    """Most: two planes and the tags whole, and the ends of each block of the ideographs beyond them."""
    codes = range(0x110000)
    if extent == "most":
        rest = *range(0x20000, 0x34000, 16), *range(0x2000F, 0x34000, 16), *range(0x34000, 0x110000, 4099)
        codes = *range(0x20000), *range(0xE0000, 0xE0200), *rest
    return [chr(code) for code in codes if not 0xD800 <= code < 0xE000 and chr(code) != END_OF_WORD]


def texts(extent, around):
    every = characters(extent)
    return ["".join(map(around.format, every[start : start + 512])) for start in range(0, len(every), 512)]


def words(tokenizer, text):
    return bytes(tokenizer.encode(text, None, NO_LIMIT)[0]).decode().split(END_OF_WORD)[:-1]


@pytest.mark.parametrize("extent", EXTENTS)
@pytest.mark.parametrize(
    ("normalizer", "around"),
    [
        (bert_normalizer(), "{}a"),
        (part("Lowercase"), "{}"),
        (part("StripAccents"), "{}a"),
        (part("Nmt"), "{}"),
        # Between the marks of the highest and the lowest class, and after a letter and a syllable that compose.
        (part("NFKD"), "\u0345{}\u0334"),
        (part("NFKC"), "a{0}\uac00{0}"),
        ([part("NFD"), part("NFC")], "{}"),
        # The accent joins its letter only if they are a cluster by themselves.
        (precompiled({"a\u0301": "b"}), "{0}a\u0301 a\u0301{0}\u0301"),
    ],
)
def test_normalizers(normalizer, around, extent):
    file = tokenizer_json(normalizer=normalizer)
    ours, theirs = Tokenizer(file), reference(file).normalizer
    for text in texts(extent, around):
        assert words(ours, text) == [theirs.normalize_str(text)]


@pytest.mark.parametrize("extent", EXTENTS)
@pytest.mark.parametrize(
    ("pre_tokenizer", "around"),
    [
        (part("BertPreTokenizer"), "{}a"),
        (part("Whitespace"), "{}a"),
        (part("Digits", individual_digits=False), "{}a"),
        (byte_level(), "{0}!{0}a"),
    ],
)
def test_pre_tokenizers(pre_tokenizer, around, extent):
    file = tokenizer_json(pre_tokenizer=pre_tokenizer)
    ours, theirs = Tokenizer(file), reference(file).pre_tokenizer
    for text in texts(extent, around):
        assert words(ours, text) == [word for word, _ in theirs.pre_tokenize_str(text)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        "google-bert/bert-base-cased",
        "google-bert/bert-base-uncased",
        "Xenova/all-MiniLM-L6-v2",
        "sentence-transformers/all-mpnet-base-v2",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
    ],
)
def test_published_tokenizers(model):
    file = Path(hf_hub_download(model, "tokenizer.json")).read_text("utf-8")
    ours, theirs = Tokenizer(file), reference(file)
    pages = [page.read_text("utf-8") for page in (Path(__file__).parents[2] / "docs").rglob("*.md")]
    for text in *pages, *texts("all", "a{}b "):
        assert ours.encode(text, None, NO_LIMIT)[0] == theirs.encode_batch_fast([text])[0].ids
    theirs.enable_truncation(128)
    for pair in zip(pages, pages[0].splitlines(), strict=False):
        expected = theirs.encode(*pair)
        assert ours.encode(*pair, 128) == (expected.ids, expected.type_ids, bool(expected.overflowing))
    assert ours.id_count() == theirs.get_vocab_size()
    assert theirs.id_to_token(ours.pad_id()) in ("[PAD]", "<pad>")
