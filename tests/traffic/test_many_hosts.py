import resource

import pytest

from tests.support.command import Command


@pytest.mark.slow
def test_600_hosts_fit_in_256_open_files(project, box):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    urls = [
        f"{host}/product/{number % 300 + 1}"
        for number, host in enumerate(box.add_hosts(600, same_address=True))
    ]
    job = project.job(connection="direct", discover={"urls": urls}, fetch={"concurrency": 32})
    process = Command(project).spawn(
        "run", job.path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    )
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert len(box.log()) == len({(visit.host, visit.path) for visit in box.log()}) == 1200
