id: category_to_product
description: Each category's listing, and then each product, with what the listing said of it.
schedule: "0 4 * * *"

discover:
  steps:
    - url: http://127.0.0.1:8901/categories
      items: {css: li.category}
      fields:
        category: {css: a}  # a column of every record that it leads to
        category_url: {css: a, type: url, keep: false}
    - url: "{{ row.category_url }}"
      paginate:
        next: {css: "a[rel=next]"}
        total: {css: .count}
      items: {css: li.product}
      fields:
        link: {css: a, type: url, keep: false}
        listed_price: {css: .price, type: decimal, scale: 2}
    - url: "{{ row.link }}"

fields:
  name: {css: h1, required: true}
  sku: {jsonld: Product.sku}
  price: {css: .price, type: decimal, scale: 2}
