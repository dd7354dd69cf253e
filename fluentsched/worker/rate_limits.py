"""A worker's part in rate limits: which claims need a permit, and what follows if they get none."""

import json
from functools import partial

from fluentsched.client.store_client import StoreClient
from fluentsched.codec.context import read_context
from fluentsched.codec.options import digest
from fluentsched.handlers.registry import Handler, Registry
from fluentsched.stores import rate_limits
from fluentsched.stores.rate_limits import Allowance, Limiter, Paced, Pacing, Permit
from fluentsched.stores.rows import Claim, Exchange, Exchanged, Want
from fluentsched.stores.store import Contended
from fluentsched.worker.calls import typed
from fluentsched.worker.firings import Admission, handed_back


class Pacer:
    def __init__(self, client: StoreClient, registry: Registry) -> None:
        self._client = client
        self._registry = registry
        self._unreported: set[Permit] = set()
        self._admitted: list[Claim] = []
        self._start_by = 0

    def is_needed(self, wants: list[Want]) -> bool:
        """Whether any of these handlers has a rate, or there are starts to report."""
        handlers = self._registry.by_name
        return bool(self._unreported) or any(handlers[want.handler].limits.rate for want in wants)

    def pace(
        self, turn: Exchange, answer: Exchanged, admissions: dict[int, Admission]
    ) -> Exchanged:
        """Take the claims that now wait in line out of the answer. This blocks."""
        now, handlers = self._client.now(), self._registry.by_name
        applicants = [
            (claim, limiter)
            for claim in answer.claims
            if (handler := handlers[claim.handler]).limits.rate
            and claim.id not in answer.cancelled
            and (limiter := _limiter(claim, handler, admissions, now))
        ]
        now = self._client.now()  # A `rate_key` may have been slow.
        lines = {each.handler for each in answer.outlooks if each.is_calling(now)}
        calling = [want.handler for want in turn.wants if want.handler in lines]
        self._admitted, self._start_by = [], now + rate_limits.START_WITHIN
        if not (applicants or calling or self._unreported):
            return answer

        rates, started = allowances(self._registry), list(self._unreported)
        paced = self._ask(Pacing(turn.token, now, rates, applicants, started, calling))
        for claim, limiter in applicants:
            if claim.id in paced.admitted:
                self._admitted.append(claim)
                self._unreported.add(Permit(limiter, turn.token))
            elif claim.id not in paced.held:
                admissions[claim.id] = Admission(claim, settlement=handed_back(claim, now))
        return answer._replace(
            claims=[claim for claim in answer.claims if claim.id not in paced.held],
            has_more=answer.has_more or bool(applicants) or not paced.is_in_vain,
        )

    def lapsed(self) -> dict[int, Admission]:
        """Just before the runs start, hand back those that come too late for their permits."""
        if not self._admitted or (now := self._client.now()) <= self._start_by:
            return {}
        return {
            each.id: Admission(each, settlement=handed_back(each, now)) for each in self._admitted
        }

    def _ask(self, pacing: Pacing) -> Paced:
        store = self._client.store
        try:
            paced = store.perform("worker", partial(rate_limits.pace, store.sql, pacing))
        except Contended:  # The claims of other handlers must not wait for that lock.
            return Paced(set(), set(), is_in_vain=False)
        self._unreported.clear()
        return paced


def allowances(registry: Registry) -> dict[str, Allowance]:
    return {
        name: Allowance(*handler.limits.rate) if handler.limits.rate else rate_limits.UNLIMITED
        for name, handler in registry.by_name.items()
    }


def _limiter(
    claim: Claim, handler: Handler, admissions: dict[int, Admission], now: int
) -> Limiter | None:
    """None if its handler is not going to be called."""
    admission = admissions.get(claim.id) or Admission(claim)
    try:
        if admission.settlement or admission.read(now).excused():
            return None
        rate_key = handler.limits.rate_key
        value = rate_key(typed(handler, *read_context(claim.context))) if rate_key else None
        rate_name = handler.limits.rate_name
        shared = None if rate_name is None else _id("shared", rate_name, value)
        return Limiter(_id(claim.handler, value), claim.handler, shared)
    except BaseException as error:
        admissions[claim.id] = admission._replace(error=error)
        return None


def _id(*names: object) -> str:
    return digest(json.dumps(names, sort_keys=True, default=str))
