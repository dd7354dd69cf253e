"""fluentsched with few timers and with many, when idle, on import, and on disk."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.footprint import footprint
from benchmarks.growth import costs
from benchmarks.growth.imports import imports
from benchmarks.growth.shelf import Shelf, fill_shelf
from benchmarks.options import add_choice, amount, common_parser, count
from benchmarks.stores import TITLES, Stores
from benchmarks.tables import Rows, table


def main() -> None:
    options = read_options()
    if "stored" in options.part:
        compare_sizes(options)
    if options.fill_only:
        return
    if "import" in options.part:
        show(["import", "ms", "ours over theirs", "at most 1"], imports(options.rounds))
    with Stores() as stores:
        if "idle" in options.part:
            rows = (row for store in options.store for row in costs.idle(stores, store, options))
            show(["store", "an idle worker, % of a core", "target", "holds"], rows)
        if "footprint" in options.part:
            rows = (
                [TITLES[store], *row]
                for store in options.store
                for row in footprint(stores, store, options.base)
            )
            show(["store", "footprint", "figure"], rows)
        print(f"\n{stores.describe(options.store)}. Rounds: {options.rounds}.")
    print("Figures are medians, with the least and the most in brackets.")


def compare_sizes(options: Namespace) -> None:
    sizes = options.base, options.size
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(TemporaryDirectory("", "fluentsched-")))
        fill_shelf(folder, options.store, sizes)
        if options.fill_only:
            return
        shelf = stack.enter_context(Shelf(folder))
        for store in options.store:
            head = [f"{TITLES[store]}, with this many stored", *(f"{size:,}" for size in sizes)]
            show([*head, "ratio", "target", "holds"], costs.stored(shelf, store, options))


def show(head: list[str], rows: Rows) -> None:
    print(f"\n{table(head, list(rows))}", flush=True)


def read_options() -> Namespace:
    parser = common_parser("benchmarks.growth", __doc__)
    add_choice(parser, "--part", ("stored", "idle", "import", "footprint"))
    parser.add_argument("--size", type=count, default=10_000_000, help="many; default: 10000000")
    parser.add_argument(
        "--base",
        type=count,
        default=10_000,
        help="few, and the size for idle and footprint; default: 10000",
    )
    parser.add_argument("--idle", type=amount, default=10, help="seconds a round; default: 10")
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="FOLDER",
        help="keep the filled stores here, and use those that are there; they last three days",
    )
    parser.add_argument("--fill-only", action="store_true", help="with --keep: measure nothing")
    options = parser.parse_args()
    if options.fill_only and not options.keep:
        parser.error("--fill-only needs --keep")
    return options


if __name__ == "__main__":
    main()
