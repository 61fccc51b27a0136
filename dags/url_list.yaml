id: url_list
description: The pages in a list that someone keeps by hand.
schedule: "0 6 * * 1-5"

discover:
  file: url_list.csv  # or .xlsx; its other columns are carried into the records

fields:
  name: {css: h1}
  price: {css: .price, type: decimal, scale: 2, required: true}

# For a list of several sites, give each its own rate and selectors:
# hosts:
#   other.example: {fetch: {rate: 10/m}, fields: {price: {css: "#cost", type: decimal, scale: 2}}}
