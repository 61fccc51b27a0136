# Feeds drop their old stories, so read them all with:
#   metered-fetch export hourly_news --current --keep-unlisted
id: hourly_news
description: New and edited stories from a feed.
schedule: "@hourly"
priority: 10  # ahead of the nightly jobs, for pool slots and for the site's rate limit

discover:
  sitemaps: [http://127.0.0.1:8901/feed.xml]

extract:
  select: changed  # a quiet hour pays for no page

fields:
  headline: {css: h1, required: true}
  published: {css: article time, attr: datetime, type: datetime}
  text: {css: article p}
