# A full version: given "3.14", MLflow has pyenv build the newest patch release that pyenv lists.
python: "3.14.8"
build_dependencies:
  - pip
dependencies:
  - -r requirements.txt
