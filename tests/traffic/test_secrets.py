"""A job's secrets reach the site and nothing else."""

import gzip
import json
from types import SimpleNamespace
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from metered_fetch.airflow.dag_docs import job_docs
from metered_fetch.errors import MeteredFetchError
from metered_fetch.policy.job_secrets import UrlSecrets
from metered_fetch.policy.keys import idempotency_key
from metered_fetch.policy.secrets import is_secret_name, mask
from metered_fetch.sandbox import Page
from metered_fetch.store.files.documents import Plan
from tests.support.command import Command
from tests.support.project import later

KEY, PASSWORD, TOKEN = "hush+k3y/one", "hush 4pass&two", "hush-t0ken-three"


def everything_in(folder):
    """The text of all that was written, with Parquet and gzip unpacked."""
    texts = []
    for path in filter(lambda path: path.is_file() and path.suffix != ".yaml", folder.rglob("*")):
        if path.suffix != ".parquet":
            texts.append(path.read_bytes())
            continue
        for row in pq.read_table(path, partitioning=None).to_pylist():
            texts += [
                gzip.decompress(each) if str(each).startswith("b'\\x1f\\x8b") else each
                for each in row.values()
            ]
    return repr(texts)


@pytest.fixture
def command(project):
    project.env["AIRFLOW_CONN_SHOP"] = json.dumps({"conn_type": "http", "password": PASSWORD})
    return Command(project)


@pytest.fixture
def guarded(box):
    """A site that wants each secret, and repeats them in its links, headers and text."""
    origin = box.site_url

    def sitemap(kind, paths, pack=bytes):
        entries = "".join(f"<{kind[1]}><loc>{origin}{path}</loc></{kind[1]}>" for path in paths)
        body = pack(f"<{kind[0]}>{entries}</{kind[0]}>".encode())
        return lambda hit: Page(body) if hit.query == {"token": TOKEN} else Page(status=401)

    def page(hit):
        if (hit.query.get("api_key"), hit.query.get("who")) != (KEY, PASSWORD) or hit.path == "/p/9":
            return Page(status=403)
        if hit.path == "/p/1":
            return Page(status=302, headers={"Location": hit.target.replace("/p/1", "/p/moved")})
        body = f'<h1>{hit.path}</h1><a href="{hit.target}">again</a><script>k={json.dumps(KEY)}</script>'
        return Page(body, headers={"Link": f"<{hit.target}>; rel=next", "Set-Cookie": "sid=hush-cookie"})

    pages = [f"/p/{number}?token={TOKEN}" for number in range(10)]
    box.route(
        "/index.xml",
        sitemap(("sitemapindex", "sitemap"), [f"/sitemap.gz?token={TOKEN}", f"/lost.xml?token={TOKEN}"]),
    )
    box.route("/sitemap.gz", sitemap(("urlset", "url"), pages, gzip.compress))
    for name in [*range(11), "moved"]:
        box.route(f"/p/{name}", page)
    return {
        "discover": {"sitemaps": f"{origin}/index.xml?token={TOKEN}", "urls": f"{origin}/p/10?token={TOKEN}"},
        "fetch": {"params": {"api_key": KEY, "who": "{{ conn.shop.password }}", "lang": "de"}},
        "fields": {"name": {"css": "h1"}, "link": {"css": "a", "type": "url"}},
    }


@pytest.mark.parametrize("vendor", ["direct", pytest.param("zyte", marks=pytest.mark.slow)])
def test_secrets_reach_the_site_and_nothing_that_is_stored_or_shown(project, box, command, guarded, vendor):
    project.connect("api", vendor)
    said = [command("run", project.job(**guarded).path, code=1)]
    assert "lost.xml?token=***" in said[0].err
    guarded["discover"]["skip_failed"] = "lost"
    job = project.job(**guarded)
    said.append(command("try", job.path, f"{box.site_url}/p/9?token={TOKEN}", code=1))
    said += [command(name, job.path) for name in ("check", "plan", "run", "status", "export")]

    pages = [visit for visit in box.log() if visit.path.startswith("/p/")]
    assert all(f"token={TOKEN}&api_key={quote(KEY, safe='')}" in visit.path for visit in pages)
    assert said[-1].out.count("&lang=de") >= 10
    assert "hush" not in repr(said) + job_docs(job)
    assert "hush" not in everything_in(project.folder)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["listing", "crawl", "steps"])
