"""The tables and the chart of compare.py. As a program, it charts several runs: reporting.py REPORT.json..."""

import json
import sys
import textwrap
from html import escape
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from engines import ENGINES, OURS

# Each engine's figures for one model.
Figures = dict[str, dict[str, Any]]

TITLES = {
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "mobilenetv2_100": "MobileNetV2",
    "efficientnet_b0": "EfficientNet-B0",
    "vit_small_patch16_224": "ViT-S/16",
    "minilm": "MiniLM-L6",
}
MEAN = "Geometric mean"
ROW = "{:24}{:14}{:>11}{:>8}{:>8}{:>8}{:>12}{:>10}{:>12}"


def machine(report: dict[str, Any]) -> str:
    if report["device"] == "opencl":
        return f"the first OpenCL device, beside {report['processor']}"
    return f"{report['threads']} thread{'s' * (report['threads'] != 1)} of {report['processor']}"


def heading(report: dict[str, Any], mode: str) -> str:
    return (
        f"\n{mode.capitalize()} at batch {report['modes'][mode]['batch']}, {report['precision']}, {machine(report)}\n"
        "The median of the rounds; spread is their range, ratio the time over burnish's.\n"
        "First is from the file to the first result, after imports. Peak is the whole process's memory.\n\n"
    ) + ROW.format("model", "engine", "median ms", "rounds", "spread", "ratio", "first ms", "peak MB", "difference")


def rows(model: str, figures: Figures) -> str:
    lines = []
    ours = figures.get("burnish", {}).get("median")
    for key, own in figures.items():
        names = "" if lines else TITLES.get(model, model)[:23], ENGINES[key].title
        if "failure" in own:
            lines.append(f"{names[0]:24}{names[1]:14}cannot: {own['failure']}")
            continue
        line = ROW.format(
            *names,
            f"{1e3 * own['median']:.{3 if own['median'] < 1e-3 else 2}f}",
            len(own["rounds"]),
            f"{(max(own['rounds']) - min(own['rounds'])) / own['median']:.0%}",
            f"{own['median'] / ours:.2f}" if ours else "-",
            f"{1e3 * own['first_result']:.0f}",
            f"{own['peak_bytes'] / 1e6:.0f}",
            f"{own['difference']:.0e}" if own["difference"] else "0",
        )
        lines.append(line if own["agrees"] else line + "  WRONG")
    return "\n".join(lines)


def rivals(figures: Figures) -> Figures:
    """Those that burnish can be held against: both ran, and both were right."""
    right = {key: own for key, own in figures.items() if own.get("agrees")}
    return right if right.pop("burnish", None) else {}


def peers(figures: Figures) -> Figures:
    return {key: own for key, own in rivals(figures).items() if key not in OURS}


def fastest_peer(figures: Figures) -> str:
    return min(peers(figures), key=lambda key: figures[key]["median"])


def ratio(figures: Figures, peer: str, figure: str = "median") -> float:
    return figures[peer][figure] / figures["burnish"][figure]


def summary(models: dict[str, Figures]) -> str:
    contests = {
        ENGINES[key].title: [(figures, key) for figures in models.values() if key in rivals(figures)] for key in ENGINES
    }
    if len({key for figures in models.values() for key in peers(figures)}) > 1:
        contests["the fastest peer"] = [
            (figures, fastest_peer(figures)) for figures in models.values() if peers(figures)
        ]
    line = "{:22}{:>7}{:>8}{:>13}{:>14}{:>13}\n"
    text = "\nGeometric means of the peer's figure over burnish's; above 1, burnish is better.\n"
    text += line.format("peer", "models", "time", "worst model", "first result", "peak memory")
    for title, pairs in contests.items():
        if pairs:
            times, firsts, peaks = (
                [ratio(*pair, f) for pair in pairs] for f in ("median", "first_result", "peak_bytes")
            )
            cells = geometric_mean(times), min(times), geometric_mean(firsts), geometric_mean(peaks)
            text += line.format(title, len(pairs), *(f"{cell:.2f}" for cell in cells))
    return text


def milliseconds(own: dict[str, Any]) -> str:
    if "median" not in own:
        return "cannot"
    value = 1e3 * own["median"]
    return f"{value:.{sum(value < limit for limit in (100, 10, 1))}f}" if own["agrees"] else "wrong"


