"""The kit's one table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    title: str
    figure: str = ""
    target: str = ""
    # "met", "missed", "skipped", FAILED, or nothing where there is no verdict.
    verdict: str = ""
    note: str = ""


FAILED = "FAILED"


def failed(title: str, why: str) -> Row:
    return Row(title, verdict=FAILED, note=why)


def skipped(title: str, why: str) -> Row:
    return Row(title, verdict="skipped", note=why)


def against(title: str, value: float, target: float, form: str, note: str, counts: bool) -> Row:
    """A figure has a verdict only if it `counts`: if it was measured as the target means it."""
    verdict = ("met" if value >= target else "missed") if counts else ""
    return Row(title, form.format(value), form.format(target), verdict, note)


def render(device: str, rows: list[Row]) -> str:
    rows = [Row("", "measured", "target"), *rows]
    width = max(len(row.title) for row in rows)
    lines = [f"{row.title:{width}}{row.figure:>12}{row.target:>8}  {row.verdict:9}{row.note}".rstrip() for row in rows]
    return "\n".join([f"Device: {device}", "", *lines, ""])
