"""Thompson sampling of orders: which one to try next, in a search for a method's worst or best.

A Bayesian linear model explains a task's score after each step by the steps so far. Each training,
inner ones included, gives it an observation for each task learned. To propose an order, we draw one
model from the posterior, and climb towards the order that it finds most extreme.

The model knows a step only by its members, so what it learns of a class holds in any group of
classes. A plain task is a step with one member.
"""

import random
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.linalg import LinearOperator, cg

from orchestrator.statistics.scores import matrix_scores
from orchestrator.study.allowed import AllowedOrders
from trainables import Direction, Order, group_of, members_of

RANDOM_STARTS, CLIMBERS, MAX_NEIGHBOURS, CLASS_SWAPS = 40, 2, 150, 30
SHARED = 0.5
"""A feature that every step has. Through it, one pair of steps says something of all the others."""
BOLDNESS = 0.5
"""How far a drawn model strays from the fitted one. At 1, exploring uses up a small budget."""


class ThompsonSampling:
    """A `sign` is 1 to seek the highest score, and -1 the lowest."""

    def __init__(
        self, allowed: AllowedOrders, score: str, seed: int, direction: Direction = "maximize"
    ) -> None:
        self.allowed, self.score, self.direction = allowed, score, direction
        self.tried: set[Order] = set()
        self.scores: dict[Order, float] = {}
        """The score of each order that was tried and ended."""
        self._model = ScoreModel(allowed.tasks, seed)
        self._generator = random.Random(seed)

    def observe(
        self,
        order: Order,
        matrix: np.ndarray,
        weights: np.ndarray | None = None,
        seen: np.ndarray | None = None,
    ) -> None:
        """`matrix` is [step, position], from the untrained model on, with NaN for no score."""
        self.tried.add(order)
        score = matrix_scores(matrix[None], self.direction, weights, seen)[self.score][0]
        if not np.isnan(score):
            self.scores[order] = float(score)
        if seen is not None and np.isnan(matrix).all():  # Some logs have no score for each task.
            matrix = matrix.copy()
            matrix[1:] = seen[:, None]
        self._model.observe(order, matrix)

    def extreme(self, sign: int) -> Order:
        return max(self.scores, key=lambda order: sign * self.scores[order])

    def propose(self, sign: int) -> Order | None:
        """None when every order has been tried."""
        if len(self.tried) == self.allowed.count:
            return None
        predicted = self._climb(sign) if self.scores else {}
        if untried := [order for order in predicted if order not in self.tried]:
            record = max(predicted[order] for order in self.scores)

            def gain_for_its_cost(order: Order) -> float:
                gain, cost = predicted[order] - record, len(order) - self._model.steps_seen(order)
                return gain / cost if gain > 0 else gain * cost

            order = max(untried, key=gain_for_its_cost)
        else:
            order = self.allowed.draw(self._generator)
            while order in self.tried:
                order = self.allowed.draw(self._generator)
        self.tried.add(order)
        return order

    def _climb(self, sign: int) -> dict[Order, float]:
        """Hill climbing on one drawn model. Returns its signed score of each order on the way."""
        weights = self._model.draw()
        predicted, climbed = dict[Order, float](), set[Order]()
        orders = [*self.scores, *self._neighbours(self.extreme(sign))]
        orders += [self.allowed.draw(self._generator) for _ in range(RANDOM_STARTS)]
        for _ in self.allowed.tasks:
            orders = [order for order in dict.fromkeys(orders) if order not in predicted]
            if not orders:
                break
            scores = self._score_of(self._model.predict(orders, weights))
            predicted |= zip(orders, sign * scores, strict=True)
            orders = []
            for leader in sorted(predicted, key=predicted.__getitem__)[-CLIMBERS:]:
                if leader not in climbed:
                    orders += self._neighbours(leader)
                    if self.allowed.has_groups:
                        orders.append(self._regrouped(leader, sign * weights))
                    climbed.add(leader)
        return predicted

    def _score_of(self, matrices: np.ndarray) -> np.ndarray:
        return matrix_scores(matrices, self.direction, np.array(self.allowed.sizes))[self.score]

    def _regrouped(self, order: Order, weights: np.ndarray) -> Order:
        """Deal all the classes anew, each to where the model expects it to raise the score most.

        Exchanges alone would take hundreds of moves to sort 150 classes.
        """
        steps = len(order)
        cells = np.eye((steps + 1) * steps).reshape(-1, steps + 1, steps)
        slopes = self._model.slopes(order, weights, self._score_of(cells).reshape(-1, steps))
        sizes = np.array(self.allowed.sizes)
        _, chosen = linear_sum_assignment((slopes / sizes[:, None]).repeat(sizes, 0), maximize=True)
        return self.allowed.dealt([self.allowed.members[number] for number in chosen])

    def _neighbours(self, order: Order) -> list[Order]:
        """A random choice of the orders in which a step moves, or two steps or classes swap."""
        places, neighbours = range(len(order)), list[Order]()
        for origin in places:
            rest = order[:origin] + order[origin + 1 :]
            neighbours += [
                Order((*rest[:target], order[origin], *rest[target:])) for target in places
            ]
        for second in places:
            for first in range(second - 1):
                swapped = list(order)
                swapped[first], swapped[second] = order[second], order[first]
                neighbours.append(Order(swapped))
        chosen = self._generator.sample(neighbours, min(len(neighbours), MAX_NEIGHBOURS))
        if not self.allowed.rotates:
            chosen = [neighbour for neighbour in chosen if neighbour in self.allowed]
        if self.allowed.has_groups and len(order) > 1:
            chosen += [self._with_two_classes_swapped(order) for _ in range(CLASS_SWAPS)]
        return chosen

    def _with_two_classes_swapped(self, order: Order) -> Order:
        steps, places = list(order), self._generator.sample(range(len(order)), 2)
        groups = [members_of(order[place]) for place in places]
        leaving = [group.pop(self._generator.randrange(len(group))) for group in groups]
        for place, group, entering in zip(places, groups, leaving[::-1], strict=True):
            steps[place] = group_of([*group, entering])
        return Order(steps)


