"""Pages that a site sends with a good status in place of the one that was asked for."""

from metered_fetch.policy.stand_ins.judge import find_stand_in

__all__ = ["find_stand_in"]
