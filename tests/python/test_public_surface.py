"""The flags and signatures that were released must stay. To record new ones, run this file."""

import inspect
import re

import burnish
from toys import ROOT, command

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


def test_the_surface_is_the_recorded_one():
    recorded, present = set(RECORD.read_text().splitlines()), {*flags(), *signatures()}
    assert recorded - present == set(), "these were public, and users may depend on them"
    assert present - recorded == set(), "run tests/python/test_public_surface.py to record these"


def test_the_references_name_all_of_it():
    command_page, python_page = ((ROOT / "docs" / page).read_text() for page in ("command.md", "python.md"))
    assert [line for line in flags() if line.split()[-1] not in command_page] == []
    assert [line for line in signatures() if "(" not in line and line.split(".")[-1] not in python_page] == []


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in (*flags(), *signatures())))
