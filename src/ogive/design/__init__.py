"""Rows that sit together in one memory: dense, sparse or coded."""

from ogive.design.coded import CodedDesign
from ogive.design.dense import DenseDesign
from ogive.design.intercept import WithIntercept
from ogive.design.protocol import Array, Design, Rows
from ogive.design.sparse import SparseDesign

__all__ = ["Array", "CodedDesign", "DenseDesign", "Design", "Rows", "SparseDesign", "WithIntercept"]
