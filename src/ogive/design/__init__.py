"""Rows that sit together in one memory: dense, sparse, coded or binned."""

from ogive.design.binned import BinnedDesign
from ogive.design.coded import CodedDesign
from ogive.design.dense import DenseDesign
from ogive.design.intercept import WithIntercept
from ogive.design.nodes import Grid, Nodes
from ogive.design.protocol import Array, Design, Rows
from ogive.design.sparse import SparseDesign

__all__ = [
    "Array",
    "BinnedDesign",
    "CodedDesign",
    "DenseDesign",
    "Design",
    "Grid",
    "Nodes",
    "Rows",
    "SparseDesign",
    "WithIntercept",
]
