"""The tokenizer beside Hugging Face's `tokenizers`, on files made of random parts, and on files that are wrong."""

import base64
import itertools
import json
import random
import re
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import burnish
from burnish._core import Tokenizer
from tokenizer_parts import (
    BYTE_TOKENS,
    END_OF_WORD,
    NO_LIMIT,
    added,
    bert_normalizer,
    byte_level,
    charsmap,
    numbered,
    part,
    precompiled,
    reference,
    replace,
    split,
    tokenizer_json,
)

SEEDS = range(150)
# Bits of text that some part treats in a way of its own.
BITS = [
    *"aaabbeEsSt'  \t\n\r.,-_!1 29▁#<>\0\x01\x85\xa0\xad²éÉİßΣſKÅǅ",
    *"\u0301\u0323\u0345\u0600\u200b\u200d\u2028\u3000\ufe0f",
    *"中あ가\u1100\u1161\u11a8\u11a7ﬁ™ｶﾞक\u094d\u093c\u0b47\u0b3e٣😀🇩\ufffd\U00011935\U00011930",
    *["'s", "'ll", "'RE", "\r\n", "  ", "ab", "<m>", "[M]"],
]
MAP = precompiled({"\x01": "", "\t": " ", "\r": " ", "ﬁ": "fi", "™": "TM", "e\u0301": "é", "ｶ": "カ", "E": "e"})
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
REGEXES = [
    # Llama's, BLOOM's and a part of GPT-4o's.
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    r" ?[^(\s|[.,!?…。，、।۔،])]+",
    r"[\p{Lu}\p{Lt}\p{M}]*[\p{Ll}\p{M}]+",
    " {2,}",
    *r"\s+ \w+ \W [^\w\s]+ \d \h+ \H ^. .$ \A.|.\z .\Z \b. .\B \p{Han}|\p{Hiragana} \P{L} \p{^N}".split(),
    *r"[\u4e00-\u9fff] \x{301}|\x61 []a] [a[b-]s] [\v\S] (?i:s)[\p{Lu}] (?i)E".split(),
    *r"ba{,2} a{ a++b? (?<=a)b (?<n>a|b)(?>s*) \.\- a{1,2}?".split(),
]


def random_text(rng, bits=BITS):
    return "".join(rng.choices(bits, k=rng.choice([0, 1, 2, 4, 8, 16, 40])))


def flags(rng, *names):
    return {name: rng.random() < 0.5 for name in names}


