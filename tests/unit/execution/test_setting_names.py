from pipeline.execution.comparison.setting_names import name_files


def test_a_file_has_a_digest_in_its_name_only_if_its_path_is_ambiguous():
    files = ("a.csv", "1"), ("a.csv", "2"), ("b.csv", "3"), ("b.csv", "3")
    flats = [{"env.path": {"path": path, "sha256": digit * 64}} for path, digit in files]
    names = [flat["env.path"] for flat in name_files(flats)]
    assert names == ["a.csv@111111", "a.csv@222222", "b.csv", "b.csv"]
