"""How a network plays and learns, and all that a strategy can reach.

`play` and `update` are one update from top to bottom. A learner supplies `loss`, and may replace
`act` and `batches`.
"""

# Planning reads a learner's settings, and should not wait for torch.
__lazy_modules__ = [
    "torch",
    "crlmaze.agent.building",
    "crlmaze.agent.hardware",
    "crlmaze.agent.importance",
    "crlmaze.agent.losses",
    "crlmaze.agent.passes",
    "crlmaze.agent.penalty",
    "crlmaze.agent.rollout",
    "crlmaze.agent.vectors",
    "crlmaze.envs.batch",
    "crlmaze.envs.stream",
]

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from statistics import fmean
from typing import Any, ClassVar, Protocol, SupportsFloat

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crlmaze.agent.building import build_network, build_optimiser
from crlmaze.agent.hardware import Hardware
from crlmaze.agent.hooks import refuse_uncalled
from crlmaze.agent.importance import Objective, add_gradient_powers, fisher_terms
from crlmaze.agent.losses import a2c_loss, write_norm_gradient
from crlmaze.agent.passes import Runner
from crlmaze.agent.penalty import Penalty
from crlmaze.agent.rollout import Rollout
from crlmaze.agent.vectors import Vectors
from crlmaze.config.settings import AgentSettings
from crlmaze.envs.batch import Purpose
from crlmaze.envs.stream import EpisodeStream
from crlmaze.errors import DivergedError, InputError
from crlmaze.inputs import Model

# Gives that many batches of new episodes, one after another, on the maps being trained on.
type FreshGames = Callable[[int], Iterator[EpisodeStream]]


class Hooks(Protocol):
    """What a strategy does around each step of the optimiser."""

    def extra_loss(self, rollout: Rollout) -> Tensor | None: ...
    def before_step(self, rollout: Rollout) -> None: ...
    def after_step(self, rollout: Rollout) -> None: ...


