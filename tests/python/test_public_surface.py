"""The flags, signatures and declarations that were released must stay. To record new ones, run this file."""

import inspect
import re

import pytest

import burnish
from toys import ROOT, classifier, command

RECORD = ROOT / "tests" / "public_surface.txt"


def flags():
    for name in re.findall(r"^  (\w+)  ", command("--help").stdout, re.MULTILINE):
        for entry in re.findall(r"^  (-\S+(?: \S+)*)", command(name, "--help").stdout, re.MULTILINE):
            choices = entry.split()[-1].split("|") if "|" in entry else []
            for flag in re.findall(r"(?:^| )(-[\w-]+)", entry):
                yield f"burnish {name} {flag}"
                yield from (f"burnish {name} {flag} {choice}" for choice in choices)


def parameters(name, function):
    """A line for each, so that adding one at the end breaks nothing."""
    yield name
    named = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(named):
        where = f"{place}: " if parameter.kind == parameter.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({where}{parameter.replace(annotation=parameter.empty)})"


def signatures():
    for name in burnish.__all__:
        value = getattr(burnish, name)
        if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
            yield name
            continue
        yield from parameters(name, value)
        for key, member in inspect.getmembers(value):
            if not key.startswith("_") and callable(member):
                yield from parameters(f"{name}.{key}", member)
            elif isinstance(member, property):
                yield f"{name}.{key}"


def keywords():
    """What the functions with **options take. They list it when given something else."""
    session, trainer = burnish.InferenceSession(classifier()), burnish.Trainer(classifier())
    calls = {
        "train": lambda **options: burnish.train("", "", "", **options),
        "evaluate": lambda **options: burnish.evaluate("", "", **options),
        "quantize": lambda **options: burnish.quantize("", "", "", **options),
        "InferenceSession.predict": lambda **options: session.predict([], **options),
        "Trainer.fit": lambda **options: trainer.fit([], **options),
    }
    for name, call in calls.items():
        with pytest.raises(burnish.Error, match="no option") as refusal:
            call(unheard_of=1)
        yield from (f"{name}({keyword}=...)" for keyword in re.findall(r"'(\w+)'", str(refusal.value))[1:])


def members(tokens, scope="", kind="namespace"):
    """Takes the tokens up to the brace that ends a scope, and yields a line for each of its public declarations."""
    text, is_public, fields = "", kind != "class", 0
    for token in tokens:
        if token in ("public:", "private:"):
            is_public = token == "public:"
        elif token == "{" and (head := re.match(r"\s*(namespace|struct|class|enum class) (\w+)", text)):
            inner = f"{scope}::{head[2]}".lstrip(":")
            yield " ".join(text.replace(head[2], inner, 1).split())
            yield from members(tokens, inner, head[1])
            text = ""
        elif token == "{":
            depth, inside = 1, ""
            while depth:
                inside += (token := next(tokens))
                depth += (token == "{") - (token == "}")
            if text.count("(") == text.count(")") > 0:  # a function's body
                yield from [f"{scope}: {' '.join(text.split(' : ')[0].split())}"] * is_public
                text = ""
            else:
                text += "{" + inside
        elif token in ";}" or (kind == "enum class" and token == ","):
            if text.strip() and is_public:
                # Designated initializers depend on the order of the fields.
                is_field = kind != "namespace" and not re.search(r"using |\(", re.sub(r"<.*>| = .*", "", text))
                yield f"{scope}: {f'{fields}: ' if is_field else ''}{' '.join(text.split())}"
                fields += is_field
            if token == "}":
                return
            text = ""
        else:
            text += token


def declarations():
    for header in sorted((ROOT / "include" / "burnish").iterdir()):
        code = re.sub(r"//.*|#.*", "", header.read_text())
        yield from members(iter(re.findall(r"public:|private:|\w+|\W", code)))


def surface():
    return dict.fromkeys([*flags(), *signatures(), *keywords(), *declarations()])


def test_the_surface_is_the_recorded_one():
    recorded, present = set(RECORD.read_text().splitlines()), set(surface())
    assert recorded - present == set(), "these were public, and users may depend on them"
    assert present - recorded == set(), "run tests/python/test_public_surface.py to record these"


def test_the_references_name_all_of_it():
    pages = {name: (ROOT / f"docs/reference/{name}.md").read_text() for name in ("command", "python", "cpp")}
    assert [line for line in flags() if line.split()[-1] not in pages["command"]] == []
    assert [line for line in signatures() if "(" not in line and line.split(".")[-1] not in pages["python"]] == []
    assert [header.name for header in (ROOT / "include/burnish").iterdir() if header.name not in pages["cpp"]] == []


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in surface()))
