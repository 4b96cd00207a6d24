from crlmaze.inputs import Model, NonNegative
from crlmaze.strategies.base import Supervised
from crlmaze.strategies.ewc import Samples


class MAS(Supervised):
    """Memory Aware Synapses (Aljundi et al., 2018).

    A weight's importance is how much it moves the squared norm of the network's outputs.
    """

    class Settings(Model):
        pull: NonNegative
        samples: Samples

    def before_map_change(self) -> None:
        learner = self.learner
        importance = learner.gradient_moment(
            lambda logits, value: (logits.square().sum() + value.square()).unsqueeze(0),
            power=1,
            episodes=self.settings.samples,
        )
        stiffness = self.settings.pull * importance + learner.penalty.clear()
        learner.consolidate(learner.weights, stiffness)