class Learner:
    class Settings(Model):
        """The keys that the learner takes under `learner_settings`."""

    # Training keys that this learner does not read, and that users therefore may not set.
    unused: ClassVar[tuple[str, ...]] = ()
    # False saves the memory of the acting passes' graph, if `batches` computes its own outputs.
    learns_from_acting_pass: ClassVar[bool] = True

    def __init__(
        self, settings: AgentSettings, seed: int, hardware: Hardware, fresh_games: FreshGames
    ) -> None:
        self.settings = settings
        self.options: Any = self.Settings.model_validate(settings.learner_settings)
        self.network: Any = build_network(settings, seed).to(hardware.device)
        self._vectors = Vectors(self.network)
        self.optimiser = build_optimiser(settings, self.network)
        self.penalty = Penalty()
        self.updates = self._version = 0
        self.events: list[str] = []
        self.scalars: dict[str, float] = {}
        self.state: dict[str, Any] = {}
        self.hardware = hardware
        self._seed, self._device, self._fresh_games = seed, hardware.device, fresh_games
        self._runner = Runner(self.network, hardware)
        self._weights_are_differentiable = False
        self._average: Tensor | None = None
        self._reseed()

    def play(self, games: EpisodeStream, with_graph: bool = False) -> Rollout:
        steps, count = self.settings.rollout_steps, self.settings.instances
        frames = torch.empty(
            steps, *games.frames.shape, dtype=torch.uint8, pin_memory=self._device.type == "cuda"
        )
        actions = np.empty((steps, count), np.int64)
        rewards, ended = np.empty((steps, count), np.float32), np.empty((steps, count), bool)
        with torch.set_grad_enabled(with_graph or self.learns_from_acting_pass):
            passes = self._runner.passes()
            for step in range(steps):
                frames[step] = torch.from_numpy(games.frames)
                logits = passes.add(frames[step])()
                actions[step] = self.act(logits.cpu(), self._exploration)
                rewards[step], ended[step] = games.step(actions[step].tolist())
            outputs = passes.outputs()
        played = {"actions": actions, "rewards": rewards, "ended": ended}
        on_device = {key: torch.from_numpy(array).to(self._device) for key, array in played.items()}
        return Rollout(frames, **outputs._asdict(), **on_device, version=self._version)

    def update(self, rollout: Rollout, strategy: Hooks) -> tuple[float, float]:
        """Returns the learner's loss and what the strategy added, as means over the steps."""
        losses, additions = [], []
        for batch in self.batches(rollout):
            with self._building_a_loss():
                extra = strategy.extra_loss(batch)
                loss = self.loss(batch)
                self.optimiser.zero_grad()
                norms, gradient = self._norm_term()
                added = self.penalty.add_gradient(self._vectors.weights(), gradient)
                # One pass, so that a hook on a parameter sees the whole of its gradient. The graph
                # stays for `before_step`.
                torch.autograd.backward(
                    [loss if extra is None else loss + extra, self.weights],
                    [None, gradient],
                    retain_graph=True,
                )
                losses.append((loss + norms).item())
                additions.append(added + (0 if extra is None else extra.item()))
                self._require_finite(losses[-1] + additions[-1])
                strategy.before_step(batch)
            self.optimiser.step()
            self._version += 1
            strategy.after_step(batch)
        if self._average is not None:
            self._average.lerp_(self.weights, 1 - self.settings.weight_averaging)
        elif self.settings.weight_averaging:
            self.restart_average()
        self.updates += 1
        self._reseed()
        return fmean(losses), fmean(additions)

    def act(self, logits: Tensor, random: np.random.Generator) -> NDArray[np.int64]:
        """One action an instance: the best, except that at some steps all act at random."""
        if random.random() < self.settings.exploration:
            return random.integers(logits.shape[1], size=len(logits))
        return logits.argmax(1).numpy()

    def batches(self, rollout: Rollout) -> Iterator[Rollout]:
        """The optimiser takes one step on each of these."""
        yield rollout

    def loss(self, batch: Rollout) -> Tensor:
        raise NotImplementedError

    def replayed(self, rollout: Rollout, steps: Tensor | slice = slice(None)) -> Rollout:
        """Some steps of a rollout, with the outputs that the present weights give."""
        kept = {k: getattr(rollout, k)[steps] for k in ("frames", "actions", "rewards", "ended")}
        outputs = self._runner.outputs(kept["frames"])
        return Rollout(**kept, **outputs._asdict(), version=self._version)

    def forward(self, frames: Tensor, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """Logits and values of uint8 frames [..., 120, 160, 3], under the rollout's statistics."""
        logits, values = self._runner.passes().beside(
            frames.reshape(-1, *frames.shape[-3:]), rollout, rollout.version == self._version
        )
        return logits.reshape(*frames.shape[:-3], -1), values.reshape(frames.shape[:-3])

    @property
    def weights(self) -> Tensor:
        """All parameters as one live vector, which carries gradients while a loss is built."""
        vectors = self._vectors
        if self._weights_are_differentiable and torch.is_grad_enabled():
            return vectors.differentiable_weights()
        return vectors.weights()

    @weights.setter
    def weights(self, values: Tensor) -> None:
        self._vectors.weights().copy_(values.detach())

    @property
    def average(self) -> Tensor:
        """The weights that are tested: with `weight_averaging`, their moving average."""
        return self._vectors.weights() if self._average is None else self._average

    def restart_average(self) -> None:
        """Call after setting the weights to something else, or tests would mix old with new."""
        if self.settings.weight_averaging:
            self._average = self._vectors.weights().clone()

    def tested_network(self) -> dict[str, Tensor]:
        """The `state_dict`, with `average` in the place of the parameters."""
        averages = {id(self._vectors.parameters[k]): v for k, v in self.split(self.average).items()}
        # By identity, since a shared parameter stands under several names.
        tensors = self.network.state_dict(keep_vars=True)
        return {name: averages.get(id(each), each).detach() for name, each in tensors.items()}

    @property
    def gradient(self) -> Tensor:
        """All parameters' `grad` as one live vector."""
        return self._vectors.gradient()

    @gradient.setter
    def gradient(self, values: Tensor) -> None:
        self._vectors.gradient().copy_(values.detach())

    def split(self, vector: Tensor) -> dict[str, Tensor]:
        """Views of a vector with one entry per weight, shaped and named as the parameters."""
        return self._vectors.split(vector)

    def gradient_of(self, loss: Tensor) -> Tensor:
        """As one vector, with zeros for frozen and unused parameters. Changes no `grad`."""
        vector = torch.zeros_like(self._vectors.weights())
        trained = {k: p for k, p in self._vectors.parameters.items() if p.requires_grad}
        found = torch.autograd.grad(
            loss, list(trained.values()), retain_graph=True, materialize_grads=True
        )
        views = self.split(vector)
        for name, gradient in zip(trained, found, strict=True):
            views[name].copy_(gradient)
        return vector

    def consolidate(self, anchor: Tensor, stiffness: Tensor | float) -> None:
        """Add stiffness/2 (weights - anchor)^2 to all later losses."""
        self.penalty.add(anchor, stiffness)
        self.note("consolidation")

    def note(self, event: str) -> None:
        """Put a word in this update's line of the log."""
        self.events.append(event)

    def log(self, **scalars: SupportsFloat) -> None:
        """Put numbers in this update's line of the log, and in TensorBoard."""
        for name, value in scalars.items():
            self.scalars[name] = value.item() if isinstance(value, Tensor) else float(value)

    def squared_gradient(self, episodes: int) -> Tensor:
        """The square of the paper's loss's gradient over one rollout of new episodes."""
        settings, total, batches = self.settings, torch.zeros_like(self._vectors.weights()), 0
        with torch.enable_grad():
            for rollout in self._fresh_rollouts(episodes, with_graph=True):
                total += self.gradient_of(
                    a2c_loss(rollout, settings.discount, settings.reward_scale)
                )
                batches += 1
                # Or two rollouts' activations would be held at once.
                del rollout
        return total.div_(batches).add_(self._norm_term()[1]).square_()

    def fisher_diagonal(self, episodes: int) -> Tensor:
        """The policy's Fisher information, per frame, over one rollout of new episodes."""
        return self.gradient_moment(fisher_terms, 2, episodes)

    def gradient_moment(self, objective: Objective, power: int, episodes: int) -> Tensor:
        """The mean over new episodes' frames of |gradient|^power, summed over the terms."""
        totals, count = torch.zeros_like(self._vectors.weights()), 0
        for rollout in self._fresh_rollouts(episodes, with_graph=False):
            steps = rollout.frames.to(self._device)
            del rollout
            modes = {module: module.training for module in self.network.modules()}
            self.network.eval()
            for frames in steps:
                add_gradient_powers(self.network, frames, objective, power, self.split(totals))
                count += len(frames)
            for module, mode in modes.items():
                module.training = mode
        return totals / count

    @classmethod
    @cache
    def check_hooks(cls) -> None:
        if cls.loss is Learner.loss:
            raise InputError(f"{cls.__name__}: needs a method loss(batch)")
        refuse_uncalled(cls, [name for name in vars(Learner) if not name.startswith("_")], {})

    def checkpoint(self) -> dict[str, Any]:
        modules, parameters = self.network.named_modules(), self.network.named_parameters()
        return {
            "network": self.network.state_dict(),
            "frozen": [name for name, parameter in parameters if not parameter.requires_grad],
            "evaluating": [name for name, module in modules if not module.training],
            "optimiser": self.optimiser.state_dict(),
            "penalty": vars(self.penalty),
            "updates": self.updates,
            "state": self.state,
            "average": self._average,
            "generators": [g.bit_generator.state for g in (self._exploration, self.random)],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.network.load_state_dict(saved["network"])
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(name not in saved["frozen"])
        for name, module in self.network.named_modules():
            module.training = name not in saved["evaluating"]
        self.optimiser.load_state_dict(self.optimiser.state_dict() | saved["optimiser"])
        self.penalty = Penalty(**saved["penalty"])
        self.updates, self.state = saved["updates"], saved["state"]
        self._average = saved.get("average")
        self._exploration.bit_generator.state, self.random.bit_generator.state = saved["generators"]

    @contextmanager
    def _building_a_loss(self) -> Iterator[None]:
        self._weights_are_differentiable = True
        try:
            yield
        finally:
            self._weights_are_differentiable = False

    def _norm_term(self) -> tuple[Tensor, Tensor]:
        """`norm_penalty` times the sum of the parameter tensors' norms, and its gradient."""
        weights = self._vectors.weights()
        gradient = torch.empty_like(weights)
        pairs = zip(self.split(weights).values(), self.split(gradient).values(), strict=True)
        norms = [write_norm_gradient(*pair, self.settings.norm_penalty) for pair in pairs]
        return torch.stack(norms).sum(), gradient

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise DivergedError(
                f"the loss is {loss} at update {self.updates + 1}; "
                "try a lower learning_rate or strength"
            )

    def _reseed(self) -> None:
        # Anew at each update, so that a seed explores alike under every strategy.
        self._exploration, self.random = (
            np.random.default_rng([self._seed, purpose, self.updates])
            for purpose in (Purpose.EXPLORATION, Purpose.STRATEGY)
        )

    def _fresh_rollouts(self, episodes: int, with_graph: bool) -> Iterator[Rollout]:
        # These explore with the strategy's generator, and so leave training's draws as they were.
        exploration, self._exploration = self._exploration, self.random
        for games in self._fresh_games(math.ceil(episodes / self.settings.instances)):
            yield self.play(games, with_graph)
        self._exploration = exploration
        self.note("estimate")
