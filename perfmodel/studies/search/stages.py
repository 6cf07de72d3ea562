"""The search in one variant: gradients find the region, and the exact model the design."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from perfmodel.hardware.standards import Offer
from perfmodel.studies.designs.goal import Goal
from perfmodel.studies.search import scores
from perfmodel.studies.search.box import Box
from perfmodel.studies.search.model import LANES, Aim, Model

_COARSE = 0.15
"""A step of a count, as a share of its axis."""


class Search:
    def __init__(self, model: Model, box: Box, draw: np.random.Generator) -> None:
        self.model, self._box, self._draw = model, box, draw

    def screen(self, rounds: int) -> None:
        """Evaluate a Latin hypercube, which gives the starts and the scale of each objective."""
        strata = self._draw.permuted(np.tile(np.arange(rounds * LANES)[:, None], len(self._box.paths)), axis=0)
        self.model.exact((strata + self._draw.random(strata.shape)) / len(strata))

    def descend(self, goal: Goal, aim: Aim, rounds: int, rate: float) -> None:
        """From the best designs so far."""
        starts = self._best(goal, aim, lenient=True)[0]
        self._relax_and_round(starts, goal, aim, rounds, rate, np.zeros(starts.shape, bool))

    def within(self, offers: Mapping[str, Offer]) -> "Search":
        """The same search, among the designs that today's standards offer."""
        return Search(self.model, self._box.within(offers), self._draw)

    def enter(self, goal: Goal, aim: Aim, rounds: int, rate: float) -> None:
        """The best designs of all move to the nearest that this search allows, and stay there while the rest adapts."""
        starts = self._best(dataclasses.replace(goal, standard_only=False), aim, lenient=True)[0]
        held = np.broadcast_to(self._box.restricted, starts.shape)
        self._relax_and_round(self._box.places(self._box.designs(starts)), goal, aim, rounds, rate, held)

    def jump(self, goal: Goal, aim: Aim, rounds: int, rate: float) -> None:
        """Each lane moves one count to another value, and holds it while the rest adapt.

        Fewer dies may pay only with more cores and larger stacks, which no small step shows. Counts with few values,
        whose steps are large, get the most lanes.
        """
        starts, lanes = self._best(goal, aim, lenient=True)[0], np.arange(LANES)
        steps = self._box.least_steps(starts).mean(axis=0)
        if not steps.any():
            return self.descend(goal, aim, rounds, rate)
        axes = np.searchsorted(np.cumsum(steps) / steps.sum(), (lanes + 0.5) / LANES)
        places, lengths = starts[lanes, axes], np.maximum(steps[axes], _COARSE) * (-1) ** lanes
        starts[lanes, axes] += np.where(np.abs(places + lengths - 0.5) > 0.501, -lengths, lengths)
        held = axes[:, None] == np.arange(len(steps))
        self._relax_and_round(self._box.places(self._box.designs(starts)), goal, aim, rounds, rate, held)

    def _relax_and_round(
        self, starts: np.ndarray, goal: Goal, aim: Aim, rounds: int, rate: float, held: np.ndarray
    ) -> None:
        """With all counts relaxed. Then those with few values are rounded, up or down at random, and then the rest."""
        places = self.model.descend(starts, goal, aim, rounds * 2 // 5, rate, held)
        for least_step, share in ((_COARSE, 0.4), (0, 0.2)):
            steps = self._box.least_steps(places)
            nudged = places + ~held * steps * self._draw.uniform(-0.5, 0.5, places.shape)
            held = held | (steps > least_step)
            places = np.where(held, self._box.places(self._box.designs(nudged)), places)
            places = self.model.descend(places, goal, aim, int(rounds * share), rate * 2 * share, held)
            self.model.exact(places)

    def polish(self, goal: Goal, aim: Aim, rounds: int, *, lenient: bool = False) -> None:
        """Differential evolution (Storn and Price, 1997) on the exact model, whose steps the gradient cannot see.

        Half of the trials also move one or two coordinates alone, by at least one step of a count.
        """
        places, ranks = self._best(goal, aim, lenient=lenient)
        draw, lanes = self._draw, np.arange(LANES)
        for _ in range(rounds):
            leaders = np.argsort(ranks)[draw.integers(4, size=LANES)] if len(goal.objectives) == 1 else lanes
            first, second = places[draw.permutation(LANES)], places[draw.permutation(LANES)]
            trials = places + draw.uniform(0.3, 0.9, (LANES, 1)) * (places[leaders] - places + first - second)
            alone = draw.random((LANES, 1)) < 0.5
            moved = draw.random(places.shape).argsort(axis=1) < draw.integers(1, 4, (LANES, 1))
            lengths = np.maximum(10 ** draw.uniform(-2.7, -0.5, places.shape), self._box.least_steps(places[leaders]))
            trials = np.where(alone, places[leaders] + moved * lengths * draw.choice([-1, 1], places.shape), trials)
            trials = self._box.places(self._box.designs(trials))
            found = scores.ranks(goal, self.model.exact(trials), aim.weights, aim.ideal, lenient=lenient)
            better = (found < ranks) & ~(trials[:, None] == places[None]).all(axis=2).any(axis=1)
            places[better], ranks[better] = trials[better], found[better]

    def best_rank(self, goal: Goal, aim: Aim) -> float:
        ranks = self._best(goal, aim, lenient=False)[1]
        return float(ranks.mean() if len(goal.objectives) > 1 else ranks.min())

    def _best(self, goal: Goal, aim: Aim, *, lenient: bool) -> tuple[np.ndarray, np.ndarray]:
        """For each lane, the best design by its own weights that no earlier lane has, with its rank."""
        seen = self.model.seen
        designs = np.stack([seen[path] for path in self._box.paths], axis=1)
        distinct, rows, ranks = np.unique(designs, axis=0, return_index=True)[1], [], []
        for lane, weights in enumerate(aim.weights):
            if lane == 0 or len(weights) > 1:
                own = scores.ranks(goal, seen, weights, aim.ideal, lenient=lenient)
                leading = distinct[np.argsort(own[distinct])][:LANES]
            row = next((each for each in leading if each not in rows), leading[0])
            rows.append(row)
            ranks.append(own[row])
        return self._box.places(designs[rows]), np.array(ranks)
