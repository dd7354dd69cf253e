"""A worker follows a stored recurrence."""

RULE = "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU,SU;COUNT=16 EXDATE;VALUE=DATE:20270112"


async def test_it_fires_what_preview_lists_across_a_restart(open_scheduler, url, clock):
    dues = []
    before, after = (open_scheduler(url, clock=clock) for _ in range(2))
    for scheduler in (before, after):
        scheduler.handler(name="note")(lambda run: dues.append(run.due))
    chain = before.rrule(RULE).at("2:30").in_timezone("Europe/Berlin")
    expected = chain.preview(20)

    await before.start()
    await chain.call("note")
    await clock.advance("2months")
    await before.stop()
    await after.start()
    await clock.advance("4months")

    assert dues == expected
    assert len(dues) == 15
