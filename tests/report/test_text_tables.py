from hypothesis import given
from hypothesis import strategies as st

from topicap.io.files import read_csv, write_csv
from topicap.report.text_tables import as_latex, as_markdown

ROWS = [
    {
        "model": "[a]_b",
        "dataset": "d",
        "cider": "-1.50",
        "caption": r"\input{x} & 5% | <b>$",
        "run": "x",
        "spice": "",
    },
    {"model": "c", "dataset": "d", "cider": "", "caption": "two\nlines", "run": "y", "spice": ""},
]


def test_markdown():
    assert as_markdown(ROWS).splitlines() == [
        "| model | cider | caption |",
        "| --- | ---: | --- |",
        r"| \[a\]\_b | -1.50 | \\input{x} \& 5% \| \<b\>\$ |",
        "| c |  | two lines |",
        "",
        "- dataset: d",
    ]


def test_latex():
    lines = as_latex(ROWS).splitlines()
    assert r"\begin{tabular}{@{}lrl@{}}" in lines
    assert (
        r"{[}a{]}\_b & $-$1.50 & \textbackslash{}input\{x\} \& 5\% \textbar{} \textless{}b\textgreater{}\$ \\"
        in lines
    )


def test_a_spreadsheet_gets_no_formula_and_numbers_stay_numbers(tmp_path):
    write_csv(
        tmp_path / "t.csv", [{"a": "=1+1", "b": "@x", "c": "-2+3", "d": "-1.50", "e": "+2.00", "f": -3.0}]
    )
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "'=1+1,'@x,'-2+3,-1.50,+2.00,-3.0"


@given(st.text("'=+-@ a1,\"\n"))
def test_a_cell_comes_back_as_it_was(tmp_path_factory, text):
    write_csv(path := tmp_path_factory.getbasetemp() / "cell.csv", [{"a": text, "b": "b"}])
    assert read_csv(path) == [{"a": text, "b": "b"}]
