# Each run holds only the pages that were due, so read the whole shop with:
#   metered-fetch export hot_and_tail --current
id: hot_and_tail
description: The best sellers every hour, and the rest once a day.
schedule: "@hourly"

discover:
  site: http://127.0.0.1:8901

extract:
  tiers:
    - {match: '/product/\d$', every: 1h}
    - {every: 1d}  # spread evenly, a 24th in each run

fields:
  name: {css: h1}
  price: {css: .price, type: decimal, scale: 2, required: true}