def test_a_token_in_a_first_url_is_carried_through_its_links_and_never_stored(project, box, command, source):
    def page(hit):
        number = int(hit.query["n"])
        link = f'<a href="/list?n={number + 1}&amp;token={TOKEN}">on</a>' * (number < 3)
        return Page(f"<h1>Page {number}</h1>{link}", 200 if hit.query.get("token") == TOKEN else 401)

    url = f"{box.route('/list', page)}?n=1&token={TOKEN}"
    discover = {
        "listing": {"url": url, "links": "a", "next": "a"},
        "crawl": {"start": url},
        "steps": [{"url": url, "paginate": {"next": {"css": "a"}}}],
    }
    job = project.job(discover={source: discover[source]}, fields={"name": {"css": "h1"}})
    said = [command(name, job.path) for name in ("plan", "run", "export")]
    assert "Page 3" in said[-1].out
    assert "hush" not in repr(said) + job_docs(job) + everything_in(project.folder)


def test_a_wrong_key_can_be_mended_in_a_run_whose_plan_is_frozen(project, box, command, guarded):
    guarded["discover"]["skip_failed"] = "lost"
    project.connect("api", "direct")
    guarded["fetch"]["params"]["api_key"] = "hush-wrong"
    refused = command("run", project.job(**guarded).path, code=1)
    guarded["fetch"]["params"]["api_key"] = KEY
    project.job(**guarded)
    command(*refused.suggested("metered-fetch replay")[1:])
    assert "hush" not in refused.err + everything_in(project.folder)


def test_a_plan_that_holds_a_secret_as_0_1_0_wrote_it_keeps_its_keys(project, box):
    url = f"{box.site_url}/product/1"
    job = project.job(discover={"urls": url}, fetch={"params": {"api_key": KEY, "lang": "de"}})
    for date, stored in [(later(seconds=1), KEY), (later(seconds=2), "***")]:
        pipeline = project.pipeline(job, date)
        pipeline.discover()
        pipeline.extract()
        plan = Plan.require(pipeline.run.files)
        plan.options[""].params["api_key"] = stored
        plan.save(pipeline.run.files)
        pipeline.fetch()
        address = f"{url}?api_key={quote(KEY, safe='')}&lang=de"
        key = idempotency_key("shop", pipeline.run.stamp, address, region=None, render=False, generation=0)
        assert [row.key for row in project.attempts(job, date) if row.purpose == "page"] == [key]


def test_a_parameter_that_only_has_a_secret_s_name_stays_in_the_data(project, box):
    box.route("/view", lambda hit: f"<h1>{hit.query['key']}</h1>")
    names = ["oak-stool-12", "wool-rug-345"]
    urls = [f"{box.site_url}/view?key={name}&session=2026" for name in names]
    project.run(job := project.job(discover={"urls": urls}, fields={"name": {"css": "h1"}}))
    found = sorted((each["url"], each["final_url"], each["name"]) for each in project.records(job))
    assert found == list(zip(urls, urls, names, strict=True))


def test_which_names_are_a_secret_s():
    secret = "key api_key apiKey APIKEY X-Api-Key access_token accesstoken client_secret "
    secret += "X-Amz-Signature sig PHPSESSID Authorization Set-Cookie password"
    plain = "author keyword design monkey page pageToken next_token sort_key token_type passenger lang signal"
    assert [name for name in f"{secret} {plain}".split() if is_secret_name(name)] == secret.split()


@given(st.text(st.characters(codec="utf-8", exclude_characters="*"), min_size=8))
def test_a_secret_is_masked_however_it_is_escaped(secret):
    spellings = secret, quote(secret), quote(quote(secret, safe="")), json.dumps(secret)[1:-1]
    assert {mask(spelling, [secret]) for spelling in spellings} == {"***"}


@given(
    st.lists(st.from_regex(r"[\w%+.-]{1,12}", fullmatch=True).map(quote), min_size=1, max_size=3, unique=True)
)
def test_concealed_urls_stay_apart_and_come_back_whole_on_their_own_site_only(tokens):
    urls = [f"https://www.shop.example/feed?a=1&token={token}&b=2" for token in tokens]
    secrets = UrlSecrets(urls)
    concealed = list(map(secrets.conceal, urls))
    assert all("token=***" in url for url in concealed)
    assert [secrets.reveal(url, {}) for url in concealed] == urls
    assert secrets.reveal(elsewhere := concealed[0].replace("shop", "other"), {}) == elsewhere


