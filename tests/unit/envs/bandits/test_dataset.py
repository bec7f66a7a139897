import csv
import io
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.errors import InputError
from pipeline.envs.bandits import dataset_encoding, dataset_table
from pipeline.envs.bandits.dataset import DatasetBandit
from pipeline.envs.bandits.dataset_encoding import load_dataset
from tests.helpers import ROOT

PENGUINS = ROOT / "pipeline/envs/bandits/data/penguins.csv"
TEXT = """\
user_id,size,color,kind
7,1.5,red,cat
3,,blue,dog
9,3.5,,cat
4,2.5,red,
8,2.5,blue,dog
"""


def write_file(text):
    path = Path(tempfile.mkdtemp(dir="."), "data.csv").resolve()
    path.write_bytes(text.encode())
    return path


def load_text(text, label="kind", **options):
    return load_dataset(write_file(text), label, **options)


def test_columns_are_encoded_scaled_and_imputed():
    data, score = load_text(TEXT), 1.5**0.5
    names = ["(constant)", "color=(missing)", "color=blue", "color=red", "size"]
    expected = [[1, 0, 0, 1, -score], [1, 0, 1, 0, 0], [1, 1, 0, 0, score], [1, 0, 1, 0, 0]]
    assert (data.feature_names, data.arm_names) == (names, ["cat", "dog"])
    np.testing.assert_allclose(data.contexts, expected, atol=1e-12)
    assert data.labels.tolist() == [0, 1, 0, 1]
    assert data.summary == (
        "data.csv: 4 rows, 2 labels, 5 features; imputed 2 missing values; left out 1 row without"
        " a label; left out as unique ids: 'user_id'."
    )


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace(",", ";").replace(".", ","),
        TEXT.replace(",", "\t"),
        "\N{BYTE ORDER MARK}" + TEXT.replace("\n", "\r\n\r\n"),
        "Pets, 2026\n\n" + TEXT,
        "Kind\n" + TEXT,
        TEXT.replace("kind", " KIND"),
        TEXT.replace("cat", "Cat.", 1),
        TEXT.replace(",,", ",?,"),
        TEXT.replace(".5", ".5%"),
        TEXT.replace("user_id", ""),
        "".join(",".join(line.split(",")[::-1]) + "\n" for line in TEXT.splitlines()),
    ],
)
def test_other_spellings_of_a_file_give_the_same_data(text):
    data, expected = load_text(text), load_text(TEXT)
    assert data.contexts.tolist() == expected.contexts.tolist()
    assert data.labels.tolist() == expected.labels.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("kind", "kinds"), "has no column 'kind'. Did you mean kinds?"),
        (TEXT.replace("dog", "cat"), "has 1 distinct value in 5 rows"),
        ("x,kind\n" + "".join(f"1,{n}.5\n" for n in range(40)), "has 40 distinct values"),
        (TEXT + "5,big,red,cat\n", "line 7: 'big' in the column 'size' is not a number"),
        (TEXT + "5,inf,red,cat\n", "line 7: 'inf' in the column 'size' is not finite"),
        (TEXT + TEXT, "line 7: 'kind' in the column 'kind' repeats the header"),
        ("kind,x,y\na,1,2\nb,1,3\nSource: a survey\n", "line 4: 'Source: a survey'"),
    ],
)
def test_an_error_names_its_cause(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_text(text)


@pytest.mark.parametrize(
    ("module", "limit"), [(dataset_table, "MAX_FILE_BYTES"), (dataset_encoding, "MAX_FEATURES")]
)
def test_the_size_is_limited(module, limit, monkeypatch):
    monkeypatch.setattr(module, limit, 4)
    with pytest.raises(InputError, match=r"limit is 4\b|over 4 features"):
        load_text(TEXT)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [("10 2 2.0", ["2", "10"]), ("None Apnea NA", ["Apnea", "None"]), ("a A -", ["-", "A", "a"])],
)
def test_distinct_labels_stay_distinct(labels, expected):
    text = "x,kind\n" + "".join(f"1,{label}\n" for label in labels.split())
    assert load_text(text).arm_names == expected


