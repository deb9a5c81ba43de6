"""Which names in a folder are taken for an item's."""

import pytest

from orchestrator.core.records.namesakes import ItemMarks, Namesakes
from orchestrator.core.sweeps.description import Row

GRID = [(mass, seed) for mass in (1, 2.5, 10) for seed in range(1, 700)]


@pytest.mark.parametrize(
    "name",
    ["r_{mass}_{seed}.txt", "m{mass:.2f}s{seed:05d}.h5", "out.{index}", "{word}.csv", "r_{seed}_{mass}_v2"],
)
def test_an_items_file_is_among_a_few_guesses(name):
    def word(index):
        return "".join(chr(ord("a") + int(digit)) for digit in str(index)) + "x"

    files = [name.format(mass=m, seed=s, index=at, word=word(at)) for at, (m, s) in enumerate(GRID)]
    names = Namesakes(files)
    for at, (mass, seed) in enumerate(GRID):
        row = Row(
            params={"mass": str(mass), "seed": str(seed), "input": f"data/{word(at)}.csv", "epochs": "3"}
        )
        guesses = names.of(ItemMarks(at, row))
        assert files[at] in guesses
        assert len(guesses) <= 20
