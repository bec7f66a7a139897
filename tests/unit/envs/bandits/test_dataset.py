import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.errors import InputError
from pipeline.envs.bandits import dataset_encoding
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


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_FEATURES"])
def test_the_size_is_limited(limit, monkeypatch):
    monkeypatch.setattr(dataset_encoding, limit, 4)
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
