"""A handler that can be broken and mended."""


class Till:
    """The handler `bill`, which raises `error` if there is one, and else notes its run."""

    def __init__(self, scheduler, clock):
        self.error = ValueError("declined")
        self.paid = []
        self._clock = clock
        scheduler.handler(name="bill", retries=1, backoff="1s")(self.bill)

    def bill(self, run, context, events):
        if self.error:
            raise self.error.with_traceback(None)
        self.paid.append((run.id, run.due.hour, [event.data for event in events] or context))

    async def wait(self, span):
        await self._clock.advance(span, raise_errors=False)
