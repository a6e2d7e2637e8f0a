"""Handing results over: as a workbook, a marked-up PDF, a results file, or a labelled data set."""

from partwise._export.formats import check_target, export

__all__ = ["check_target", "export"]