def test_only_identifiers_are_left_out():
    rows = (f"{n},u{n},{n * n},{n * n},{n * n},{n % 2}\n" for n in range(12))
    data = load_text("case,name,income,amount_paid,PatientID,kind\n" + "".join(rows))
    assert data.feature_names == ["(constant)", "amount_paid", "income"]


def format_column(texts, name="amount"):
    return f"{name},kind\n" + "".join(f'"{text}",{i % 2}\n' for i, text in enumerate(texts))


@pytest.mark.parametrize(
    ("positive", "negative"),
    [
        *[("${}", spelling) for spelling in ("-${}", "$-{}", "(${})", "$ ({})", "${}-")],
        *[("{}", spelling) for spelling in ("({})", "{}-", "\N{EN DASH}{}", "- {}")],
        *[(unit, f"-{unit}") for unit in ("£{}", "{} €", "R$ {}", "USD {}", "₹{}", "Rs. {}")],
        *[(unit, f"-{unit}") for unit in ("{}%", "{} kg", "{}°C", "{} m²", "{} kr.")],
    ],
)
@pytest.mark.parametrize("marks", [",.", ".,", "'.", " ,"])
def test_a_column_of_numbers_is_read_in_any_spelling(positive, negative, marks):
    values = [344.42, -12.5, 1008.11, -2079.43, 0.5]
    digits = [f"{abs(value):,.2f}".translate(str.maketrans(",.", marks)) for value in values]
    texts = [
        (negative if v < 0 else positive).format(d) for v, d in zip(values, digits, strict=True)
    ]
    expected = load_text(format_column(values)).contexts
    assert load_text(format_column(texts)).contexts.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["$1,200", "$ -", "-", "$35"], [1200, 0, "", 35]),
        (["1,23,456", "12", "7"], [123456, 12, 7]),
        (["70 kg", "82 kg", "65 kg"], [70, 82, 65]),
    ],
)
def test_other_spellings_of_numbers(texts, values):
    expected = load_text(format_column(values)).contexts
    assert load_text(format_column(texts)).contexts.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "texts",
    [
        ["1,200", "3,400", "15"],
        ["$1.50", "€2.50", "$3"],
        ["1.2k", "3.4M", "500"],
        ["1.5 kg", "300 g", "2 kg"],
        ["<0.5", "0.7", ">9.9"],
        [*(f"{n}.5" for n in range(20)), *["unknown"] * 10],
    ],
)
def test_an_ambiguous_column_is_refused_with_the_remedy(texts):
    with pytest.raises(InputError, match=r"line \d+: .*env\.text_columns"):
        load_text(format_column(texts))
    assert load_text(format_column(texts * 2), text_columns=("amount",)).contexts.shape[1] > 3


@pytest.mark.parametrize("texts", [["1st", "2nd", "3rd"], ["2WD", "4WD"], ["A11", "A12", "A14"]])
def test_codes_with_digits_are_categories(texts):
    names = load_text(format_column(texts * 2)).feature_names
    assert names[1:] == [f"amount={text}" for text in texts]


@pytest.mark.parametrize(
    ("name", "values"),
    [("num_visits", [3, 90, 17, 41]), ("bid", [3, 90, 17, 41]), ("age", range(20, 40))],
)
def test_unique_integers_are_kept_unless_they_are_certainly_ids(name, values):
    data = load_text(format_column(values, name))
    assert data.feature_names == ["(constant)", name]
    assert f"used as numbers, although they may be ids: {name!r}" in data.summary


def test_a_row_is_kept_or_counted():
    text = "operation,size,kind\nmean,1,a\nmax,2,b\nmin,3,a\n"
    assert load_text(text + "sum,4,b\n").summary.startswith("data.csv: 4 rows")
    summary = load_text(f"Title\n{text}# max,\nsum,6,\n").summary
    assert "3 rows" in summary and "left out 3 lines of titles, comments or totals" in summary


NO_HEADER = "1.5,2.5,red\n1.1,2.9,red\n5.2,0.4,blue\n5.6,0.1,blue\n1.3,2.2,red\n5.9,0.3,green\n"


@pytest.mark.parametrize("label", ["red", "blue", "green", "label", "3"])
def test_a_missing_header_is_refused_by_name(label):
    with pytest.raises(InputError, match=r"env\.header=false"):
        load_text(NO_HEADER + "1,1,red\n", label)


