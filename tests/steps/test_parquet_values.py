"""`for_each` over a Parquet file."""

import pyarrow as pa
import pyarrow.parquet as pq


def test_one_jobs_records_are_anothers_values(project, box, shop):
    box.set(pages=3)
    project.run(first := shop.api(shop.cursor, id="first"))
    pq.write_table(pa.Table.from_pylist(project.records(first)), project.folder / "dags" / "first.parquet")
    step = {
        "url": box.route("/stock", lambda hit: f"<p>{hit.query['id']} in stock</p>"),
        "for_each": {"file": "first.parquet"},
        "params": {"id": "{{ row.id }}"},
    }
    box.reset_books()
    project.run(job := shop.job(step, fields={"stock": {"css": "p"}}))
    assert sorted((each["id"], each["name"], each["stock"]) for each in project.records(job)) == sorted(
        (str(each["id"]), each["name"], f"{each['id']} in stock") for each in project.records(first)
    )
    assert shop.asked().total() == 3
