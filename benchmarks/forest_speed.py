"""Times ten folds of a 33-tree forest on mutagenesis beside re3py's: `python -m benchmarks.forest_speed`."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import sqlrel
from benchmarks.tasks import DATA, ROOT, open_task

ENVIRONMENT = ROOT / "build" / "re3py"


def run_re3py() -> dict[str, float]:
    python = ENVIRONMENT / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "re3py==0.36"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("molecule", "atom", "bond"):
            table = pd.read_parquet(DATA / "mutagenesis" / "tables" / f"{name}.parquet")
            table.to_csv(Path(folder, f"{name}.csv"), index=False)
        Path(folder, "folds.csv").write_bytes((DATA / "mutagenesis" / "folds.csv").read_bytes())
        command = [python, ROOT / "benchmarks" / "re3py_forest.py", folder]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def main() -> None:
    public = open_task("mutagenesis", threads=1)
    theirs = run_re3py()
    print("| Forest | Accuracy | CPU s | Share of re3py's |\n|---|---|---|---|")
    print(f"| re3py | {theirs['accuracy']:.3f} | {theirs['cpu_seconds']:.1f} | 1 |")
    for language in ("rich", "papers"):
        model = sqlrel.ForestClassifier(public.task, n_estimators=33, language=language, random_state=0)
        model.fit(public.X[:40], public.y[:40])  # compiles the kernels, which happens once per installation
        start = time.process_time()
        accuracy = public.test_score(model)
        seconds = time.process_time() - start
        print(f"| sqlrel, {language} | {accuracy:.3f} | {seconds:.1f} | {seconds / theirs['cpu_seconds']:.3f} |")


if __name__ == "__main__":
    main()
