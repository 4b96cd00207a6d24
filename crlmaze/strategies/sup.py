from crlmaze.strategies.base import Supervised
from crlmaze.strategies.ewc import EWC


class Sup(EWC, Supervised):
    """CRL-Sup: consolidate at the end of each map."""

    def before_map_change(self) -> None:
        self.consolidate_now()
