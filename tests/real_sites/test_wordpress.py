import base64
import json

import pytest

from metered_fetch import Dataset
from tests.real_sites.software import stored_text, wordpress
from tests.support.project import NOW

pytestmark = pytest.mark.slow

TITLES = sorted(f"Post {number}" for number in range(1, 31))
POSTS = """
discover:
  steps:
    - url: SITE/wp-json/wp/v2/posts
      params: {per_page: 6, status: "publish,private", context: edit}
      headers: {Authorization: "Basic {{ (conn.blog.login ~ ':' ~ conn.blog.password) | b64encode }}"}
      paginate: {next: {header: Link}, total: {header: X-WP-Total}}
items: {json: "@"}
fields: {id: {json: id, type: integer}, title: {json: title.raw}}
key: id
"""
COUNTED = """
discover:
  steps:
    - url: SITE/wp-json/wp/v2/posts?per_page=SIZE&page={{ page }}
      paginate: {first_page: 1}
items: {json: "@"}
fields: {title: {json: title.rendered}}
"""
BY_TOPIC = """
discover:
  steps:
    - url: SITE/wp-json/wp/v2/categories
      items: {json: "@"}
      fields:
        posts: {json: count, type: integer, where: value > 0, keep: false}
        topic: {json: slug}
        link: {json: link, keep: false}
    - url: "{{ row.link }}"
      paginate: {next: {css: .wp-block-query-pagination-next}}
      items: {css: li.wp-block-post}
      fields: {post: {css: h2 a, type: url, keep: false}}
    - url: "{{ row.post }}"
fields: {title: {css: h1}}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with wordpress(tmp_path_factory.mktemp("wordpress")) as port_and_password:
        yield port_and_password


@pytest.fixture
def site(server, front, project):
    port, password = server
    project.env["AIRFLOW_CONN_BLOG"] = json.dumps(
        {"conn_type": "generic", "login": "editor", "password": password}
    )
    return front(port)


def column(project, name):
    return sorted(Dataset(project.output, "trial").records()[name].to_pylist())


@pytest.mark.parametrize("vendor", ["direct", "zyte"])
def test_private_posts_by_the_link_header(server, site, write, cli, project, vendor):
    project.connect("way", vendor)
    job = write(POSTS + "connection: way")

    said = "".join(cli("run", job, "--date", NOW)[1:])

    assert len(set(column(project, "id"))) == 36 and list(site.asked().values()) == [1] * 6
    said += "".join(cli("try", job)[1:]) + stored_text(project)
    assert "page=2" in said and server[1] not in said
    assert base64.b64encode(f"editor:{server[1]}".encode()).decode() not in said


def test_check_refuses_a_vendor_without_headers_and_a_misspelt_name(site, write, cli):
    assert "cannot pass headers" in "".join(cli("check", write(POSTS + "connection: api"), code=1)[1:])
    said = "".join(cli("check", write(BY_TOPIC.replace("row.post", "row.psot")), code=1)[1:])
    assert "trial.yaml:17:12" in said and "'post'" in said and not site.asked()


def test_counted_pages_end_at_an_error_only_where_that_is_sure(site, write, cli, project):
    assert "paginate.total" in cli("run", write(COUNTED.replace("SIZE", "6"), "even"), code=1).err

    cli("run", write(COUNTED.replace("SIZE", "7")))

    assert column(project, "title") == TITLES


def test_category_to_post_over_two_lanes_with_a_page_that_fails(site, write, cli, project, box):
    job = write(BY_TOPIC)
    job.write_text(job.read_text().replace("fetch: {", "fetch: {workers: 2, "))
    box.fail("/posts/category/tea/page/2/", 403)

    assert "whole_lists" in cli("run", job, "--date", NOW, code=1).err
    assert "403" in cli("trace", job, f"{site.url}/posts/category/tea/page/2/").out
    cli("replay", job, "--date", NOW)

    assert column(project, "title") == TITLES
    assert column(project, "topic") == ["cafe"] * 10 + ["qa"] * 10 + ["tea"] * 10
    assert (len(site.asked()), site.asked().total()) == (1 + 9 + 30, 1 + 9 + 30 + 1)


def test_a_crawl_fetches_each_page_once(site, write, cli, project):
    job = write(
        "discover: {crawl: {start: SITE/}}\nextract: {include: 'post-\\d+/$'}\nfields: {title: {css: h1}}"
    )

    cli("run", job)

    assert column(project, "title") == TITLES and set(site.asked().values()) == {1}
