"""A panel for each workload and store. The ground is clear, and reads on light and on dark."""

from pathlib import Path
from statistics import median

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.report import Results, figures, name_of
from benchmarks.stores import TITLES
from benchmarks.systems import FLOOR, OURS
from benchmarks.tables import number
from benchmarks.targets import Entry

INK, ACCENT, MUTED = "#767d87", "#2f81f7", "#8c959f"
KEY = (
    "Bars are medians, and lines span the rounds. Each panel has its own scale, from zero. "
    "Slow peers run a shorter backlog.\nNo peer has business days or rrules. "
    "The bare loop is the floor: a driver and a table, with no keys, leases or retries."
)
UNITS = {"rate": "timers/s; more is better", "p99": "ms; less is better"}

# A title, a figure, and the workloads of a panel, each with what its bars add to their names.
PANELS = (
    (
        "running a repeat for each customer",
        "rate",
        {"monthly": "monthly", "cron": "cron", "business": "business days", "rrule": "rrule"},
    ),
    ("running plain one-shots", "rate", {"run": ""}),
    ("call() from one caller", "rate", {"call": "", "call-blocking": "blocking"}),
    ("call() from 100 callers", "rate", {"call-100": ""}),
    ("call_many, a chain for each timer", "rate", {"call-each": ""}),
    ("p99 lateness, set by another process", "p99", {"late-apart": ""}),
)

Bar = tuple[str, str, list[float]]  # A system, a label, and a figure for each round.


def draw(results: Results, path: Path) -> None:
    rows = [
        (title, name, columns)
        for title, name, workloads in PANELS
        if any(columns := [_bars(results, store, name, workloads) for store in TITLES])
    ]
    if not rows:
        raise SystemExit("the chart shows none of these workloads")
    heights = [max(map(len, columns)) for *_, columns in rows]
    with rc_context({"text.color": INK, "font.size": 10, "svg.hashsalt": "fluentsched"}):
        size = 10, 0.22 * sum(heights) + 0.65 * len(rows) + 0.5
        figure = Figure(figsize=size, layout="constrained")
        grid = figure.add_gridspec(len(rows), len(TITLES), hspace=0.08, height_ratios=heights)
        for row, (title, name, columns) in enumerate(rows):
            for column, (store, bars) in enumerate(zip(TITLES.values(), columns, strict=True)):
                if bars:
                    axes = figure.add_subplot(grid[row, column])
                    _panel(axes, title, f"{store}, {UNITS[name]}", bars, heights[row])
        figure.supxlabel(KEY, fontsize=9, linespacing=1.5)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, transparent=True, metadata={"Date": None})


def _bars(results: Results, store: str, name: str, workloads: dict[str, str]) -> list[Bar]:
    def label(entry: Entry) -> str:
        return ", ".join(filter(None, (name_of(entry.system), workloads[entry.workload])))

    return [
        (entry.system, label(entry), values)
        for workload in workloads
        for entry in results
        if entry[:2] == (store, workload)
        and (values := list(figures(results, entry, name).values()))
    ]


def _panel(axes: Axes, title: str, subtitle: str, bars: list[Bar], places: int) -> None:
    widest = max(max(values) for *_, values in bars)
    for place, (system, _, values) in enumerate(bars):
        colour = ACCENT if system == OURS else MUTED
        axes.barh(place, median(values), 0.65, color=colour, ec=colour, fill=system != FLOOR)
        axes.hlines(place, min(values), max(values), color=INK, linewidth=1.2)
        axes.text(max(values) + widest * 0.02, place, number(median(values)), va="center")
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold", pad=17)
    axes.annotate(subtitle, (0, 1), (0, 3), "axes fraction", "offset points", fontsize=9)
    axes.set(xlim=(0, widest * 1.25), ylim=(places - 0.5, -0.5), xticks=[], frame_on=False)
    axes.set_yticks(range(len(bars)), [label for _, label, _ in bars])
    axes.tick_params(length=0, labelcolor=INK)
