"""Free text as features: the words that a cell has, weighted by how rare they are."""

from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

MOST_WORDS = 50_000

# Chinese and Japanese have no spaces, so there each character is a word.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[#@]?[\w&&[^\p{Han}\p{Hiragana}\p{Katakana}]]+"
_FEWEST_ROWS = 2  # A word in fewer rows than this tells nothing of another.
_WORDS_IN_PROSE = 5  # A name or an address usually has fewer.


class Words(Struct, frozen=True):
    """A design column for each word: its weight where a cell has it. Rows are scaled to length 1.

    The weights are inverse document frequencies (Spärck Jones 1972).
    """

    column: str
    words: list[str]
    weights: list[float]

    def __post_init__(self) -> None:
        if not 0 < len(set(self.words)) == len(self.words) == len(self.weights):
            raise ValueError("the weights do not match the words")

    @classmethod
    def learn(cls, column: str, texts: NDArray[Any]) -> "Words | None":
        """Keep the commonest words, if any are in more than one cell."""
        counts = _split(texts).explode().drop_nulls().value_counts(name="rows")
        counts = counts.filter(pl.col("rows") >= _FEWEST_ROWS)
        counts = counts.sort("rows", "word", descending=[True, False]).head(MOST_WORDS)
        weights = 1 + np.log((1 + len(texts)) / (1 + counts["rows"].to_numpy()))
        return cls(column, counts["word"].to_list(), weights.tolist()) if len(counts) else None

    def encode(self, texts: NDArray[Any]) -> Any:
        """Return the design columns, as a SciPy CSR array."""
        from scipy.sparse import csr_array

        found = pl.DataFrame(_split(texts)).with_row_index("row").explode("word")
        codes = found["word"].cast(pl.Enum(self.words), strict=False).to_physical()
        rows, codes = found["row"].filter(codes.is_not_null()).to_numpy(), codes.drop_nulls()
        values = np.take(self.weights, columns := codes.to_numpy().astype(np.int32))
        values /= np.sqrt(np.bincount(rows, values**2))[rows]
        starts = np.searchsorted(rows, np.arange(len(texts) + 1))
        return csr_array((values, columns, starts), (len(texts), len(self.words)))


def is_long(cells: pl.Series) -> bool:
    """Say, at little cost, whether a column's texts are long enough to be prose."""
    lengths = cells.drop_nulls().head(1_000).str.len_bytes()
    return lengths.sum() > 2 * _WORDS_IN_PROSE * len(lengths)


def is_prose(texts: list[str]) -> bool:
    """Say whether most of some cells are phrases or sentences, which seldom repeat."""
    if 2 * len(set(texts)) <= len(texts):
        return False
    cells = pl.Series(texts)
    phrases = cells.str.count_matches(r"\p{L}[^\p{L}\s]*(\s|$)|[\p{Han}\p{Hiragana}\p{Katakana}]")
    return 2 * (phrases >= _WORDS_IN_PROSE).sum() > len(texts)


def _split(texts: NDArray[Any]) -> pl.Series:
    cells = pl.Series("word", texts.tolist(), pl.String).str.normalize("NFKC").str.to_lowercase()
    return cells.str.extract_all(_WORD).list.unique(maintain_order=True)
