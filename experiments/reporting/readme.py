"""The README of a results folder: a table of verdicts, then a section for each figure."""

import re
from pathlib import Path

from filelock import FileLock

INTRODUCTION = """\
# Results

`make figures` generates this page from the tables in [tables/](tables/).

Each claim has a list of checks. A source's empirical claim is **reproduced** if all of them hold,
**partly** if at least half do, and else **not**. Anything else (an illustration, arithmetic, an
addition, a figure with changed settings) **holds**, **holds in part** or **fails**. A number
followed by a range is the median over seeds, with the least and the greatest. Run ids are those of
the MLflow store that made the figures; `make ui` serves yours.\
"""
ROUGH = "\n\n**This is the quick set.** Its fits stop early, so its verdicts test nothing."


def update(folder: Path, name: str, section: str) -> None:
    """Put a figure's section in ``folder/README.md``. The other figures keep theirs."""
    file = folder / "README.md"
    with FileLock(folder / ".readme.lock"):
        page = file.read_text(encoding="utf-8") if file.exists() else ""
        sections = {_figure_of(text): text.strip() for text in re.split(r"(?m)^(?=## )", page)[1:]}
        sections[name] = section
        ordered = sorted(sections.items(), key=lambda item: (item[1].partition("\n")[0], item[0]))
        summary = ["| Figure | Claim | Verdict |", "|---|---|---|"]
        for figure, text in ordered:
            anchor = re.sub(r"[^\w -]", "", text[3:].partition("\n")[0].lower()).replace(" ", "-")
            claims = re.findall(r"(?ms)^\| Claim \| (.*?) \|$.*?^\| Verdict \| (.*?) \|$", text)
            summary += [
                f"| [{figure}](#{anchor}) | {claim} | {verdict} |" for claim, verdict in claims
            ]
        head = INTRODUCTION + ROUGH * (folder.name == "quick")
        parts = [head, "\n".join(summary), *(text for _, text in ordered)]
        (draft := folder / ".README.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
        draft.replace(file)


def _figure_of(section: str) -> str:
    link = re.search(r"\[runs\]\(tables/(.+?)_runs\.csv\)", section)
    return link[1] if link else section.partition("\n")[0]
