"""fluentsched beside its peers and a bare loop, each measured in a fresh process and store.

It needs PostgreSQL's programs, and starts its own server. For a quick look without one:
--store sqlite --workload monthly run call --rounds 1. The system `floor` is the bare loop.
benchmarks/README.md has the method, and the other benchmarks.
"""

import sys
from argparse import Namespace
from importlib.metadata import version
from pathlib import Path

from benchmarks.options import add_choice, amount, common_parser
from benchmarks.report import is_sound, report
from benchmarks.rounds import Rounds
from benchmarks.stores import Stores
from benchmarks.systems import ENTRANTS, FLOOR
from benchmarks.targets import Entry
from benchmarks.workloads import WORKLOADS

CHART = Path(__file__).parents[1] / "docs/images/performance.svg"
LEAST_ROUNDS = 3


def main() -> None:
    options = read_options()
    if not (entries := chosen_entries(options)):
        raise SystemExit("none of these systems takes part in these workloads on these stores")
    with Stores() as stores:
        print(f"{stores.describe(options.store)}.")
        systems = dict.fromkeys(entry.system for entry in entries if entry.system != FLOOR)
        print(", ".join(f"{name} {version(name)}" for name in systems))
        print(f"Rounds: {options.rounds}. Scale: {options.scale:g}. Polling: {options.poll:g} s.")
        if options.scale < 1 or options.rounds < LEAST_ROUNDS:
            print("A quick look: counts and durations are scaled, and verdicts are noisy.")
        rounds = Rounds(entries, stores, options)
        try:
            rounds.run()
        finally:  # A run that is interrupted still gives what it has.
            print("\nFigures are medians, with the least and the most in brackets.\n")
            print(report(rounds.results), flush=True)
            if options.chart:
                from benchmarks.chart import draw  # matplotlib is slow to import.

                draw(rounds.results, options.chart)
                print(f"\nDrew {options.chart}")
    if not all(is_sound(rounds.results, entry) for entry in entries):
        raise SystemExit("a measurement failed, or some timers did not run exactly once")


def read_options() -> Namespace:
    parser = common_parser("benchmarks", __doc__)
    titles = (f"  {name:18}{each.title}" for name, each in WORKLOADS.items())
    parser.epilog = "\n".join(["workloads:", *titles])
    add_choice(parser, "--workload", WORKLOADS)
    add_choice(parser, "--system", (entrant.name for entrant in ENTRANTS))
    parser.add_argument(
        "--scale", type=amount, default=1.0, help="multiplies every count and duration; default: 1"
    )
    parser.add_argument(
        "--poll", type=amount, default=0.05, help="seconds between a peer's polls; default: 0.05"
    )
    parser.add_argument(
        "--chart",
        type=Path,
        default=None if sys.argv[1:] else CHART,
        help="a .svg or .png to draw; a run with no options redraws the one in docs/images",
    )
    return parser.parse_args()


def chosen_entries(options: Namespace) -> list[Entry]:
    return [
        Entry(store, name, entrant.name)
        for store in options.store
        for name, workload in WORKLOADS.items()
        if name in options.workload and store in workload.stores
        for entrant in ENTRANTS
        if entrant.store == store and entrant.name in options.system and workload.admits(entrant)
    ]


if __name__ == "__main__":
    main()
