import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.errors import InputError
from pipeline.inputs.csv.reading import read_csv_table


def read_columns(directory, content, expected_columns=()):
    (directory / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_csv_table(directory / "a.csv", expected_columns)
    return [table.parse_numbers(table.find_column(name)).tolist() for name in ("step", "my_value")]


@pytest.mark.parametrize("expected_columns", [(), ["step"]])
@pytest.mark.parametrize(
    "content",
    [
        "step,my_value\n1,-0.5\n2000,1.25",
        "\ufeffStep, My Value\r\n1, -0.5\r\n\r\n2000, 1.25\r\n,\r\n",
        "step;my_value\n1;-0,5\n2.000;1,25\n",
        "sep=;\nstep;my_value\n1;\N{MINUS SIGN}0,5\n2 000;1,25\n",
        'Results,,\n,,\nstep,my_value,\n1,-0.5,\n"2,000",1.25,\nTotal,0.75,\n',
        "my_value\tstep\n-5E-01\t1\n# a comment\n1.25\t2000.0\n",
        ",step,my_value\n0,1,-0.5\n1,2000,1.25\n",
        "Résumé\nstep,my_value\n1,-0.5\n2000,1.25",
        'step,my_value\n1,($0.50)\n"$2,000",$1.25',
        "step;my_value\n1;0,50-\n2'000;1,25 €",
    ],
)
def test_saved_forms_read_alike(tmp_path, content, expected_columns):
    assert read_columns(tmp_path, content, expected_columns) == [[1, 2000], [-0.5, 1.25]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("step;my_value\n1;1,234\n", "line 2: '1,234' .* is ambiguous"),
        ("step,my_value\n\n1,2 kg\n", "line 3: '2 kg' .* is not a number"),
        ("step,my_value\n1,5'11\n", "line 2: .* is not a number"),
        ("step,my_value\n1,5 11\n", "line 2: '5 11' .* is not a number"),
        ("step,my_value\n1,5_11\n", "line 2: '5_11' .* is not a number"),
        ("step,my_value\n1,2\n2,3\n3,0,5\n", "line 4: the row has 3 cells"),
        ('step,my_value,note\n1,2,"two\nlines"\n2,x,\n', "line 4: 'x' .* is not a number"),
        (
            'step,my_value,note\n1,2,"unclosed\n2,3,\n',
            "from line 2: a quotation mark is never closed",
        ),
        pytest.param(
            "step,my_value\n" + "1,2\n" * 300 + "1,2,,3\n",
            "line 302: the row has 4 cells",
            id="late",
        ),
        pytest.param("step,my_value\n" + "1,2\n" * 300 + "1,2\x005\n", "not UTF-8", id="NUL"),
        ("step,my_value\n1,£2\n".encode("cp1252"), "not UTF-8 text, in line 2: .* encoding"),
        ("step,my_value\n1,$2\n2,€3\n", "line 3: '€3' .* has another unit than '.2'"),
        ("step,my_value\n1,50%\n2,0.5\n", "line 3: '0.5' .* has another unit"),
        ("x,step,my_value\na,1,2\nb,2,3\nTotal,3,all\n", "line 4: .* both totals and text"),
        ("Step,STEP,my_value\n1,2,3\n", "2 columns"),
        ("step,my_value\n", "no data row"),
        ("", "no data row"),
        ("step,my_value\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_errors_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_columns(tmp_path, content)


@given(st.lists(st.floats(allow_nan=False), min_size=1), st.sampled_from([",.", ";,", "\t."]))
def test_numbers_are_read_exactly(tmp_path, values, marks):
    separator, decimal_mark = marks
    text = "step|my_value\n" + "".join(f"0.5|{value!r}\n" for value in values)
    content = text.replace(".", decimal_mark).replace("|", separator)
    assert read_columns(tmp_path, content)[1] == values


@pytest.mark.parametrize(
    ("last_row", "omitted_lines"),
    [("sum,4,b", (1, 5)), ("Total,7,", (1, 5)), ("Total,3,", (1, 5, 6)), ("Total,,", (1, 5, 6))],
)
def test_omitted_lines_are_listed_and_totals_must_add_up(tmp_path, last_row, omitted_lines):
    (tmp_path / "a.csv").write_text(f"Title\nx,y,z\nmean,1,a\nmax,2,b\n# note\n{last_row}\n")
    table = read_csv_table(tmp_path / "a.csv")
    assert table.omitted_lines == omitted_lines
    assert len(table.line_numbers) + len(omitted_lines) == 5
