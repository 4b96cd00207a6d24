"""Ours: a bounded bank of small copies of the network, chosen by the frames. See docs/bank.md."""

__lazy_modules__ = [
    "torch",
    "crlmaze.agent.rollout",
    "crlmaze.strategies.bank.packing",
    "crlmaze.strategies.bank.shapes",
    "crlmaze.strategies.bank.signatures",
    "crlmaze.strategies.bank.statistics",
]

from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, model_validator
from torch import Tensor

from crlmaze.agent.rollout import Rollout
from crlmaze.inputs import BadKey, Count, Fraction, Integer, Model
from crlmaze.strategies.bank.packing import pack, unpack
from crlmaze.strategies.bank.shapes import novelty as shape_novelty
from crlmaze.strategies.bank.shapes import signature as shape_signature
from crlmaze.strategies.bank.signatures import Recogniser, Signature, novelty, pooled, signature
from crlmaze.strategies.bank.statistics import StatisticsEstimator
from crlmaze.strategies.switching import Chooser, Switching

# The large layer's number of rows.
FULL_RANK = 128
# Among stored networks' numbers, the learner's own.
OWN = -1
# Neighbouring steps look alike, so only every so many are looked at.
COLOUR_STRIDE, STATISTICS_STRIDE = 5, 10


class Bank(Switching):
    """Context k has `state["networks"][k]`, and its signature in `state["cues"][k]`."""

    class Settings(Model):
        contexts: Count
        novelty: Fraction
        signature_updates: Count
        averaging: Annotated[Fraction, Field(lt=1)]
        store_every: Count
        rank: Annotated[Count, Field(le=FULL_RANK)] = FULL_RANK
        # No share is above 1, so that value leaves shapes out.
        shape_novelty: Annotated[Fraction, Field(gt=0)] = 1
        auditions: Annotated[Integer, Field(ge=0)] = 0

        @model_validator(mode="after")
        def _fits_in_four_networks(self) -> Self:
            # In networks: the small layers, the large one, its basis, and the signatures. The
            # learner's own network and its average take two of the four.
            packed = 0.0125 + 0.125 * self.rank / FULL_RANK + 3.1e-5 * (self.rank % FULL_RANK)
            cues = 0.0159 + 0.0067 * (self.shape_novelty < 1)
            if self.contexts > (most := int((1.99 - packed) / (packed + cues))):
                raise BadKey(("contexts",), f"{most} fit at rank {self.rank}, got {self.contexts}")
            return self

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
        if settings.shape_novelty < 1:
            seen["shapes"] = shape_signature(rollout.frames[::COLOUR_STRIDE], rollout.rewards)
        if not state or self._excess(seen, known := state["cues"][state["context"]]) > 1:
            self._change_context(seen)
            if "audition" in state:
                self._audition(rollout)
            return
        if "shapes" in seen:
            # These go on growing, since they follow the agent's habits more than colours do.
            known["shapes"] = known["shapes"] + seen["shapes"]
        # A signature that grew for ever would follow a slow change, and so never notice it.
        if known["rollouts"] < settings.signature_updates:
            state["cues"][state["context"]] = pooled(known, seen)
        if "audition" in state:
            self._audition(rollout)
            return

        state["average"].lerp_(self.learner.weights, 1 - settings.averaging)
        candidate = state["candidate"]
        state["measured"] += 1
        self._statistics.measure(candidate, rollout.frames[::STATISTICS_STRIDE], state["measured"])
        if state["measured"] == settings.store_every:
            state["networks"][state["context"]] = candidate
            state.update(candidate=self._packed_average(), measured=0)

    def _excess(self, seen: Signature, known: Signature) -> float:
        """Novelty over its threshold: above 1, the known context is not the one that was seen."""
        excess = novelty(seen, known) / max(self.settings.novelty, 1e-12)
        if "shapes" not in seen:
            return excess
        share = shape_novelty(seen["shapes"], known["shapes"])
        return max(excess, share / self.settings.shape_novelty)

    def _change_context(self, seen: Signature) -> None:
        state, learner = self.state, self.learner
        networks, cues = state.setdefault("networks", []), state.setdefault("cues", [])
        if cues:
            learner.note("alarm")
        state.pop("audition", None)
        excesses = [self._excess(seen, known) for known in cues]
        context = min(range(len(cues)), key=excesses.__getitem__, default=0)
        if recalled := bool(cues) and excesses[context] <= 1:
            learner.network.load_state_dict(self.unpack(networks[context]))
            learner.note("recall")
        state["average"] = learner.weights.clone()
        if not recalled:
            # In a full bank, the most similar context gives up its place.
            context = len(cues) if len(cues) < self.settings.contexts else context
            cues[context : context + 1] = [seen]
            networks[context : context + 1] = [self._packed_average()]
            # The learner's own network stands for the context that has just ended.
            others = [k for k in range(len(cues)) if k not in (context, state.get("context"))]
            if others := sorted(others, key=excesses.__getitem__)[: self.settings.auditions]:
                state["audition"] = {"players": [OWN, *others], "earned": []}
        state.update(context=context, candidate=self._packed_average(), measured=0)

    def _audition(self, rollout: Rollout) -> None:
        """Let networks play a rollout each until one earns something, and go on from the best."""
        state, learner = self.state, self.learner
        players, earned = state["audition"]["players"], state["audition"]["earned"]
        earned.append(float(rollout.mean_reward))
        is_over = earned[-1] > 0 or len(earned) == len(players)
        player = players[earned.index(max(earned)) if is_over else len(earned)]
        if player == OWN:
            # The average has stood still since the change.
            learner.weights = state["average"]
        else:
            learner.network.load_state_dict(self.unpack(state["networks"][player]))
        if len(earned) > 1:
            learner.note("audition")
        if is_over:
            del state["audition"]
            state["average"] = learner.weights.clone()
            state["candidate"] = self._packed_average()

    def _packed_average(self) -> dict[str, Tensor]:
        network = self.learner.network
        return pack(network.state_dict() | network.split(self.state["average"]), self.settings.rank)

    @cached_property
    def _statistics(self) -> StatisticsEstimator:
        return StatisticsEstimator(self.learner)
