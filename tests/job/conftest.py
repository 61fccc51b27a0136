import pytest

from metered_fetch.errors import JobError
from metered_fetch.job.loader import load_job


@pytest.fixture
def load(tmp_path):
    """Load a job whose third line onward is the given text."""

    def load(text, head="id: shop\ndiscover: {site: https://shop.example}\n"):
        path = tmp_path / "shop.yaml"
        path.write_text(head + text, encoding="utf-8")
        return load_job(path)

    return load


@pytest.fixture
def refusal(load, tmp_path):
    def refusal(text, **options):
        with pytest.raises(JobError) as raised:
            load(text, **options)
        return str(raised.value).replace(f"{tmp_path}/", "")

    return refusal