def random_normalizer(rng):
    return rng.choice(
        [
            *map(part, ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"]),
            bert_normalizer(accents=rng.choice([None, False, True]), **flags(rng, "clean", "chinese", "lower")),
            part("Strip", **flags(rng, "strip_left", "strip_right")),
            part("Prepend", prepend="▁"),
            part("Replace", pattern={"String": rng.choice([" ", ".", "ab"])}, content=rng.choice(["", "▁", "x y"])),
            replace(" {2,}", rng.choice(" x")),
            MAP,
        ]
    )


def random_pre_tokenizer(rng):
    scheme = rng.choice(["always", "first", "never"])
    return rng.choice(
        [
            *map(part, ["BertPreTokenizer", "Whitespace", "WhitespaceSplit", "Punctuation"]),
            byte_level(**flags(rng, "space", "regex")),
            part("Metaspace", replacement="▁", prepend_scheme=scheme, **flags(rng, "split")),
            part("Metaspace", replacement="_", add_prefix_space=True),
            part("Punctuation", behavior=rng.choice(BEHAVIORS)),
            part("Digits", **flags(rng, "individual_digits")),
            part("CharDelimiterSplit", delimiter=rng.choice("aé")),
            part("FixedLength", length=3),
            part("Split", pattern={"String": "."}, behavior=rng.choice(BEHAVIORS), **flags(rng, "invert")),
            split(rng.choice(REGEXES), rng.choice(BEHAVIORS), **flags(rng, "invert")),
        ]
    )


def random_tokens(rng, letters):
    return [*letters, *("".join(rng.choices(letters, k=rng.randint(2, 4))) for _ in range(25))]


def random_word_piece(rng):
    prefix = rng.choice(["##", "", "é"])
    tokens = [rng.choice(["", prefix]) + token for token in random_tokens(rng, "abé中") * 2]
    return part(
        "WordPiece",
        vocab=numbered(["?", prefix, *tokens]),
        unk_token="?",
        continuing_subword_prefix=prefix,
        max_input_chars_per_word=rng.choice([4, 100]),
    )


def random_bpe(rng):
    prefix, suffix = rng.choice(["", "##"]), rng.choice(["", "</w>"])
    tokens = [before + letter + after for letter in "abé中" for before in ("", prefix) for after in ("", suffix)]
    merges = []
    for _ in range(60):
        left, right = rng.choice(tokens), rng.choice([token for token in tokens if token.startswith(prefix)])
        merges.append([left, right])
        tokens.append(left + right.removeprefix(prefix))
    if rng.random() < 0.5:
        rng.shuffle(merges)
    return part(
        "BPE",
        vocab=numbered(["?", "aab", *tokens, *BYTE_TOKENS[: rng.choice([128, 256])]]),
        merges=rng.choice([merges, ["#version: 0.2", *map(" ".join, merges)]]),
        unk_token=rng.choice(["?", None]),
        continuing_subword_prefix=prefix or None,
        end_of_word_suffix=suffix,
        **flags(rng, "fuse_unk", "byte_fallback", "ignore_merges"),
    )


def random_unigram(rng):
    """Scores are float32, as SentencePiece's are, so paths of the same tokens tie but for how the digits are read."""
    tokens = ["?", "aa", "aaa", "xa", *random_tokens(rng, "abé中"), *BYTE_TOKENS[: rng.choice([128, 256])]]
    scores = [struct.unpack("f", struct.pack("f", -rng.uniform(2, 15)))[0] for _ in tokens]
    return part("Unigram", vocab=[*zip(tokens, scores, strict=True)], unk_id=0, **flags(rng, "byte_fallback"))


def template(single, pair):
    def items(words):
        for name, type_id in (word.split(":") for word in words.split()):
            yield {"Sequence" if name in "AB" else "SpecialToken": {"id": name, "type_id": int(type_id)}}

    specials = {"cls": [300], "sep": [301, 302]}
    return part(
        "TemplateProcessing",
        single=[*items(single)],
        pair=[*items(pair)],
        special_tokens={name: {"id": name, "ids": ids, "tokens": [name] * len(ids)} for name, ids in specials.items()},
    )


BERT_TEMPLATE = template("cls:0 A:0 sep:0", "cls:0 A:0 sep:0 B:1 sep:1")
POST_PROCESSORS = [
    None,
    byte_level(),
    BERT_TEMPLATE,
    part("Sequence", processors=[byte_level(), template("A:3 cls:2", "B:0 sep:5 A:1")]),
    part("BertProcessing", cls=["c", 300], sep=["s", 301]),
    part("RobertaProcessing", cls=["c", 300], sep=["s", 301], trim_offsets=True, add_prefix_space=False),
]


def random_file(rng):
    return tokenizer_json(
        model=rng.choice([random_word_piece, random_bpe, random_unigram])(rng),
        normalizer=random_normalizer(rng),
        pre_tokenizer=random_pre_tokenizer(rng),
        post_processor=rng.choice(POST_PROCESSORS),
        added_tokens=[added("<m>", **flags(rng, "single_word", "lstrip", "rstrip", "normalized"))],
    )


def assert_same_ids(file, texts):
    ours, theirs = Tokenizer(file), reference(file)
    for text in texts:
        assert ours.encode(text, None, NO_LIMIT)[0] == theirs.encode(text).ids, (text, file)


def test_whole_files():
    for rng in map(random.Random, SEEDS):
        assert_same_ids(random_file(rng), [random_text(rng) for _ in range(10)])


def test_sequences_of_normalizers_and_pre_tokenizers():
    for rng in map(random.Random, SEEDS):
        normalizers = [random_normalizer(rng) for _ in range(rng.randrange(4))]
        pre_tokenizers = [random_pre_tokenizer(rng) for _ in range(rng.randrange(4))]
        file = tokenizer_json(normalizer=normalizers, pre_tokenizer=pre_tokenizers)
        assert_same_ids(file, [random_text(rng) for _ in range(20)])


def test_only_the_first_word_of_the_users_text_is_marked_as_first():
    first = part("Metaspace", replacement="▁", prepend_scheme="first")
    for rng in map(random.Random, SEEDS):
        steps = {"normalizer": random_normalizer(rng), "pre_tokenizer": [random_pre_tokenizer(rng), first]}
        assert_same_ids(tokenizer_json(added_tokens=[added("<m>")], **steps), [random_text(rng) for _ in range(20)])


@pytest.mark.parametrize("regex", [*REGEXES, "", "a*", r"\b", "^", "$", "(?=a)|a"])
def test_regular_expressions_mean_what_they_do_to_oniguruma(regex):
    rng = random.Random(0)
    texts = [random_text(rng) for _ in range(15)] + ["".join(BITS), "a{ ]-\n\n"]
    assert_same_ids(tokenizer_json(normalizer=replace(regex, "<>")), texts)
    assert_same_ids(tokenizer_json(pre_tokenizer=split(regex, "MergedWithNext")), texts)


@pytest.mark.parametrize("random_model", [random_word_piece, random_bpe, random_unigram])
def test_models(random_model):
    for rng in map(random.Random, SEEDS):
        model = random_model(rng)
        if rng.random() < 0.3:
            del model["type"]
        texts = [random_text(rng, rng.choice(["a", "ab", "aabbé中", "aabbé中x?😀"])) for _ in range(20)]
        long_word = "".join(rng.choices("aabbé中", k=rng.choice([100, 300, 1000])))
        assert_same_ids(tokenizer_json(model=model), [*texts, long_word])


def test_added_tokens():
    for rng in map(random.Random, SEEDS):
        contents = rng.choices(["<m>", "<m>a", "<", "[M]", "ab", "É", "a b", "b ", "<0x41>", ""], k=4)
        names = "single_word", "lstrip", "rstrip", "normalized", "special"
        tokens = [added(content, **flags(rng, *names)) for content in contents]
        file = tokenizer_json(added_tokens=tokens, normalizer=rng.choice([None, bert_normalizer()]))
        bits = [*contents, *"ab  \n\u3000_.é\u0301", "[m]"]
        assert_same_ids(file, [random_text(rng, bits) for _ in range(20)])
        assert Tokenizer(file).id_count() == reference(file).get_vocab_size()


def test_added_tokens_inside_stripped_spaces():
    file = tokenizer_json(added_tokens=[added("a", rstrip=True), added(" "), added("\n", rstrip=True)])
    assert_same_ids(file, map("".join, itertools.product("a \nb", repeat=4)))


WHOLE_TOKENIZERS = {
    "WordPiece": {"normalizer": bert_normalizer(), "pre_tokenizer": part("BertPreTokenizer")},
    "BPE": {"normalizer": part("NFC"), "pre_tokenizer": byte_level()},
    "Unigram": {
        "normalizer": [MAP, part("NFKC"), replace(" {2,}", " ")],
        "pre_tokenizer": part("Metaspace", replacement="▁"),
    },
}


@pytest.mark.parametrize("name", WHOLE_TOKENIZERS)
def test_any_text(name):
    file = tokenizer_json(added_tokens=[added("<m>", lstrip=True, single_word=True)], **WHOLE_TOKENIZERS[name])
    ours, theirs = Tokenizer(file), reference(file)

    @settings(max_examples=len(SEEDS), derandomize=True, deadline=None, database=None)
    @given(st.lists(st.text() | st.text(st.characters(categories=["M", "Z"])) | st.sampled_from(BITS)).map("".join))
    def check(text):
        assert ours.encode(text, None, NO_LIMIT)[0] == theirs.encode(text).ids

    check()


LETTERS = part("BPE", vocab=numbered("abcdefghijklmnop"), merges=[])


@pytest.mark.parametrize("post_processor", POST_PROCESSORS)
@pytest.mark.parametrize("direction", ["Right", "Left"])
def test_templates_pairs_and_truncation(post_processor, direction):
    truncation = {"max_length": 77, "strategy": "LongestFirst", "direction": direction, "stride": 0}
    parts = {"post_processor": post_processor, "truncation": truncation, "pre_tokenizer": part("FixedLength", length=2)}
    file = tokenizer_json(model=LETTERS, **parts)
    ours, theirs = Tokenizer(file), reference(file)
    assert ours.max_length() == 77
    for first, second, room in itertools.product(range(7), [None, *range(7)], range(9)):
        texts = "abcdefgh"[:first], None if second is None else "ijklmnop"[:second]
        length = room + theirs.num_special_tokens_to_add(second is not None)
        theirs.enable_truncation(max(length, theirs.num_special_tokens_to_add(False)), direction=direction.lower())
        expected = theirs.encode(*texts)
        assert ours.encode(*texts, length) == (expected.ids, expected.type_ids, first + (second or 0) > room)


@pytest.mark.parametrize(
    ("strategy", "texts", "kept"),
    [
        ("OnlyFirst", ("abc", "ijk"), "aijk"),
        ("OnlySecond", ("abc", "ijk"), "abci"),
        # The reference gives up on these.
        ("OnlyFirst", ("abc", "ijkl"), "abij"),
        ("OnlySecond", ("abcde", None), "abcd"),
    ],
)
def test_a_strategy_that_cuts_one_text(strategy, texts, kept):
    file = tokenizer_json(model=LETTERS, truncation={"max_length": 4, "strategy": strategy, "stride": 0})
    assert Tokenizer(file).encode(*texts, 4)[0] == [LETTERS["vocab"][letter] for letter in kept]


def test_what_the_file_says_of_itself():
    plain = Tokenizer(tokenizer_json())
    assert (plain.pad_id(), plain.id_count(), plain.max_length(), plain.json()) == (0, 256, None, tokenizer_json())
    model = part("BPE", vocab=numbered(["a", "[PAD]", "<pad>"]), merges=[])
    assert Tokenizer(tokenizer_json(model=model)).pad_id() == 2
    assert Tokenizer(tokenizer_json(model=model, added_tokens=[added("[PAD]")])).pad_id() == 1
    padded = Tokenizer(tokenizer_json(model=model, padding={"pad_id": 7, "strategy": {"Fixed": 9}}))
    assert (padded.pad_id(), padded.id_count(), padded.encode("a", None, 9)[0]) == (7, 8, [0])
    assert Tokenizer(tokenizer_json(post_processor=BERT_TEMPLATE)).id_count() == 303


def test_a_file_from_a_windows_editor():
    file = "\ufeff" + json.dumps(json.loads(tokenizer_json()), indent=2).replace("\n", "\r\n")
    assert bytes(Tokenizer(file).encode("é", None, NO_LIMIT)[0]).decode() == "é" + END_OF_WORD


def test_bytes_that_are_not_utf8_count_as_python_replaces_them():
    tokenizer, rng = Tokenizer(tokenizer_json()), random.Random(0)
    for _ in range(3000):
        raw = bytes(rng.choices(b"a\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5\xff", k=6))
        ids, _, _ = tokenizer.encode(raw.decode(errors="surrogateescape"), None, NO_LIMIT)
        assert bytes(ids).decode() == raw.decode(errors="replace") + END_OF_WORD


def test_threads_share_a_tokenizer():
    rng = random.Random(0)
    file = tokenizer_json(model=random_unigram(rng), **WHOLE_TOKENIZERS["Unigram"])
    ours, theirs = Tokenizer(file), reference(file)
    texts = [random_text(rng) * 20 for _ in range(100)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda text: ours.encode(text, None, NO_LIMIT)[0], texts)
    assert [*results] == [theirs.encode(text).ids for text in texts]


MEGABYTE = 1 << 20
DOUBLING = part("BPE", vocab=numbered(["a", "aa", "aaaa"]), merges=["a a", "aa aa"])
ENDLESS_PIECES = part(
    "WordPiece",
    vocab={"aa": 0, "##aa": 0},
    unk_token="",
    continuing_subword_prefix="##",
    max_input_chars_per_word=1 << 40,
)


@pytest.mark.parametrize(
    ("parts", "unit", "ids"),
    [
        ({"model": DOUBLING, "pre_tokenizer": byte_level()}, "aaaa", [2]),
        ({"model": ENDLESS_PIECES, **WHOLE_TOKENIZERS["WordPiece"]}, "AA", [0]),
        ({"model": part("Unigram", vocab=[["a", -2], ["aa", -3]]), "normalizer": MAP}, "aa", [1]),
        ({"model": DOUBLING, "normalizer": [MAP, part("NFC")]}, "\u0301\u0323", []),
        ({"model": DOUBLING, "pre_tokenizer": split(REGEXES[0])}, " ", []),
        ({"model": DOUBLING, "pre_tokenizer": split("(?i)a")}, "a", [0]),
        ({"model": DOUBLING, "added_tokens": [added(" ", rstrip=True), added("\n")]}, " \n", [3, 4]),
    ],
)
def test_a_megabyte_in_one_piece(parts, unit, ids):
    """In quadratic time none of these would end."""
    count = MEGABYTE // len(unit.encode())
    assert Tokenizer(tokenizer_json(**parts)).encode(unit * count, None, NO_LIMIT)[0] == ids * count


def nested(depth):
    return part("Sequence", normalizers=[nested(depth - 1)] if depth else [])


def with_charsmap(content):
    return {"normalizer": part("Precompiled", precompiled_charsmap=base64.b64encode(content).decode())}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"normalizer": [part("NFC"), part("Rot13")]}, 'normalizer.normalizers[1].type is "Rot13", which burnish does'),
        ({"pre_tokenizer": part("UnicodeScripts")}, 'pre_tokenizer.type is "UnicodeScripts"'),
        ({"post_processor": part("Other\nline")}, r'post_processor.type is "Other\nline"'),
        ({"model": part("WordLevel", vocab={}, unk_token="")}, 'model.type is "WordLevel"'),
        ({"model": {"vocab": {}}}, "model.type is missing"),
        ({"version": "2.0"}, 'version is "2.0"'),
        ({"pre_tokenizer": split("a", "Shuffled")}, 'behavior is "Shuffled"'),
        ({"truncation": {"max_length": 9, "strategy": "Middle"}}, 'strategy is "Middle"'),
        ({"model": DOUBLING | {"dropout": 0.1}}, "model.dropout is set"),
        ({"model": DOUBLING | {"merges": ["a a", "a aa"]}}, 'model.merges[1] joins "a" and "aa"'),
        ({"model": DOUBLING | {"merges": ["a a a"]}}, "merges[0] must be two tokens"),
        ({"model": DOUBLING | {"vocab": {"A": -1}}}, 'model.vocab["A"] must be a whole number'),
        ({"model": DOUBLING | {"vocab": {"A": 1 << 31}}}, "must be below 2,147,483,648"),
        ({"model": part("Unigram", vocab=[["a", 0]], unk_id=1)}, "unk_id is past the end"),
        ({"model": part("Unigram", vocab=[["a"]])}, "vocab[0] is too short"),
        ({"pre_tokenizer": part("Metaspace", replacement="ab")}, "replacement must be one character"),
        ({"pre_tokenizer": part("FixedLength", length=0)}, "length must be at least 1"),
        ({"normalizer": part("Strip", strip_left=True)}, "normalizer.strip_right is missing"),
        ({"post_processor": template("bos:0 A:0", "A:0 B:0")}, "is not among the special_tokens"),
        ({"post_processor": template("A:0 A:0", "A:0 B:0")}, "single must have one place for each text"),
        ({"post_processor": part("Sequence", processors=[BERT_TEMPLATE] * 2)}, "adds special tokens a second time"),
        (with_charsmap(charsmap({"a": "b"})[:100]), "precompiled_charsmap is cut short"),
        (with_charsmap(charsmap({"a": "b", "c": "d"})[:-3]), "precompiled_charsmap is damaged"),
        (with_charsmap(charsmap({"a": "b"}) + b"\xff"), "not UTF-8"),
        ({"pre_tokenizer": split("(a")}, '"(a" cannot be compiled: missing closing parenthesis'),
        ({"pre_tokenizer": split(r"\p{Klingon}")}, "cannot be compiled: unknown property"),
        # The limits.
        ({"normalizer": nested(16)}, "more than 32 levels deep"),
        ({"normalizer": [part("NFC")] * 33}, "limit of 32 steps"),
        ({"pre_tokenizer": [byte_level()] * 5}, "limit of 4 ByteLevel and Metaspace"),
        ({"added_tokens": [added("a" * 1025)]}, "limit of 1,024 bytes"),
        ({"model": ENDLESS_PIECES | {"vocab": {"a" * 1025: 0}}}, "limit of 1,024 bytes"),
        ({"model": part("Unigram", vocab=[["a" * 1025, 0]])}, "limit of 1,024 bytes"),
        ({"normalizer": replace("a", "b" * 257)}, "limit of 256 bytes"),
        ({"pre_tokenizer": split("a" * 16385)}, "limit of 16,384 bytes"),
        ({"pre_tokenizer": split("a{1001}")}, "limit of 1,000 repeats"),
        ({"post_processor": template("A:0" + " cls:0" * 4096, "A:0")}, "limit of 4,096 tokens"),
    ],
)
def test_a_part_that_is_unknown_wrong_or_too_large_is_named(parts, message):
    with pytest.raises(burnish.Error, match=re.escape(message)):
        Tokenizer(tokenizer_json(**parts))


