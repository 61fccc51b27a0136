import shutil
import tempfile

import pytest

from metered_fetch.report.rendering import environment


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def test_a_template_is_compiled_once_for_all_processes(temporary):
    environment.__wrapped__().get_template("base.html")
    later = environment.__wrapped__()
    later.compile = None

    assert "main" in later.get_template("base.html").blocks


@pytest.mark.parametrize("is_lost_later", [False, True])
def test_templates_need_no_temporary_folder(temporary, is_lost_later):
    made = environment.__wrapped__() if is_lost_later else None
    shutil.rmtree(temporary)

    assert "main" in (made or environment.__wrapped__()).get_template("base.html").blocks
