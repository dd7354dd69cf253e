"""A worker's part in rate limits: which claims need a permit, and what follows if they get none."""

import json

from fluentsched.client.store_client import StoreClient
from fluentsched.codec.options import digest
from fluentsched.handlers.registry import Handler, Registry
from fluentsched.stores.protocol import Contended
from fluentsched.stores.rates import (
    START_WITHIN,
    Allowance,
    Applicant,
    Limiter,
    Paced,
    Pacing,
    Permit,
)
from fluentsched.stores.rows.turns import Claim, Exchange, Exchanged
from fluentsched.worker.calling import typed
from fluentsched.worker.follower import Ruling
from fluentsched.worker.settlement import handed_back


class Pacer:
    def __init__(self, client: StoreClient, registry: Registry) -> None:
        self._client = client
        self._registry = registry
        self._unreported: set[Permit] = set()
        self._admitted: list[Claim] = []
        self._start_by = 0

    def pace(self, turn: Exchange, answer: Exchanged, rulings: dict[str, Ruling]) -> Exchanged:
        """Blocks. Takes the claims that now wait in line out of the answer, and adds rulings."""
        now, handlers = self._client.now(), self._registry.by_name
        applicants = {
            claim: Applicant(claim.key, limiter, can_be_held=claim.kind != "start")
            for claim in answer.claims
            if (handler := handlers[claim.handler]).limits.rate
            and claim.key not in answer.cancelled
            and (limiter := _limiter(claim, handler, rulings, now))
        }
        now = self._client.now()  # A `rate_key` may have been slow.
        lines = {each.handler for each in answer.outlooks if each.is_calling(now)}
        calling = [want.handler for want in turn.wants if want.handler in lines]
        self._admitted, self._start_by = [], now + START_WITHIN
        if not (applicants or calling or self._unreported):
            return answer

        paced = self._ask(turn.token, now, list(applicants.values()), calling)
        for claim, (key, limiter, _) in applicants.items():
            if key in paced.admitted:
                self._admitted.append(claim)
                self._unreported.add(Permit(limiter, turn.token))
            elif key not in paced.held:
                again = paced.free_at.get(limiter, now) if claim.kind == "start" else now
                rulings[key] = Ruling(claim, settlement=handed_back(claim, again))
        return answer._replace(
            claims=[claim for claim in answer.claims if claim.key not in paced.held],
            has_more=answer.has_more or bool(applicants) or not paced.is_in_vain,
        )

    def lapsed(self) -> dict[str, Ruling]:
        """Just before the runs start: rulings for those that come too late for their permits."""
        if not self._admitted or (now := self._client.now()) <= self._start_by:
            return {}
        return {
            each.key: Ruling(each, settlement=handed_back(each, now)) for each in self._admitted
        }

    def _ask(self, token: str, now: int, applicants: list[Applicant], calling: list[str]) -> Paced:
        rates = {
            name: Allowance(*handler.limits.rate)
            for name, handler in self._registry.by_name.items()
            if handler.limits.rate
        }
        pacing = Pacing(token, now, rates, applicants, list(self._unreported), calling)
        try:
            paced = self._client.store.pace(pacing)
        except Contended:  # The claims of other handlers must not wait for that lock.
            return Paced(set(), set(), {}, is_in_vain=False)
        self._unreported.clear()
        return paced


def _limiter(
    claim: Claim, handler: Handler, rulings: dict[str, Ruling], now: int
) -> Limiter | None:
    """None if its handler is not going to be called."""
    ruling = rulings.get(claim.key) or Ruling(claim)
    try:
        if ruling.settlement or ruling.read(now).excused():
            return None
        rate_key = handler.limits.rate_key
        value = rate_key(typed(handler, json.loads(claim.context))) if rate_key else None
        name = json.dumps([claim.handler, value], sort_keys=True, default=str)
    except BaseException as error:
        rulings[claim.key] = ruling._replace(error=error)
        return None
    return Limiter(digest(name), claim.handler)
