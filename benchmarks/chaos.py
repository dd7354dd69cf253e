"""The chaos test at length: `python -m benchmarks.chaos`. It fails if a promise is broken."""

import argparse
import asyncio
import sys
import time
from collections import Counter

from tests.promises.chaos.rounds import FAULTS_PER_ROUND, survive

_MOST_SHOWN_OF_A_ROUND = 10


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--firings", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=1_000)
    parser.add_argument("--round", type=int, default=FAULTS_PER_ROUND, help="faults to an audit")
    parser.add_argument("--seed", type=int, default=0, help="for the order of the faults")
    options = parser.parse_args()
    if not 0 < options.faults <= options.firings or options.round < 1:
        parser.error("there must be at least one fault to a round, and one firing to a fault")
    if broken := asyncio.run(_run(options.firings, options.faults, options.seed, options.round)):
        sys.exit(f"broken promises: {broken:,}")
    print("every promise held")


async def _run(firings: int, faults: int, seed: int, faults_per_round: int) -> int:
    """Prints as it goes, and returns how many promises were broken."""
    began = time.monotonic()
    counts: Counter[str] = Counter()
    broken = 0
    try:
        async for played in survive(firings, faults, seed, faults_per_round):
            counts += played.counts + Counter(f"faults: {each.kind}" for each in played.faults)
            broken += len(played.broken_promises)
            for promise in played.broken_promises[:_MOST_SHOWN_OF_A_ROUND]:
                print(f"BROKEN: {promise}")
            done, seconds = played.faults[-1].number, time.monotonic() - began
            print(
                f"{done:,} of {faults:,} faults in {seconds:.0f} s, {broken:,} promises broken, "
                f"about {seconds / done * (faults - done):.0f} s to go",
                flush=True,
            )
    finally:
        for name, number in sorted(counts.items()):
            print(f"{name}: {number:,}")
    return broken


if __name__ == "__main__":
    main()
