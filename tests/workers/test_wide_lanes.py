"""A wide lane among processes, in real time."""

from itertools import accumulate

from tests.waiting import until

WIDTH = 4


async def test_it_fills_its_width_and_never_exceeds_it(client, journal):
    def timer(n):
        chain = client.now().in_lane("tenant", WIDTH).priority(0 if n % 7 else 5)
        context = {"seconds": 0.2 if n < WIDTH else 0.01 * (n % 3), "failures": n % 9 == 8}
        return chain.with_key(f"k{n}"), "limited" if n % 5 == 0 else "work", context

    await client.call_many(map(timer, range(40)))
    for n in range(40, 60):
        chain, handler, context = timer(n)
        await chain.call(handler, context)
        await client.pause(f"k{n - 10}")
        await client.trigger(f"k{n - 5}")
        await client.resume(f"k{n - 10}")

    async def are_done():
        return not await client.timers()

    await until(are_done)
    entries = journal()
    assert {entry.key for entry in entries} == {f"k{n}" for n in range(60)}
    assert len({entry.pid for entry in entries}) > 1
    assert max(accumulate(1 if entry.event == "began" else -1 for entry in entries)) == WIDTH