def table(models: dict[str, Figures]) -> str:
    """Markdown for the manual: each model's times, and burnish's speed against the release and the fastest peer."""
    keys = [key for key in ENGINES if any(key in figures for figures in models.values())]
    gains = {
        "Against the release": {
            name: ratio(row, "release") for name, row in models.items() if "release" in rivals(row)
        },
        "Against the fastest peer": {name: ratio(row, fastest_peer(row)) for name, row in models.items() if peers(row)},
    }
    gains = {title: column for title, column in gains.items() if column}
    lines = [["Model", *(f"{ENGINES[key].title}, ms" for key in keys), *gains]]
    for name, figures in models.items():
        ratios = (f"{column[name]:.2f}×" if name in column else "" for column in gains.values())
        lines.append([TITLES.get(name, name), *(milliseconds(figures.get(key, {})) for key in keys), *ratios])
    means = {MEAN: set(models)}
    if set(TITLES) < set(models):
        means = {"Geometric mean of the first six": set(TITLES), "Geometric mean of all": set(models)}
    for title, names in means.items():
        columns = ([gain for name, gain in column.items() if name in names] for column in gains.values())
        lines.append([title, *[""] * len(keys), *(f"{geometric_mean(own):.2f}×" if own else "" for own in columns)])
    header, *body = ("|" + "".join(f" {cell} |" if cell else " |" for cell in cells) for cells in lines)
    return "\n".join([header, "|-" * len(lines[0]) + "|", *body, ""])


LABEL_WIDTH, PANEL_WIDTH, BAR_WIDTH, FIRST_ROW, LINE = 122, 164, 108, 62, 19
BOLD, GRAY = 'font-weight="bold"', 'fill="#57606a" font-size="12"'


def text_element(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'


class Panel:
    """One mode of one report: burnish's speed on each model, over that of the fastest peer."""

    def __init__(self, report: dict[str, Any], mode: str) -> None:
        section = report["modes"][mode]
        models = {name: row for name, row in section["models"].items() if peers(row)}
        self.title = f"{mode.capitalize()}, {report['precision']}"
        self.batch = section["batch"]
        titles = [ENGINES[key].title for key in ENGINES if any(key in peers(row) for row in models.values())]
        self.peer_lines = textwrap.wrap(", ".join(titles), 20)
        self.gains = {name: ratio(row, fastest_peer(row)) for name, row in models.items()}
        if self.gains:
            self.gains[MEAN] = geometric_mean(self.gains.values())

    def draw(self, left: int, heights: dict[str, int], unit: float) -> list[str]:
        parts = [text_element(left, 22, self.title, BOLD), text_element(left, 38, f"batch {self.batch}", GRAY)]
        for name, gain in self.gains.items():
            y, color = heights[name], "#8c959f" if gain < 1 else "#8a4513" if name == MEAN else "#d98a45"
            parts += [
                f'<rect x="{left}" y="{y - 12}" width="{gain * unit:.1f}" height="14" fill="{color}"/>',
                text_element(left + max(gain, 1) * unit + 5, y, f"{gain:.2f}×", BOLD if name == MEAN else ""),
            ]
        line = f"M{left + unit:.1f} {FIRST_ROW - 16}V{heights[MEAN] + 7}"
        parts.append(f'<path d="{line}" stroke="#24292f" stroke-dasharray="3 3"/>')
        for index, text in enumerate(self.peer_lines):
            parts.append(text_element(left, heights[MEAN] + 23 + 14 * index, text, GRAY))
        return parts


def chart(reports: list[dict[str, Any]]) -> str:
    """A row for each model, and a panel for each mode of each report. The reports must be from one machine."""
    panels = [Panel(report, mode) for report in reports for mode in report["modes"]]
    names = [*dict.fromkeys(name for panel in panels for name in panel.gains if name != MEAN), MEAN]
    heights = {name: FIRST_ROW + index * LINE for index, name in enumerate(names)}
    unit = BAR_WIDTH / max([1, *(gain for panel in panels for gain in panel.gains.values())])

    parts = [
        text_element(LABEL_WIDTH - 8, y, TITLES.get(name, name), 'text-anchor="end"') for name, y in heights.items()
    ]
    parts.append(text_element(LABEL_WIDTH - 8, heights[MEAN] + 23, "Peers", f'{GRAY} text-anchor="end"'))
    for index, panel in enumerate(panels):
        parts += panel.draw(LABEL_WIDTH + index * PANEL_WIDTH, heights, unit)
    bottom = heights[MEAN] + 30 + 14 * max(len(panel.peer_lines) for panel in panels)
    parts.append(text_element(8, bottom, f"Speed over the fastest peer's (dashed), on {machine(reports[0])}", GRAY))
    size = f'width="{LABEL_WIDTH + max(len(panels), 3) * PANEL_WIDTH}" height="{bottom + 10}"'
    font = 'font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#24292f"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    print(chart([json.loads(Path(path).read_text()) for path in sys.argv[1:]]), end="")