def test_the_header_option_decides():
    expected = load_text("a,b,kind\n" + NO_HEADER).contexts.tolist()
    for label in "3", "label":
        assert load_text(NO_HEADER, label, header=False).contexts.tolist() == expected
    assert load_text("2019,2020,kind\n" + NO_HEADER, header=True).contexts.tolist() == expected
    assert load_text("a,b,red\n" + NO_HEADER, "red").contexts.tolist() == expected
    with pytest.raises(InputError, match="number of the label column, from 1 to 2"):
        load_text("a,x\nb,y\n", "label", header=False)


@given(
    st.lists(st.text(' ab,;|\t"\n#', max_size=4), min_size=4, max_size=4),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_the_stored_copy_reads_as_the_file_without_its_ignored_columns(texts, separator, header):
    rows = [["name", "x", "note", "kind"]] * header
    rows += [[f"private{i}", i * i, f"n{text}", "ab"[i % 2]] for i, text in enumerate(texts)]
    rows += [[], ["# private"], ["private", "", "", ""]]
    output = io.StringIO()
    csv.writer(output, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    path = write_file(output.getvalue())
    options = ("kind", ("name",), True) if header else ("4", ("1",), False)
    table = dataset_table.read_labelled_table(path, *options).table
    copy = write_file(dataset_table.format_without_columns(table, {0}).decode())
    assert "private" not in copy.read_text()
    copied_table = dataset_table.read_labelled_table(copy, *options).table
    assert copied_table.line_numbers.tolist() == table.line_numbers.tolist()
    assert dataset_table.format_without_columns(copied_table, {0}) == copy.read_bytes()
    actual, expected = (load_dataset(p, *options[:2], header=header) for p in (copy, path))
    assert (actual.contexts.tolist(), actual.summary) == (
        expected.contexts.tolist(),
        expected.summary,
    )


def test_options_select_columns():
    data = load_text(TEXT, ignore_columns=("Color",), text_columns=("size",))
    assert data.feature_names[1:] == ["size=(missing)", "size=1.5", "size=2.5", "size=3.5"]
    with pytest.raises(InputError, match=r"env\.ignore_columns: data\.csv has no column 'x'"):
        load_text(TEXT, ignore_columns=("x",))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=8))
def test_any_numbers_are_standardised(numbers):
    text = "x,kind\n" + "".join(f"{number!r},{i % 2}\n" for i, number in enumerate(numbers))
    contexts = load_text(text).contexts
    np.testing.assert_allclose(contexts[:, 1:].std(axis=0), 1)
    assert contexts.shape[1] == 1 + (len(set(numbers)) > 1)


def test_both_published_penguin_files_agree_with_pandas():
    frame = pd.read_csv(PENGUINS)
    expected = (frame["body_mass_g"] - frame["body_mass_g"].mean()) / frame["body_mass_g"].std(
        ddof=0
    )
    raw_path = ROOT / "tests/fixtures/penguins-raw.csv"  # same source and licence as PENGUINS
    for path, column in (PENGUINS, "body_mass_g"), (raw_path, "Body Mass (g)"):
        data = load_dataset(path, "species")
        assert np.bincount(data.labels).tolist() == [152, 68, 124]
        masses = data.contexts[:, data.feature_names.index(column)]
        np.testing.assert_allclose(masses, expected.fillna(0), atol=1e-12)
    assert "rare values pooled in: 'Individual ID'" in data.summary
    assert "left out as constant: 'Region', 'Stage'" in data.summary


def test_each_pass_shows_every_row_once_and_rewards_its_label():
    path, rng = write_file(TEXT.replace("3,,", "3,2.0,")), np.random.default_rng(0)
    env, orders = DatasetBandit(path, "kind"), set()
    assert DatasetBandit(path, "kind").contexts is env.contexts
    for _ in range(300):
        rows = []
        for _ in range(4):
            rows.append(env.contexts.tolist().index(env.reset(rng).tolist()))
            outcome = env.step(env.context, 1, rng)
            assert outcome.reward == 1 - outcome.regret == env.labels[rows[-1]]
        assert sorted(rows) == [0, 1, 2, 3]
        orders.add(tuple(rows))
    assert len(orders) == 24
