"""Ten folds of re3py's relational random forest on the atoms and bonds of mutagenesis.

The folder holds molecule.csv, atom.csv, bond.csv and folds.csv.
"""

import contextlib
import csv
import io
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from re3py.data.data_and_statistics import Dataset
from re3py.learners.core.heuristic import HeuristicGini
from re3py.learners.random_forest import RandomForest
from re3py.utilities.cross_validation import create_folds

from benchmarks.meter import hand_back, timing

# No relation has over three arguments, because re3py indexes no wider ones. An "old" argument is bound, a "new"
# one is aggregated over, and a "c" one is tried with each constant.
SETTINGS = """
[Relations]
mutagenic(Molecule, nominal)
atom(Molecule, Atom)
element(Atom, nominalElement)
atomType(Atom, nominalAtomType)
charge(Atom, numericCharge)
bond(Atom, Atom, nominalBondType)

[Aggregates]
count
countUnique
min
max
mean
sum
mode

[AtomTests]
atom(old, new)
element(old, c)
atomType(old, c)
charge(old, new)
bond(old, new, c)
"""


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def background(folder: Path) -> Iterator[str]:
    for atom in read_rows(folder / "atom.csv"):
        yield "atom({molecule_id}, {atom_id})".format_map(atom)
        yield "element({atom_id}, {element})".format_map(atom)
        yield "atomType({atom_id}, t{atom_type})".format_map(atom)
        yield "charge({atom_id}, {charge})".format_map(atom)
    for bond in read_rows(folder / "bond.csv"):
        # Both directions, as sqlrel reads a symmetric row.
        yield "bond({atom1_id}, {atom2_id}, b{bond_type})".format_map(bond)
        yield "bond({atom2_id}, {atom1_id}, b{bond_type})".format_map(bond)


def read_dataset(folder: Path) -> Dataset:
    labels = ("mutagenic({molecule_id}, {mutagenic})".format_map(row) for row in read_rows(folder / "molecule.csv"))
    texts = {"s_file": SETTINGS, "data_file": "\n".join(background(folder)), "target_file": "\n".join(labels)}
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in texts.items():
            Path(scratch, name).write_text(text + "\n")
        return Dataset(**{name: str(Path(scratch, name)) for name in texts})


def read_folds(folder: Path) -> list[list[str]]:
    folds: dict[int, list[str]] = {}
    for row in read_rows(folder / "folds.csv"):
        folds.setdefault(int(row["fold"]), []).append(row["molecule_id"])
    return [folds[number] for number in sorted(folds)]


def accuracy(train: Dataset, test: Dataset, trees: int) -> float:
    forest = RandomForest(
        trees,
        random_seed=0,
        heuristic=HeuristicGini(),
        allowed_atom_tests=train.settings.get_atom_tests_structured(),
        allowed_aggregators=train.settings.get_aggregates(),
        # A link and a condition in one step. Extending them (longest_atom_test_chain=2) takes over a minute a tree.
        max_number_atom_tests=2,
        max_relative_number_of_evaluated_tests_per_node="sqrt",
    )
    forest.fit(train)
    return statistics.fmean(forest.predict(example) == example.get_target() for example in test)


def main(folder: Path, trees: int) -> None:
    with contextlib.redirect_stdout(io.StringIO()):  # re3py prints a line per node.
        splits = list(create_folds(read_dataset(folder), example_ids=read_folds(folder)))
        # re3py's cache of feature values holds no labels, so it stays warm from fold to fold.
        with timing() as cost:
            scores = [accuracy(train, test, trees) for train, test in splits]
    hand_back(statistics.fmean(scores), cost)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
