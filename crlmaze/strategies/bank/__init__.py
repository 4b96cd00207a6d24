"""Ours: a bounded bank of small copies of the network, chosen by the frames. See docs/bank.md."""

__lazy_modules__ = [
    "torch",
    "crlmaze.agent.rollout",
    "crlmaze.strategies.bank.packing",
    "crlmaze.strategies.bank.signatures",
    "crlmaze.strategies.bank.statistics",
]

from functools import cached_property
from typing import Annotated, Any

from pydantic import Field
from torch import Tensor

from crlmaze.agent.rollout import Rollout
from crlmaze.inputs import Count, Fraction, Model
from crlmaze.strategies.bank.packing import pack, unpack
from crlmaze.strategies.bank.signatures import Recogniser, novelty, pooled, signature
from crlmaze.strategies.bank.statistics import StatisticsEstimator
from crlmaze.strategies.switching import Chooser, Switching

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

    needs_papers_network = True

    @staticmethod
    def unpack(network: Any) -> dict[str, Tensor]:
        return unpack(network)

    @staticmethod
    def chooser(cues: Any) -> Chooser:
        return Recogniser(cues)

    def after_update(self, rollout: Rollout) -> None:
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
        self._statistics.measure(candidate, rollout.frames[::STATISTICS_STRIDE], state["measured"])
        if state["measured"] == settings.store_every:
            state["networks"][state["context"]] = candidate
            state.update(candidate=self._packed_average(), measured=0)

    def _change_context(self, seen: dict[str, Any]) -> None:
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
        network = self.learner.network
        return pack(network.state_dict() | network.split(self.state["average"]))

    @cached_property
    def _statistics(self) -> StatisticsEstimator:
        return StatisticsEstimator(self.learner)
