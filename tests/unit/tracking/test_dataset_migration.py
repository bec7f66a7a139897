"""The expected features and labels are those that format 2 read from the same bytes."""

import pytest

from pipeline.config.schema.run_config import Component
from pipeline.inputs.input_files import create_file_reference
from pipeline.tracking.dataset_migration import migrate_dataset_config

ROWS = "".join(f"{100 + n},{'Zürich' if n % 3 else 'Bern'},{'ab'[n % 2]}\n" for n in range(12))


@pytest.mark.parametrize(
    ("content", "feature_names"),
    [
        (f"case,city,kind\n{ROWS}".encode("cp1252"), ["city=Bern", "city=Z\\xfcrich"]),
        (b"2019,2020,kind\n1.5,2,a\n2.5,1,b\n3,1,a\n", ["2019", "2020"]),
    ],
)
def test_a_stored_file_of_format_2_is_read_as_it_was(content, feature_names):
    options = {"path": create_file_reference("a.csv", content), "label": "kind"}
    config = {"env": {"name": "dataset", "_target_": "pipeline.envs.DatasetBandit", **options}}
    migrate_dataset_config(config)
    env = Component.from_dict(config["env"]).build_instance("env")
    assert (env.feature_names[1:], env.arm_names) == (feature_names, ["a", "b"])
