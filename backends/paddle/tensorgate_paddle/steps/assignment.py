"""The assignment problem, by shortest augmenting paths.

SciPy solves it too, but would add a quarter to every install. Grouping keypoints is full of ties, so they are
broken as SciPy breaks them.
"""

from __future__ import annotations

import math


def cheapest_assignment(costs: list[list[float]]) -> list[int]:
    """Returns a column of its own for each row, at the least total cost. There are enough columns."""
    width = len(costs[0])
    row_prices, prices = [0.0] * len(costs), [0.0] * width
    column_of, row_of = [-1] * len(costs), [-1] * width
    for start in range(len(costs)):
        distances, came_from = [math.inf] * width, [-1] * width
        unseen, seen, row, reached = list(reversed(range(width))), [], start, 0.0
        while row >= 0:
            nearest, least = 0, math.inf
            for place, column in enumerate(unseen):
                if (way := reached + costs[row][column] - row_prices[row] - prices[column]) < distances[
                    column
                ]:
                    distances[column], came_from[column] = way, row
                if distances[column] < least or (distances[column] == least and row_of[column] < 0):
                    nearest, least = place, distances[column]
            seen.append(unseen[nearest])
            unseen[nearest] = unseen[-1]
            unseen.pop()
            row, reached = row_of[seen[-1]], least
        row_prices[start] += reached
        for column in seen[:-1]:
            row_prices[row_of[column]] += reached - distances[column]
            prices[column] -= reached - distances[column]
        column = seen[-1]
        while column >= 0:
            row = row_of[column] = came_from[column]
            column_of[row], column = column, column_of[row]
    return column_of
