# The URL carries the date, so a historical run gets that day's data:
#   metered-fetch run dated_archive --from 2026-03-01 --to 2026-03-07
id: dated_archive
description: One JSON document a day, as one record per item.
schedule: "@daily"
# start_date: 2026-03-01  # with these two, Airflow fills every day since then by itself
# catchup: true

discover:
  urls: ["http://127.0.0.1:8901/archive/{{ ds }}"]

expect:
  content_type: application/json

items: {json: items}

fields:
  item_id: {json: id, required: true}
  day: {json: date, type: date}
  name: {json: name}
  price: {json: price, type: decimal, scale: 2}
