"""The chaos test at length: `python -m benchmarks.chaos`. It fails if a promise is broken."""

import argparse
import asyncio
import time

from tests.promises.chaos import KINDS, survive


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--timers", type=int, default=100_000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="for the order of the faults")
    options = parser.parse_args()
    if not 0 < options.faults <= options.timers:
        parser.error("there must be at least one fault, and at least one timer for each")

    began = time.monotonic()
    counts = asyncio.run(survive(options.timers, options.faults, options.seed))
    print(f"every promise held, in {time.monotonic() - began:.0f} s")
    for fate in "stored", "not stored", "in doubt":
        print(f"calls {fate}: {counts.calls[fate]:,}")
    for kind in KINDS:
        print(f"{kind}: {counts.faults[kind]} faults, {counts.runs_lost[kind]:,} runs taken over")
    print(f"runs begun again: {counts.repeats:,}")
    for name, number in counts.steered.items():
        print(f"{name}: {number:,}")


if __name__ == "__main__":
    main()
