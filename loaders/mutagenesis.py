"""Load the 188 regression-friendly molecules of the mutagenesis data set from Prolog facts."""

from pathlib import Path

from loaders.command import run
from loaders.database import write
from loaders.molecules import atom_groups, atoms_and_bonds, check_described, is_positive, labelled_molecule
from loaders.prolog import read_facts
from loaders.table import Table

PROPERTIES = ("ind1", "inda", "logp", "lumo")


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    columns = "molecule_id VARCHAR, ind1 BIGINT, inda BIGINT, logp DOUBLE, lumo DOUBLE, mutagenic BOOLEAN"
    molecule = Table("molecule", columns, "molecule_id")
    examples = read_facts(raw / "examples.pl", published=188)
    properties = {name: _read_property(raw, name, molecule) for name in PROPERTIES}
    for example in examples:
        molecule_id = labelled_molecule(example)
        for name, values in properties.items():
            if molecule_id not in values:
                raise example.place.error(f"molecule {molecule_id} has no fact in {name}.pl")
        own = [values[molecule_id] for values in properties.values()]
        molecule.add(example.place, molecule_id, *own, is_positive(example))
    atom, bond = atoms_and_bonds(molecule, read_facts(raw / "atom_bond.pl", published=12_203))
    check_described(examples, atom)
    rings = atom_groups("ring", "ring_id", molecule, atom, read_facts(raw / "ring_struct.pl", published=1_712))
    write([molecule, atom, bond, *rings], out, overwrite)


def _read_property(raw: Path, name: str, molecule: Table) -> dict[str, float]:
    values: dict[str, float] = {}
    for fact in read_facts(raw / f"{name}.pl", published=230):
        if fact.expect(f"{name}/2", "background/1").name == "background":
            fact = fact.inner(f"{name}/2")
        if fact.atom(0) in values:
            raise fact.place.error(f"a second {name} for molecule {fact.atom(0)}")
        values[fact.atom(0)] = molecule.convert(fact.place, name, fact.args[1])
    return values


if __name__ == "__main__":
    run(load, __doc__)
