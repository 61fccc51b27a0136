id: daily_prices
description: Every product's price, once a night.
schedule: "0 2 * * *"
timezone: Europe/Berlin

discover:
  site: http://127.0.0.1:8901  # the sitemaps that its robots.txt names

extract:
  include: ["/product/"]

expect:
  content_type: text/html
  contains: Add to basket  # an error page with status 200 lacks it
  max_shift: {price: 30%}  # refuse the run if the median price moves further

fields:
  name: {css: h1, required: true}
  sku: {jsonld: Product.sku}
  price:
    css: .price
    fallback: {jsonld: Product.offers.price}
    type: decimal
    scale: 2
    required: true
  stock: {css: .stock, regex: '(\d+) in stock', type: integer}
