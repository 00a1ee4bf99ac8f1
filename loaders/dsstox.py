"""Load the EPA's fathead minnow toxicity data, deriving atoms and bonds from SMILES strings with RDKit."""

import math
import statistics
from decimal import Decimal
from pathlib import Path
from typing import Any

from loaders.command import run
from loaders.database import write
from loaders.delimited import read_records
from loaders.molecules import atom_table, bond_table
from loaders.rawfile import LoadError, Place
from loaders.table import Table

# The codes of mutagenesis and carcinogenesis.
BOND_TYPES = {"SINGLE": 1, "DOUBLE": 2, "TRIPLE": 3, "AROMATIC": 7}


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    path = raw / "EPAFHM.csv"
    records = read_records(path, ["STRUCTURE_SMILES", "LC50_mmol"], published=617)
    compounds = [
        (place, f"m{number}", _structure(place, record["STRUCTURE_SMILES"]), _plc50(place, record["LC50_mmol"]))
        for number, (place, record) in enumerate(records, 1)
        if record["LC50_mmol"] is not None
    ]
    if not compounds:
        raise LoadError(f"{path}: no compound has an LC50_mmol")
    median = statistics.median(plc50 for *_, plc50 in compounds)

    molecule = Table("molecule", "molecule_id VARCHAR, plc50 DOUBLE, toxic BOOLEAN", "molecule_id")
    atom = atom_table(molecule, "element VARCHAR, hybridization VARCHAR, aromatic BOOLEAN, formal_charge BIGINT")
    bond = bond_table(molecule, atom)
    for place, name, structure, plc50 in compounds:
        molecule.add(place, name, plc50, plc50 > median)
        ids = [f"{name}_{number + 1}" for number in range(structure.GetNumAtoms())]
        for atom_id, a in zip(ids, structure.GetAtoms(), strict=True):
            element, hybridization = a.GetSymbol().lower(), str(a.GetHybridization()).lower()
            atom.add(place, atom_id, name, element, hybridization, a.GetIsAromatic(), a.GetFormalCharge())
        for b in structure.GetBonds():
            if (kind := str(b.GetBondType())) not in BOND_TYPES:
                raise place.error(f"unsupported bond type {kind}")
            bond.add(place, name, ids[b.GetBeginAtomIdx()], ids[b.GetEndAtomIdx()], BOND_TYPES[kind])
    write([molecule, atom, bond], out, overwrite)


def _structure(place: Place, smiles: str | None) -> Any:
    try:
        from rdkit import Chem, rdBase
    except ImportError:
        raise LoadError("this loader needs RDKit: pip install rdkit") from None
    with rdBase.BlockLogs():
        structure = Chem.MolFromSmiles(smiles) if smiles else None
    if structure is None:
        raise place.error(f"not a valid SMILES string: {smiles or ''!r}")
    return Chem.AddHs(structure)


def _plc50(place: Place, lc50: str) -> float:
    try:
        if 0 < (value := float(lc50)) < math.inf:
            return -float(Decimal(value).log10())  # Correctly rounded; math.log10's last bit depends on the C library.
    except ValueError:
        pass
    raise place.error(f"LC50_mmol must be a positive number, found {lc50!r}")


if __name__ == "__main__":
    run(load, __doc__)
