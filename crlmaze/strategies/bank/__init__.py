"""Ours: a bounded bank of small copies of the network, chosen by the frames. See docs/bank.md."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from crlmaze.inputs import Count, Fraction, Model
from crlmaze.strategies.switching import Chooser, Switching

if TYPE_CHECKING:
    from torch import Tensor

    from crlmaze.agent.a2c import Rollout
    from crlmaze.strategies.bank.statistics import Meter

# The most that fit, with the learner's own weights, in four times the network's size.
MAX_CONTEXTS = 12
# Neighbouring steps look alike, so only every so many are looked at.
COLOUR_STRIDE, STATISTICS_STRIDE = 5, 10


class Bank(Switching):
    """Context k has `state["networks"][k]`, and its signature in `state["cues"][k]`."""

    class Settings(Model):
        contexts: Annotated[Count, Field(le=MAX_CONTEXTS)]
        novelty: Fraction
        signature_updates: Count
        averaging: Annotated[Fraction, Field(lt=1)]
        store_every: Count

    @staticmethod
    def unpack(network: Any) -> dict[str, Tensor]:
        from crlmaze.strategies.bank.packing import unpack

        return unpack(network)

    @staticmethod
    def chooser(cues: Any) -> Chooser:
        from crlmaze.strategies.bank.signatures import Recogniser

        return Recogniser(cues)

    def after_update(self, rollout: Rollout) -> None:
        from crlmaze.strategies.bank.signatures import novelty, pooled, signature

        state, settings = self.state, self.settings
        seen = signature(rollout.frames[::COLOUR_STRIDE].flatten(end_dim=1))
        if not state or novelty(seen, state["cues"][state["context"]]) > settings.novelty:
            self._change_context(seen)
            return
        known = state["cues"][state["context"]]
        # A signature that grew for ever would follow a slow change, and so never notice it.
        if known["rollouts"] < settings.signature_updates:
            state["cues"][state["context"]] = pooled(known, seen)

        state["average"].lerp_(self.learner.weights, 1 - settings.averaging)
        candidate = state["candidate"]
        state["measured"] += 1
        self._meter.measure(candidate, rollout.frames[::STATISTICS_STRIDE], state["measured"])
        if state["measured"] == settings.store_every:
            state["networks"][state["context"]] = candidate
            state.update(candidate=self._packed_average(), measured=0)

    def _change_context(self, seen: dict[str, Any]) -> None:
        from crlmaze.strategies.bank.signatures import novelty

        state, learner = self.state, self.learner
        networks, cues = state.setdefault("networks", []), state.setdefault("cues", [])
        if cues:
            learner.note("alarm")
        least, context = min(
            ((novelty(seen, known), index) for index, known in enumerate(cues)), default=(2, 0)
        )
        if recalled := least <= self.settings.novelty:
            learner.network.load_state_dict(self.unpack(networks[context]))
            learner.note("recall")
        state["average"] = learner.weights.clone()
        if not recalled:
            # In a full bank, the most similar context gives up its place.
            context = len(cues) if len(cues) < self.settings.contexts else context
            cues[context : context + 1] = [seen]
            networks[context : context + 1] = [self._packed_average()]
        state.update(context=context, candidate=self._packed_average(), measured=0)

    def _packed_average(self) -> dict[str, Tensor]:
        from crlmaze.strategies.bank.packing import pack

        network = self.learner.network
        return pack(network.state_dict() | network.split(self.state["average"]))

    @cached_property
    def _meter(self) -> Meter:
        from crlmaze.strategies.bank.statistics import Meter

        return Meter(self.learner)
