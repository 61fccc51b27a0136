import json
from urllib.parse import quote_plus

import pytest

from metered_fetch import Dataset
from tests.real_sites.software import PASSWORD, mediawiki, stored_text

pytestmark = pytest.mark.slow

TITLES = ["A&b=c", "C++ 100%", "Café/été", *(f"Page {number}" for number in range(10, 26))]
JOB = """
discover:
  steps:
    - url: SITE/api.php?action=query&meta=tokens&type=login&format=json
      secret: true
      fields: {token: {json: query.tokens.logintoken}}
    - url: SITE/api.php?action=login&format=json
      form: {lgname: "{{ conn.wiki.login }}", lgpassword: "{{ conn.wiki.password }}", lgtoken: "{{ row.token }}"}
      secret: true
      fields: {user: {json: login.lguserid}}
    - url: SITE/api.php?action=query&generator=allpages&gaplimit=5&format=json
      params: {continue: "{{ cursor.continue }}", gapcontinue: "{{ cursor.gapcontinue }}"}
      paginate: {cursor: {json: continue}}
      items: {json: query.pages.*}
      fields: {title: {json: title, where: value != 'Main Page'}}
    - url: SITE/api.php?action=parse&format=json&formatversion=2&prop=wikitext&page={{ row.title }}
fields: {text: {json: parse.wikitext, required: true}}
"""


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with mediawiki(tmp_path_factory.mktemp("mediawiki"), TITLES) as port:
        yield port


@pytest.fixture
def site(port, front, project):
    project.env["AIRFLOW_CONN_WIKI"] = json.dumps(
        {"conn_type": "generic", "login": "Reader", "password": PASSWORD}
    )
    return front(port)


@pytest.mark.parametrize("ends_at", [None, 4, 12])
def test_a_private_wiki_is_read_whole_though_its_session_ends(site, write, cli, project, box, ends_at):
    cookies = []

    def end_the_session(hit):
        """The wiki answers a stranger with status 200 and an error."""
        cookies.append(hit.headers.get("Cookie"))
        if ends_at and len(cookies) > ends_at and cookies[-1] == cookies[ends_at]:
            hit.headers = {name: value for name, value in hit.headers.items() if name != "Cookie"}

    site.before = end_the_session

    done = cli("run", write(JOB))

    records = Dataset(project.output, "trial").records().to_pylist()
    assert {each["title"]: each["text"] for each in records} == {title: f"About {title}" for title in TITLES}
    assert sum("action=login" in visit.path for visit in box.log()) == (2 if ends_at else 1)
    assert ends_at or list(site.asked().values()) == [1] * (2 + 4 + len(TITLES))
    kept = done.out + done.err + stored_text(project)
    session = cookies[-1].partition("_session=")[2].partition(";")[0]
    assert session and not any(each in kept for each in (session, PASSWORD, quote_plus(PASSWORD)))


def test_a_wrong_password_stops_the_run_at_the_login(site, write, cli, project):
    project.env["AIRFLOW_CONN_WIKI"] = project.env["AIRFLOW_CONN_WIKI"].replace("odd", "even")

    assert "Step 2" in cli("run", write(JOB), code=1).err
    assert site.asked().total() == 2