class ScoreModel:
    """A score is a sum of effects of one step on another, each bilinear in the two steps' members.

    Weights are [kind of effect, member that is scored, member that acts on it]. They are in units
    of the noise, and standard normal before any score is seen.
    """

    def __init__(self, any_order: Sequence[str], seed: int) -> None:
        self._generator = np.random.default_rng(abs(seed))
        members = sorted(member for step in any_order for member in members_of(step))
        self._columns = {member: column for column, member in enumerate(members, 1)}
        self._effects = _effects(len(any_order))
        self._shape = len(self._effects), len(members) + 1, len(members) + 1
        self._matrices: dict[Order, np.ndarray] = {}
        self._prefixes: set[Order] = set()

    def observe(self, order: Order, matrix: np.ndarray) -> None:
        # Runs that begin alike share those scores, which must count once.
        is_new = np.tri(len(order) + 1, len(order), k=-1, dtype=bool)
        is_new[: self.steps_seen(order) + 1] = False
        self._matrices.setdefault(order, np.where(is_new, matrix, np.nan))
        self._prefixes |= {Order(order[: step + 1]) for step in range(len(order))}

    def steps_seen(self, order: Order) -> int:
        return sum(order[: step + 1] in self._prefixes for step in range(len(order)))

    def predict(self, orders: Sequence[Order], weights: np.ndarray) -> np.ndarray:
        """Scores by [order, step, position], less a constant."""
        return self._scores(self._features(orders), weights)

    def slopes(self, order: Order, weights: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """[position, member]: how a sum of scores, each `counted` so much, grows with a feature."""
        [features] = self._features([order])
        pairs = np.einsum("ktps,tp->kps", self._effects, counted)
        as_scored = pairs @ features @ weights.swapaxes(1, 2)
        as_acting = pairs.swapaxes(1, 2) @ features @ weights
        return (as_scored + as_acting).sum(0)[:, 1:]

    def draw(self) -> np.ndarray:
        """The fitted weights plus a deviation, which is the error of fitting made-up scores."""
        features, seen = self._features([*self._matrices]), np.array([*self._matrices.values()])
        is_seen = np.isfinite(seen)
        seen = np.where(is_seen, seen - seen[is_seen].mean(), 0)
        fitted = self._fit(features, seen, is_seen)
        variance = np.sum(seen * (seen - self._scores(features, fitted))) / is_seen.sum()
        prior = self._generator.normal(size=self._shape)
        made_up = self._scores(features, prior) + self._generator.normal(size=seen.shape)
        deviation = prior - self._fit(features, made_up, is_seen)
        # Large steps leave so many weights unknown that their deviations would drown the rest.
        step_size = len(self._columns) / features.shape[1]
        return fitted + BOLDNESS * np.sqrt(variance / step_size) * deviation

    def _fit(self, features: np.ndarray, scores: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
        """Ridge regression by conjugate gradients, since 150 classes have 100,000 weights."""

        def gradient(errors: np.ndarray) -> np.ndarray:
            pairs = np.einsum("ktps,rtp->rksp", self._effects, errors * is_seen)
            return np.tensordot(pairs @ features[:, None], features, ([0, 2], [0, 1]))

        def hessian_times(weights: np.ndarray) -> np.ndarray:
            return weights + gradient(self._scores(features, weights.reshape(self._shape))).ravel()

        target = gradient(scores).ravel()
        hessian = LinearOperator((len(target), len(target)), hessian_times, dtype=float)
        return cg(hessian, target, rtol=1e-6)[0].reshape(self._shape)

    def _scores(self, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        pairs = features[:, None] @ weights @ features[:, None].swapaxes(2, 3)
        return np.einsum("ktps,rkps->rtp", self._effects, pairs)

    def _features(self, orders: Sequence[Order]) -> np.ndarray:
        """[order, position, member]. A step is the mean of its members."""
        rows = {step: np.zeros(self._shape[1]) for order in orders for step in order}
        for step, row in rows.items():
            columns = [self._columns[member] for member in members_of(step)]
            row[0], row[columns] = SHARED, 1 / len(columns)
        return np.array([[rows[step] for step in order] for order in orders])


def _effects(steps: int) -> np.ndarray:
    """How much each effect counts, by [kind, steps trained, scored position, acting position]."""
    trained, scored, acting = np.indices((steps + 1, steps, steps))
    age = trained - 1 - acting
    kinds = [
        4.0 * (acting == scored),  # Some tasks are harder.
        (acting == scored) * (trained - 1) / steps,  # Scores drift as a run goes on.
        (acting > scored) * (age == 0),  # The newest task overwrites most.
        (acting > scored) * 0.6**age,  # What an earlier one did fades.
        0.7 * (acting == 0),  # A method that protects old tasks is shaped by the first.
    ]
    return np.array(kinds) * (scored < trained) * (age >= 0)
