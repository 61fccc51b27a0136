import errno
from datetime import timedelta

import pytest

from metered_fetch.errors import ChecksFailed
from metered_fetch.report.rendering import environment
from metered_fetch.runs.dates import resolve_date
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import stamp_of
from tests.support.command import Command
from tests.support.project import NOW, later


@pytest.fixture
def cli(project):
    project.box.set(pages=30)
    return Command(project)


@pytest.mark.parametrize("date", [later(hours=1), later(days=2).date()])
def test_a_date_that_has_not_come_is_refused(cli, project, box, date):
    job = project.job(schedule="@daily")
    assert "has not come yet" in cli("run", job, "--date", date, code=1).err
    assert not box.log()
    assert not project.deployment.files(job).run_stamps()


@pytest.mark.parametrize("stays_full", [False, True])
@pytest.mark.parametrize(
    "file", ["-records.parquet", "dead_letters.parquet", "records.parquet", "urls.parquet"]
)
def test_after_a_full_disk_run_goes_on_from_the_stored_pages(
    cli, project, box, monkeypatch, file, stays_full
):
    job, writing, is_full = project.job(), Folder.writing, []

    def filling(folder, name, **how):
        if name.endswith(file) if file.startswith("-") else name == file or (stays_full and is_full):
            is_full.append(True)
            raise OSError(errno.ENOSPC, "No space left on device")
        return writing(folder, name, **how)

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "writing", filling)
        assert "No space left" in cli("run", job, code=1).err
    box.forget_keys()

    assert "published 30 records" in cli("run", job).out
    assert box.bill().pages == 30
    assert len(project.deployment.files(job).run_stamps()) == 1


def test_a_refused_run_is_not_resumed_in_place_of_a_new_one(cli, project, box):
    job = project.job()
    box.set(challenge=True)
    with pytest.raises(ChecksFailed):
        project.run(job, NOW - timedelta(minutes=1))
    box.set(challenge=False)
    assert "published 30 records" in cli("run", job).out


@pytest.mark.parametrize("timezone", ["UTC", "Asia/Tokyo"])
@pytest.mark.parametrize("moment", [NOW.replace(second=0), NOW.replace(second=7)])
def test_a_date_is_read_as_the_dashboard_and_the_folders_spell_it(project, moment, timezone):
    job = project.job(timezone=timezone)
    printed = environment().filters["when"](moment)
    for text in (printed, f" {printed.lower()}\n", printed.replace(" ", "\xa0"), stamp_of(moment)):
        assert resolve_date(job, project.deployment.files(job), text) == moment


@pytest.mark.parametrize("name", ["robots", "gone", "not_fetched", "duplicate"])
def test_a_required_field_named_like_a_reason_still_fails_its_pages(project, box, name):
    box.set(pages=30)
    for number in range(1, 6):
        box.route(f"/product/{number}", f"<h1>Product {number}</h1><p>Its price is missing.</p>")
    with pytest.raises(ChecksFailed, match="min_success"):
        project.run(job := project.job(fields={name: {"css": ".price", "required": True}}))
    assert project.summary(job).unpublished == {f"fields.{name}": 5}
    assert not project.published(job)
