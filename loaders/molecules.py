"""The tables and the Prolog spellings that the molecule data sets share."""

from collections.abc import Iterable, Iterator

from loaders.prolog import Fact, Term
from loaders.table import Table


def is_positive(example: Fact) -> bool:
    """GILPS marks a negative example with a negative weight."""
    weight = example.args[1]
    if not isinstance(weight, int | float) or weight == 0:
        raise example.place.error("an example's weight must be a number other than 0")
    return weight > 0


def labelled_molecule(example: Fact) -> str:
    return example.expect("example/2", "example/3").inner("active/1").atom(0)


def atom_table(molecule: Table, columns: str) -> Table:
    return Table("atom", f"atom_id VARCHAR, molecule_id VARCHAR, {columns}", "atom_id", {"molecule_id": molecule})


def bond_table(molecule: Table, atom: Table) -> Table:
    columns = "molecule_id VARCHAR, atom1_id VARCHAR, atom2_id VARCHAR, bond_type BIGINT"
    return Table("bond", columns, "atom1_id, atom2_id", {"molecule_id": molecule, "atom1_id": atom, "atom2_id": atom})


def atoms_and_bonds(molecule: Table, facts: list[Fact]) -> tuple[Table, Table]:
    """The atm/5 and bond/4 facts of the labelled molecules. The files describe unlabelled ones too."""
    atom = atom_table(molecule, "element VARCHAR, atom_type BIGINT, charge DOUBLE")
    bond = bond_table(molecule, atom)
    kept = [fact for fact in facts if fact.expect("atm/5", "bond/4").atom(0) in molecule]
    for fact in kept:
        if fact.name == "atm":
            molecule_id, atom_id, *properties = fact.args
            atom.add(fact.place, atom_id, molecule_id, *properties)
    for fact in kept:
        if fact.name == "bond":
            bond.add(fact.place, *fact.args)
    return atom, bond


def check_described(examples: Iterable[Fact], atom: Table) -> None:
    """A misspelt name in the labels would otherwise load as a molecule with no atoms."""
    described = set(atom.columns["molecule_id"])
    for example in examples:
        if (name := labelled_molecule(example)) not in described:
            raise example.place.error(f"molecule {name} has no atoms")


def atom_groups(name: str, key: str, molecule: Table, atom: Table, facts: Iterable[Fact]) -> tuple[Table, Table]:
    """Facts `kind(Molecule, Atoms)` as a table of groups, keyed by position in the file, and one of their members."""
    group = Table(name, f"{key} BIGINT, molecule_id VARCHAR, kind VARCHAR", key, {"molecule_id": molecule})
    member = Table(f"{name}_atom", f"{key} BIGINT, atom_id VARCHAR", f"{key}, atom_id", {key: group, "atom_id": atom})
    for number, fact in enumerate(facts, 1):
        if fact.expect(f"{fact.name}/2").atom(0) in molecule:
            group.add(fact.place, number, fact.args[0], fact.name)
            for atom_id in dict.fromkeys(map(str, _flatten(fact.args[1]))):  # Fused rings share atoms.
                member.add(fact.place, number, atom_id)
    return group, member


def _flatten(term: Term) -> Iterator[Term]:
    if isinstance(term, list):
        for item in term:
            yield from _flatten(item)
    else:
        yield term
