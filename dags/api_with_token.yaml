id: api_with_token
description: A paginated JSON API, behind a login whose token may expire.
schedule: "0 3 * * *"
connection: sandbox_zyte  # RoamingProxy cannot send a body or headers

discover:
  steps:
    - url: http://127.0.0.1:8901/login
      form: {user: "{{ conn.sandbox_shop.login }}", password: "{{ conn.sandbox_shop.password }}"}
      secret: true  # never stored or logged, and made again after a 401
      fields: {token: {json: access_token}}
    - url: http://127.0.0.1:8901/api/products
      headers: {Authorization: "Bearer {{ row.token }}"}
      paginate:
        next: {header: Link}
        total: {header: X-Total-Count}  # fewer items refuse the run

items: {json: items}
fields:
  id: {json: id, type: integer, required: true}
  name: {json: name}
  price: {json: price, type: decimal, scale: 2}
key: id
