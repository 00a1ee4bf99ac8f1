"""Load the 298 labelled compounds of the carcinogenesis data set from Prolog facts."""

from pathlib import Path

from loaders.command import run
from loaders.database import write
from loaders.molecules import atom_groups, atoms_and_bonds, check_described, is_positive, labelled_molecule
from loaders.prolog import read_facts
from loaders.table import Table


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    molecule = Table("molecule", "molecule_id VARCHAR, ames BOOLEAN, carcinogenic BOOLEAN", "molecule_id")
    examples = read_facts(raw / "examples.pl", published=298)
    ames = {fact.expect("ames/1").atom(0) for fact in read_facts(raw / "ames.pl", published=142)}
    for example in examples:
        molecule_id = labelled_molecule(example)
        molecule.add(example.place, molecule_id, molecule_id in ames, is_positive(example))

    structure = read_facts(raw / "atoms.pl", published=9_189) + read_facts(raw / "bonds.pl", published=9_317)
    atom, bond = atoms_and_bonds(molecule, structure)
    check_described(examples, atom)
    groups = atom_groups("chem_group", "group_id", molecule, atom, read_facts(raw / "newgroups.pl", published=3_132))

    gentox = Table("gentox", "molecule_id VARCHAR, test VARCHAR, result VARCHAR", links={"molecule_id": molecule})
    alert = Table("alert", "molecule_id VARCHAR, alert VARCHAR, n BIGINT", links={"molecule_id": molecule})
    for table, signature, facts in (
        (gentox, "has_property/3", read_facts(raw / "gentoxprops.pl", published=1_319)),
        (alert, "ind/3", read_facts(raw / "ind_nos.pl", published=394)),
    ):
        for fact in facts:
            if fact.expect(signature).atom(0) in molecule:
                table.add(fact.place, *fact.args)
    write([molecule, atom, bond, *groups, gentox, alert], out, overwrite)


if __name__ == "__main__":
    run(load, __doc__)
