id: graphql_cursor
description: A GraphQL connection, page after page.
schedule: "30 3 * * *"
connection: sandbox_zyte  # RoamingProxy cannot send a body or headers

discover:
  steps:
    - url: http://127.0.0.1:8901/graphql
      json:
        query: |
          query ($after: String) {
            products(after: $after) {
              totalCount
              nodes { id name price }
              pageInfo { hasNextPage endCursor }
            }
          }
        variables: {after: "{{ cursor }}"}  # null at first, and so left out
      paginate:
        cursor: {json: "data.products.pageInfo | hasNextPage && endCursor"}
        total: {json: data.products.totalCount}

items: {json: data.products.nodes}
fields:
  id: {json: id, type: integer, required: true}
  name: {json: name}
  price: {json: price, type: decimal, scale: 2}
key: id
