"""A worker that runs what is due, and leaves."""

from fluentsched.client.store_client import StoreClient
from fluentsched.errors import ChainError
from fluentsched.runtime.threads import follow
from fluentsched.worker.budget import Budget
from fluentsched.worker.service import Service


async def run_due(service: Service, client: StoreClient, budget: Budget) -> int | None:
    """Return when there is next work. A worker that was running is used, and left running."""
    if client.host is not None:
        raise ChainError("run_due would never end under `with override`; use clock.advance('0s')")
    is_ours = not service.is_working
    if not is_ours and service.worker is not None and service.worker.waits_for_the_caller:
        raise ChainError("run_due would wait for its own caller, which holds up the worker")
    try:
        await service.start()
        worker = service.worker
        assert worker is not None
        await worker.run_due(budget)
        if is_ours:
            worker.stop(budget.for_grace, is_over_budget=not budget.for_work)
            await follow(worker.stopped)
        return await client.ask(worker.next_due)
    finally:
        if is_ours:
            await service.stop("0s")
