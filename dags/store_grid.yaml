id: store_grid
description: A store locator that answers only near a point, asked all over a region.
schedule: "0 5 * * 1"

discover:
  steps:
    - url: http://127.0.0.1:8901/api/stores
      # It searches 0.8 degrees around a point. Circles leave no gap at up to 1.4 radii apart.
      for_each:
        near_lat: {from: 49, to: 54, step: 1, keep: false}
        near_lon: {from: 7, to: 12, step: 1, keep: false}
      params: {lat: "{{ row.near_lat }}", lon: "{{ row.near_lon }}"}

items: {json: stores}
fields:
  id: {json: id, type: integer, required: true}
  name: {json: name}
  lat: {json: lat, type: decimal}
  lon: {json: lon, type: decimal}
key: id  # a store that several cells find has one row
