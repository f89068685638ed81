"""Damaged files and scrambled formulas give a result or a clear error, never a traceback."""

import gzip
import io
import random

import numpy as np
import pytest

from ogive import InputError
from ogive.tables import Request, prepare, read
from tests.tables.loans import grid, lines, loans, saved

FRAME = loans(14)
SCRAPS = [
    *(bytes([each]) for each in b',;\t|" \n\r.-:#e0\x00\xff\x1f'),
    *(each.encode() for each in ("NA", "1e999", "\ufeff", "٣", "²", "Total", "sep=;\n", "9" * 400)),
]
WORDS = [
    *"+ + - : * ^ ( ) ) , . ~ / = ` > 0 1 2 3 1e308 ² ' raw TRUE df".split(),  # noqa: SIM905
    *(f"{name}(" for name in ("I", "C", "log", "exp", "poly", "spline", "offset", "scale", "eval")),
    *FRAME.columns * 2,
]


def damaged(data, rng, scraps=SCRAPS):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        scrap = rng.choice(scraps)
        data = rng.choice(
            [
                data[:at] + scrap + data[at:],
                data[:at] + scrap + data[at + 1 :],
                data[:at] + data[at + rng.randint(1, 30) :],
                data.replace(rng.choice(scraps), scrap),
                data[:at],
            ]
        )
    return data


def binary(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def succeeds(data, request):
    try:
        sample = prepare(data, request)
        numbers = sample.encoder.encode(read(sample.table)).numbers
    except InputError:
        return False
    if isinstance(numbers, np.ndarray):
        np.testing.assert_array_equal(numbers, sample.encoded.numbers)
        assert np.isfinite(numbers).all()
    return True


@pytest.mark.parametrize(
    ("data", "target", "rounds"),
    [
        (lines(grid(FRAME)).encode(), "status", 250),
        (lines(grid(FRAME)[1:], ";").replace(".", ",").encode(), "8", 150),
        (b"1.5 2 0\n2.5 3 1\n3.5 1 0\n0.5 9 1\n", "3", 150),
        (b"1 1:2 3:4\n0 2:1.5\n1 3:1\n", "label", 60),
        (gzip.compress(lines(grid(FRAME)).encode(), mtime=0), "status", 30),
        (binary(FRAME.write_parquet), "status", 60),
        (binary(FRAME.write_excel), "status", 30),
    ],
    ids=["csv", "semicolons", "whitespace", "svmlight", "gzip", "parquet", "excel"],
)
def test_damaged_files(tmp_path, data, target, rounds):
    rng = random.Random(0)
    assert succeeds(saved(tmp_path, data), Request(target))
    results = [
        succeeds(saved(tmp_path, damaged(data, rng)), Request(target)) for _ in range(rounds)
    ]
    assert not all(results)


def test_a_parquet_file_with_one_wrong_byte(tmp_path):
    rng, data = random.Random(0), binary(FRAME.write_parquet)
    places = rng.sample(range(len(data)), 200)
    files = (data[:at] + rng.randbytes(1) + data[at + 1 :] for at in places)
    assert sum(succeeds(saved(tmp_path, each), Request("status")) for each in files) < len(places)


def test_scrambled_formulas():
    rng, table = random.Random(0), read(FRAME)
    start = "status ~ spline( age , 2 ) * city + I( rate ^ 2 ) : member + offset( log( amount ) )"
    results = []
    for _ in range(800):
        words = start.split()
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(words))
            words[at : at + rng.randint(0, 2)] = rng.choices(WORDS, k=rng.randint(0, 2))
        choices = rng.choice([{}, {"fill": False, "references": {}}])
        results.append(succeeds(table, Request(formula=" ".join(words), **choices)))
    assert 20 < sum(results) < len(results)
