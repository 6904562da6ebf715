# SPDX-License-Identifier: GPL-2.0
"""Controlling the model."""

import collections

from lib import lab
from lib.ktap import defer

CARDS = {"mlx5_0": 1, "mlx5_1": 2}


def control(command):
    return lab.run(f"lab-mlx5 {command}")


def inject(fault, cure):
    """Give the model a command, and another when the case ends."""
    defer(control, cure)
    control(fault)


def commands(card):
    """Return how many commands of each name a card's firmware has got."""
    return collections.Counter(lab.fields(control(f"commands {card}")))