@pytest.mark.parametrize(
    ("regex", "named"),
    [
        *[(r"(a)\1", r"\1"), (r"\X", r"\X"), (r"\xe9", r"\xe9"), (r"[^\W\d]", r"\W"), (r"\pL", r"\pL")],
        *[("a{1,3}+", "{1,3}+"), ("a{2}?", "{2}?"), ("[a-z&&b]", "&&"), ("[[:alpha:]]", "[:"), ("[a[^b]]", "[^")],
        *[("(?m:.)", "(?m"), ("a(?i)b|c", "(?i"), ("(*ACCEPT)", "(*"), ("(?R)", "(?R"), ("a\\", "\\")],
        *[("[[a]-c]", "]-"), ("[a-[c]]", "[c"), (r"(?i:(a)[\p{Lu}])", r"\p{Lu}")],
    ],
)
def test_what_pcre2_would_read_otherwise_is_refused(regex, named):
    with pytest.raises(burnish.Error, match=re.escape(f"uses {json.dumps(named)}")):
        Tokenizer(tokenizer_json(pre_tokenizer=split(regex)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "", "not valid JSON"),
        (lambda: tokenizer_json()[:1500], "not valid JSON at byte 1,501"),
        (lambda: '{"model": "\udcff"}', "not valid JSON"),
        (lambda: '{"do_lower_case": true}', "not tokenizer_config.json"),
        (lambda: '{"the": 0, "model": 1}', "not tokenizer_config.json or vocab.json"),
        (lambda: "[]", "not a tokenizer.json"),
        (lambda: "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda: "[" * MEGABYTE, "levels deep"),
        (lambda: "[" + "0," * 8_000_000, "more than 8,000,000 values"),
        (lambda: " " * (128 * MEGABYTE + 1), "more than 128 MB"),
    ],
)
def test_a_file_that_is_no_tokenizer(make, message):
    with pytest.raises(burnish.Error, match=message):
        Tokenizer(make())


@pytest.mark.parametrize(
    ("parts", "arguments", "message"),
    [
        ({"pre_tokenizer": split("(a+)+b")}, ("a" * 100, None, 9), "limit on backtracking"),
        ({"pre_tokenizer": split("a*+b")}, ("a" * 100_000, None, 9), "limit on backtracking"),
        ({"normalizer": [replace("a", "aaaa")] * 32}, ("a", None, 9), "over 64 times as long"),
        ({"normalizer": [part("ByteLevel")] * 32}, ("é", None, 9), "over 64 times as long"),
        ({"model": ENDLESS_PIECES}, ("b", None, 9), 'cannot spell "b"'),
        ({"model": DOUBLING | {"unk_token": "?"}}, ("ab", None, 9), 'cannot spell "b"'),
        ({"model": part("Unigram", vocab=[["a", 0]])}, ("abc", None, 9), 'cannot spell "bc"'),
        ({"post_processor": BERT_TEMPLATE}, ("a", "b", 4), "no room for the tokenizer's 5 special tokens"),
        ({"post_processor": template("A:0", "A:0")}, ("a", "b", 9), "no place for the second text"),
    ],
)
def test_a_text_that_the_file_cannot_encode(parts, arguments, message):
    tokenizer = Tokenizer(tokenizer_json(**parts))
    with pytest.raises(burnish.Error, match=message):
        tokenizer.encode(*arguments)


def places(value):
    """Each (container, key) in a document, but for the bulk of long ones."""
    for key in [*(value if isinstance(value, dict) else range(len(value)))][:12]:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_any_value_may_be_wrong():
    outcomes = set()
    for rng in map(random.Random, range(5 * len(SEEDS))):
        document = json.loads(random_file(rng))
        container, key = rng.choice([*places(document)])
        container[key] = rng.choice([None, True, -1, 0, 1 << 31, 1 << 64, 1e308, "", "é", "\\", [], [[]], {}])
        try:
            tokenizer = Tokenizer(json.dumps(document))
            ids, type_ids, _ = tokenizer.encode(random_text(rng), random_text(rng), 20)
        except burnish.Error as error:
            assert re.fullmatch(r"the tokenizer.+; .+", str(error))
            outcomes.add("refused")
        else:
            assert len(ids) == len(type_ids) <= 20 and all(0 <= id < tokenizer.id_count() for id in ids)
            outcomes.add("encoded")
    assert outcomes == {"refused", "encoded"}
