"""What a job asks of a machine or a scheduler. docs/performance.md has the measurements."""

__lazy_modules__ = ["crlmaze.agent.footprint"]

from typing import NamedTuple

from crlmaze.agent.footprint import measure_network
from crlmaze.config.settings import AgentSettings, Job

# Beyond this, more threads gain little.
MAX_THREADS = 4
# How far a job's request for memory is above its use, when many share one machine's libraries.
MEMORY_HEADROOM = 1.3
# Half the rate of a core without bf16, since a job that overruns its limit is killed.
SLOW_STEPS_PER_SECOND = 120
FRAME_MB = 0.06


class Footprint(NamedTuple):
    """Of a network in fp32, beyond what the paper's needs in any case."""

    weights_mb: float = 0
    # What the backward pass needs of each frame.
    frame_mb: float = 1.2
    # A step's time, over that of the paper's network with A2C.
    slowness: float = 1


_footprints: dict[str, Footprint] = {}


def footprint(settings: AgentSettings) -> Footprint:
    """Builds any network or optimiser but the paper's, and so also finds its faults."""
    parts = settings.model_dump_json(exclude_defaults=True, include=set(AgentSettings.model_fields))
    if parts not in _footprints:
        found = Footprint()
        if (
            settings.network != "paper"
            or settings.network_settings
            or settings.optimiser != "adam"
            or settings.optimiser_settings
        ):
            weights_mb, frame_mb, slowness = measure_network(settings)
            if settings.network != "paper":
                # The optimiser's moments, the gradient, a penalty and a checkpoint each copy them.
                found = Footprint(12 * weights_mb, 1.5 * frame_mb, 1 + slowness)
        passes = 1 + settings.learner_settings.get("epochs", 0)  # type: ignore[operator]
        _footprints[parts] = found._replace(slowness=found.slowness * passes)
    return _footprints[parts]


def _network_mb(settings: AgentSettings, training: bool) -> float:
    frames = settings.instances * (settings.rollout_steps if training else 1)
    return footprint(settings).weights_mb + footprint(settings).frame_mb * frames


def memory_mb(job: Job, training: bool, tasks: int) -> int:
    """Enough for fp32, or for CUDA's libraries."""
    settings = job.training
    rollouts = {"replay": job.options.get("capacity"), "agem": tasks * settings.instances}
    # A store of frames is copied when it is saved.
    extra = 2 * FRAME_MB * settings.rollout_steps * (rollouts.get(job.kind) or 0) * training
    return round(1500 + 12 * settings.instances + _network_mb(settings, training) + extra)


def gpu_memory_mb(settings: AgentSettings, training: bool, has_bf16: bool) -> int:
    halved = settings.precision == "bf16" or (settings.precision == "auto" and has_bf16)
    # A GPU takes the backward pass of a whole rollout at once, on a copy of the activations.
    return round(1000 + (2.2 if halved else 4.4) * _network_mb(settings, training))


def runtime_minutes(settings: AgentSettings, steps: int) -> int:
    return 5 + round(steps * footprint(settings).slowness / (60 * SLOW_STEPS_PER_SECOND))
