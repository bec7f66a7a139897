import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.errors import InputError
from pipeline.tracking.address import Address, format_sqlite_uri


@given(st.text("ab %?#&@:\\é", min_size=1, max_size=8))
def test_a_database_path_may_contain_any_characters(tmp_path, name):
    path = tmp_path / f"{name}.db"
    address = Address.from_uri(f"{format_sqlite_uri(path)}?timeout=30")
    assert (address.database_path, address.lock_timeout_seconds) == (path, 30)
    assert Address.from_uri(address.display_uri) == address


@pytest.mark.parametrize(
    "uri", ["./mlruns", "me:hunter22@host", "sqlite:///x.db?mode=ro", "sqlite:///x.db?timeout=a"]
)
def test_an_unusable_uri_is_refused_without_quoting_it(uri):
    with pytest.raises(InputError) as refusal:
        Address.from_uri(uri)
    assert uri not in str(refusal.value)


def test_a_displayed_uri_takes_its_password_from_the_environment(monkeypatch):
    address = Address.from_uri("https://me:hunter22@host/prefix/")
    assert "hunter22" not in repr(address)
    assert address.base_url == "https://host/prefix"
    monkeypatch.setenv("TESTBED_TRACKING_PASSWORD", "hunter22")
    assert Address.from_uri(address.display_uri).uri == address.uri


def test_an_address_for_a_task_file_holds_no_credential(monkeypatch):
    monkeypatch.setenv("TESTBED_TRACKING_SECRET_URI", "")
    uri = "postgresql://me:hunter22@host/db?sslpassword=hunter23"
    address = Address.from_uri(uri).move_secret_to_environment()
    assert b"hunter" not in pickle.dumps(address)
    assert address.uri == uri
