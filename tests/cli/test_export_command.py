import csv
import io
import json
from decimal import Decimal

import pytest

from tests.support.project import NOW

FIELDS = {"name": {"css": "h1"}, "change": {"css": "b", "type": "decimal"}, "tags": {"css": "i", "all": True}}


@pytest.fixture
def job(project, box):
    url = box.route("/one", "<h1>=SUM(A1) é</h1><b>-12345678901234567890.50</b><i>a</i><i>b</i>")
    job = project.job(discover={"urls": url}, fields=FIELDS)
    project.run(job)
    return job


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(cli, job):
    (record,) = csv.DictReader(io.StringIO(cli("export", job, "--current").out))

    assert [record[name] for name in FIELDS] == ["'=SUM(A1) é", "-12345678901234567890.5", '["a", "b"]']
    assert record["logical_date"] == f"{NOW:%Y-%m-%dT%H:%M:%SZ}"


def test_a_file_s_name_chooses_json_lines_which_are_exact(cli, project, job):
    done = cli("export", job, "--columns", "name, change", "-o", "out.jsonl")

    lines = (project.folder / "out.jsonl").read_text(encoding="utf-8").splitlines()
    record = {"name": "=SUM(A1) é", "change": Decimal("-12345678901234567890.5")}
    assert [json.loads(line, parse_float=Decimal) for line in lines] == [record]
    assert not done.out


def test_a_refused_export_leaves_the_earlier_file(cli, project, job):
    cli("export", job, "--date", NOW.date(), "--columns", "status", "--bom", "-o", "out.csv")

    assert "did you mean 'name'" in cli("export", job, "--columns", "nam", "-o", "out.csv", code=1).err
    assert "no published run" in cli("export", job, "--date", "2020-01-01", "-o", "out.csv", code=1).err
    assert "--format" in cli("export", job, "-o", "out.xlsx", code=1).err
    assert (project.folder / "out.csv").read_bytes() == b"\xef\xbb\xbfstatus\r\n200\r\n"