@pytest.fixture
def by_path(box):
    """A site that wants the key in its paths, and repeats it in its sitemap and pages."""

    def serve(folder):
        urls = [
            box.route(f"{folder}/p{n}", lambda hit: Page(f"<h1>{hit.path[-2:]}</h1>{hit.target}"))
            for n in range(3)
        ]
        entries = "".join(f"<url><loc>{url}</loc></url>" for url in urls[1:])
        box.route(f"{folder}/sitemap.xml", f"<urlset>{entries}</urlset>")

    return serve


@pytest.mark.slow
@pytest.mark.parametrize("stated", ["/bot{{ conn.shop.password }}", f"/api_key/{TOKEN}"])
def test_a_secret_in_a_path_is_sent_and_not_stored(project, box, command, by_path, stated):
    origin, urls = box.site_url, []
    for hour, key in enumerate([TOKEN, "hush-n3w-t0ken-four"] if "conn" in stated else [TOKEN]):
        project.env["AIRFLOW_CONN_SHOP"] = json.dumps({"conn_type": "http", "password": key})
        project.deployment.connections = {"shop": SimpleNamespace(password=key)}
        by_path(stated.replace("{{ conn.shop.password }}", key))
        discover = {"urls": f"{origin}{stated}/p0", "sitemaps": f"{origin}{stated}/sitemap.xml"}
        job = project.job(connection="direct", discover=discover, fields={"name": {"css": "h1"}})
        project.run(job, later(hours=hour))
        urls.append({row["name"]: row["url"] for row in project.records(job, later(hours=hour))})
    said = [command(name, job.path) for name in ("check", "plan", "try", "status", "export")]

    assert sorted(urls[0]) == ["p0", "p1", "p2"] and urls[0] == urls[-1]
    assert "hush" not in repr(said) + job_docs(job) + everything_in(project.folder)


@pytest.fixture
def signed(box):
    """Links that each have a signature of their own."""

    def page(hit):
        is_signed = hit.query.get("signature") == TOKEN + hit.query["n"]
        return Page(f'<h1>{hit.query["n"]}</h1><a href="{hit.target}">again</a>', 200 if is_signed else 403)

    url = box.route("/signed", page)
    return [f"{url}?n={n}&token=BTC&signature={TOKEN}{n}" for n in range(3)]


@pytest.mark.slow
def test_secrets_in_a_file_of_urls_are_sent_and_not_stored(project, command, signed, tmp_path_factory):
    (file := tmp_path_factory.mktemp("lists") / "urls.txt").write_text("\n".join(signed))
    job = project.job(discover={"file": str(file)}, fields={"name": {"css": "h1"}}, fetch={"workers": 2})
    said = [command(name, job.path) for name in ("plan", "try", "run", "export")]

    assert said[-1].out.count("token=BTC&signature=***") >= 3
    assert "hush" not in repr(said) + everything_in(project.folder)


@pytest.mark.slow
def test_secrets_of_an_event_are_not_stored_and_no_mask_is_sent_for_them(project, box, signed):
    job = project.job(fields={"name": {"css": "h1"}})
    with_event = project.pipeline(job, urls=signed)
    with_event.discover()
    with_event.extract()
    project.pipeline(job).fetch()
    with pytest.raises(MeteredFetchError, match="no longer has the list or the event"):
        project.run(job)
    assert not project.page_visits()

    assert project.run(job, replay="again", urls=signed).records == 3
    assert "hush" not in everything_in(project.folder)


@pytest.mark.parametrize(
    "path",
    ["/token/0x1f9840a85d5af5bf", "/?token=0x1f9840a85d5af5bf", "/?key=1BxiMVs0XRA5nFMd", "/secret/santa"],
)
def test_an_id_in_a_listed_url_is_no_secret(path):
    assert not UrlSecrets().learn(f"https://a.example{path}")


def test_a_listed_secret_goes_only_to_its_own_origin():
    secrets, url = UrlSecrets(), f"https://a.example/p;jsessionid={TOKEN}?token={TOKEN}1"
    assert secrets.learn(url) and "hush" not in (masked := secrets.conceal(url))
    assert secrets.reveal(masked, {}) == url
    for other in ("http://a.example", "https://b.a.example"):
        assert "hush" not in secrets.reveal(masked.replace("https://a.example", other), {})


@pytest.mark.parametrize(
    "url", ["https://{{ conn.a.host }}/", "https://a.example/{% if conn.a.login %}a{% endif %}"]
)
def test_conn_is_refused_where_it_cannot_be_masked(project, url):
    with pytest.raises(MeteredFetchError, match="after the host"):
        project.job(discover={"urls": url})
