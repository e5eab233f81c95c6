"""Compile a study report's tables and figures with pdflatex. One method has an awkward name."""

import subprocess
import sys
import tempfile
from pathlib import Path

from clear_nb import load_results
from clear_nb.reports.study import write_study_report
from clear_nb.reports.tables import read_paper
from clear_nb.studies.file import read_study

STUDY = "studies/course/comparison.toml"
PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{booktabs,graphicx}
\begin{document}"""

rows = load_results("results/studies.csv", STUDY)
rows["variant"] = rows["variant"].replace("blind", "[a_b] & 50% of $x^2$ #1 {~}\\")

with tempfile.TemporaryDirectory() as scratch:
    write_study_report(Path(scratch), "Check", rows, read_paper(read_study(STUDY).paper), [20])
    folder = Path(scratch) / "report"
    tables = sorted(path.stem for path in folder.glob("*.tex"))
    figures = sorted(path.name for path in folder.glob("*.pdf"))
    lines = [
        rf"\ref{{tab:{name.replace('_', '-')}}} \input{{{name}}} \clearpage" for name in tables
    ]
    lines += [rf"\includegraphics[width=\textwidth]{{{name}}} \clearpage" for name in figures]
    (folder / "paper.tex").write_text("\n".join([PREAMBLE, *lines, r"\end{document}"]))
    for _ in range(2):  # the second pass resolves the labels
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
    if done.returncode or "undefined" in done.stdout or not (tables and figures):
        sys.exit(done.stdout[-3000:])
    print(f"{len(tables)} tables and {len(figures)} figures compiled.")
