PYTHON ?= python3
AIRFLOW3 := .venv
AIRFLOW2 := .venv-airflow2
CLUSTER := .venv-cluster
PEERS := .venv-bench
OLDEST := 2.11.0 3.0.6
OFFICIAL := $(basename $(notdir $(wildcard constraints/official/*.txt)))
UV := $(AIRFLOW3)/bin/uv --quiet

# The tests start hundreds of processes, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo ui test test-all test-slow test-cluster test-airflow2 test-versions resolve test-lowest lint bench docs environments

demo: $(AIRFLOW3)/.installed  ## Collect the sandbox's shop through a real Airflow 3
	$(AIRFLOW3)/bin/python -m scripts.demo

ui: $(AIRFLOW3)/.installed  ## Start Airflow with the sandbox and the template jobs
	$(AIRFLOW3)/bin/python -m scripts.ui

test: $(AIRFLOW3)/.installed  ## The tests that need only Python
	$(AIRFLOW3)/bin/pytest -n 5 --dist worksteal -m "not slow and not cluster"

test-all: environments  ## The rest: schedulers, servers, a browser, other Airflows and the cluster
	$(MAKE) -j2 --output-sync=target --keep-going test-slow test-airflow2 test-cluster test-versions

test-slow: $(AIRFLOW3)/.installed
	$(AIRFLOW3)/bin/pytest -m slow

test-cluster: $(CLUSTER)/.installed
	$(CLUSTER)/bin/pytest tests/cluster

test-airflow2: $(AIRFLOW2)/.installed
	$(AIRFLOW2)/bin/pytest -m airflow

test-versions: resolve test-lowest $(OLDEST:%=test-official-%)

resolve: $(AIRFLOW3)/.installed
	for version in $(OFFICIAL); do \
		$(UV) pip compile pyproject.toml --extra article --extra postgres -c constraints/official/$$version.txt >/dev/null || exit; \
	done

# Any of constraints/official/, such as test-official-3.2.1.
test-official-%: $(AIRFLOW3)/.installed
	$(call install_quickly,.venv-$*,constraints/official/$*.txt)
	.venv-$*/bin/pytest tests/airflow/test_installed_version.py

test-lowest: $(AIRFLOW3)/.installed
	$(UV) pip compile pyproject.toml --extra article --resolution lowest-direct >$(AIRFLOW3)/lowest.txt
	$(call install_quickly,.venv-lowest,$(AIRFLOW3)/lowest.txt)
	.venv-lowest/bin/pytest -m "not slow" tests/job tests/sources tests/parsing tests/dataset/test_dataset.py \
		tests/transport/test_client.py tests/transport/test_addresses.py tests/transport/test_body.py tests/cli/test_streams.py

lint: $(AIRFLOW3)/.installed
	$(AIRFLOW3)/bin/ruff check .
	$(AIRFLOW3)/bin/ruff format --check .
	$(AIRFLOW3)/bin/mypy
	$(AIRFLOW3)/bin/lint-imports

bench: $(PEERS)/.installed  ## All benchmarks, or ONLY="throughput changed"
	$(PEERS)/bin/python -m benchmarks $(ONLY)

docs: $(AIRFLOW3)/.installed  ## Regenerate the job reference from the models
	$(AIRFLOW3)/bin/python -m docs.job_reference

environments: $(AIRFLOW3)/.installed $(AIRFLOW2)/.installed $(CLUSTER)/.installed

# $(call install,FOLDER,CONSTRAINTS,REQUIREMENTS)
define install
	$(PYTHON) -m venv $(1)
	$(1)/bin/python -m pip install --quiet --disable-pip-version-check -c $(2) -r $(3) -e .
	touch $(1)/.installed
endef

# $(call install_quickly,FOLDER,CONSTRAINTS)
define install_quickly
	$(UV) venv --clear --python $(AIRFLOW3)/bin/python $(1)
	$(UV) pip install --python $(1)/bin/python -c $(2) -r requirements-test.txt -e ".[article]"
endef

$(AIRFLOW3)/.installed: pyproject.toml requirements-dev.txt requirements-test.txt constraints/airflow3.txt
	$(call install,$(AIRFLOW3),constraints/airflow3.txt,requirements-dev.txt)

$(AIRFLOW2)/.installed: pyproject.toml requirements-dev.txt requirements-test.txt constraints/airflow2.txt
	$(call install,$(AIRFLOW2),constraints/airflow2.txt,requirements-dev.txt)

$(CLUSTER)/.installed: pyproject.toml requirements-cluster.txt constraints/airflow3.txt
	$(call install,$(CLUSTER),constraints/airflow3.txt,requirements-cluster.txt)

$(PEERS)/.installed: pyproject.toml benchmarks/requirements.txt constraints/airflow3.txt
	$(call install,$(PEERS),constraints/airflow3.txt,benchmarks/requirements.txt)
