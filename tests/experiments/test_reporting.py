import csv

import pandas as pd
import pytest
from ntdlab.experiments import Claim, draw_convergence
from ntdlab.experiments.reporting import readme, tables

from ntdlab import plots


@pytest.mark.parametrize(
    ("held", "kind", "verdict"),
    [
        ("11", "empirical", "reproduced"),
        ("01", "empirical", "partly"),
        ("000001", "empirical", "not"),
        ("11", "arithmetic", "holds"),
        ("0", "addition", "fails"),
    ],
)
def test_the_checks_and_the_kind_decide_the_verdict(held, kind, verdict):
    checks = {str(n): digit == "1" for n, digit in enumerate(held)}
    assert Claim("", "", "", "", checks, kind).verdict == verdict


def test_a_line_break_in_a_label_starts_no_row(tmp_path):
    tables.write_table(pd.DataFrame({"a": ["x\r=1+1", "\r\n=2"]}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["a"], ["x\n=1+1"], ["'\n=2"]]


def test_text_stays_text_in_latex_and_markdown(tmp_path):
    table = pd.DataFrame({"a_b": [r"[1] \input{x} 5% & <i>|"], "n": [0.123456]})
    tables.write_latex(table, tmp_path / "t.tex")
    row = r"{[}1{]} \textbackslash{}input\{x\} 5\% \& \textless{}i\textgreater{}\textbar{} & 0.1235"
    assert row in (tmp_path / "t.tex").read_text()
    assert r"| \[1\] \\input{x} 5% \& \<i\>\| | 0.1235 |" in tables.markdown_table(table)
    assert tables.markdown_code("a\n```\nb").startswith("````")


def test_a_figure_replaces_only_its_own_section(tmp_path):
    def section(name, verdict):
        claim = f"| Claim | {name} works |\n|---|---|\n| Verdict | **{verdict}** |"
        return f"## On {name}\n\n[runs](tables/{name}_runs.csv)\n\n{claim}"

    for name, verdict in ("b", "not"), ("a", "partly"), ("b", "holds"):
        readme.update(tmp_path, name, section(name, verdict))
    page = (tmp_path / "README.md").read_text()
    assert "| [a](#on-a) | a works | **partly** |\n| [b](#on-b) | b works | **holds** |" in page
    assert page.count("## On") == 2


def test_a_curve_is_the_median_of_the_least_errors_so_far():
    errors = [0.9, 0.3, 0.5], [0.8, 0.6, 0.1], [0.7, 0.4]
    seeds = [pd.DataFrame({"relative_error": e, "iteration": range(1, len(e) + 1)}) for e in errors]
    draw_convergence(ax := plots.figure(2, 2).add_subplot(), {"m": seeds}, "iteration")
    assert list(dict.fromkeys(ax.lines[0].get_ydata())) == [0.8, 0.4, 0.3]
