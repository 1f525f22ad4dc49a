"""A thin wrapper of HiGHS, for linear programs that grow by rows or by columns."""

import highspy
import numpy as np

from tenon_solver.bits import Floats

INFINITY = highspy.kHighsInf


class Program:
    """A linear program that minimises cost over non-negative variables, with warm starts."""

    def __init__(self, *, primal: bool = False) -> None:
        self._highs = highs = highspy.Highs()  # type: ignore[no-untyped-call]
        highs.setOptionValue("output_flag", False)
        highs.setOptionValue("threads", 1)
        highs.setOptionValue("presolve", "off")
        highs.setOptionValue("solver", "simplex")
        highs.setOptionValue("simplex_strategy", 4 if primal else 1)
        self.values: Floats = np.zeros(0)
        self.duals: Floats = np.zeros(0)
        self.objective = 0.0

    def add_columns(self, cost: Floats, entries: Floats) -> None:
        """`entries` is [new column, row]."""
        count = len(cost)
        lower, upper, sparse = np.zeros(count), np.full(count, INFINITY), _sparse(entries)
        self._highs.addCols(count, cost, lower, upper, *sparse)

    def add_rows(self, lower: Floats, upper: Floats, entries: Floats) -> None:
        """`entries` is [new row, column]."""
        self._highs.addRows(len(lower), lower, upper, *_sparse(entries))

    def solve(self) -> bool:
        """Returns whether there is an optimum, and if so sets `values`, `duals` and `objective`."""
        self._highs.run()
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return False
        solution = self._highs.getSolution()
        self.values, self.duals = np.array(solution.col_value), np.array(solution.row_dual)
        self.objective = self._highs.getObjectiveValue()
        return True


def _sparse(entries: Floats) -> tuple[int, np.ndarray, np.ndarray, Floats]:
    major, minor = np.nonzero(entries)
    starts = np.searchsorted(major, np.arange(len(entries))).astype(np.int32)
    return len(minor), starts, minor.astype(np.int32), entries[major, minor].astype(float)
